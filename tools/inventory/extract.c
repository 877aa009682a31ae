/* geok_cache extract. */
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cache/layout.h"
#include "cli/cli.h"
#include "core/file.h"
#include "inventory/commands.h"

#define SHORTEST_KEY 4

static bool is_asked_for(const cache_request *ask, const inventory_item *item) {
    const size_t length = strlen(ask->kernel);
    const bool by_key = length >= SHORTEST_KEY && strncasecmp(geok_key_format(&item->file.key).text,
                                                              ask->kernel, length) == 0;
    bool on_target = ask->targets.count == 0;
    for (size_t i = 0; i < ask->targets.count; i++)
        on_target |= strcmp(ask->targets.items[i].name, item->target) == 0;
    return (by_key || (item->name[0] && strcmp(item->name, ask->kernel) == 0)) && on_target &&
           (!ask->compiler || strcasecmp(ask->compiler, inventory_compiler(item).text) == 0 ||
            strcasecmp(ask->compiler, item->file.compiler.kind) == 0);
}

static geok_status pick(cache_request *ask, inventory_item **picked) {
    *picked = NULL;
    for (size_t i = 0; i < ask->all.count; i++) {
        inventory_item *item = &ask->all.items[i], *first = *picked;
        if (!is_asked_for(ask, item))
            continue;
        if (first && memcmp(&first->file.key, &item->file.key, sizeof item->file.key) != 0)
            return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                             "\"%s\" fits several entries, such as %.12s for %s and %.12s for %s; "
                             "give --arch or a key",
                             ask->kernel, geok_key_format(&first->file.key).text, first->target,
                             geok_key_format(&item->file.key).text, item->target);
        if (!first || first->outcome != GEOK_CACHE_HIT)
            *picked = item;
    }
    if (!*picked)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "no entry fits \"%s\"; geok_cache list shows the names and keys",
                         ask->kernel);
    return GEOK_OK;
}

/* An application names its own kernels, so the name is made fit for a file. */
static geok_path default_output(const inventory_item *item) {
    geok_path path = geok_path_of("%.200s.%s.cubin", item->name, item->target);
    for (char *c = path.text; *c; c++)
        if (!strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.", *c))
            *c = '_';
    return path;
}

geok_status cache_extract(cache_request *ask) {
    const geok_status listed = inventory_take(&ask->cache, &ask->all);
    if (listed != GEOK_OK)
        cli_fail();
    inventory_item *item;
    GEOK_TRY(pick(ask, &item));
    geok_entry entry;
    if (geok_cache_read(&ask->cache, item->root, &item->file, false, &entry) != GEOK_CACHE_HIT)
        return GEOK_ERR_CACHE;
    const geok_path path = ask->output ? geok_path_of("%s", ask->output) : default_output(item);
    const bool to_stdout = strcmp(path.text, "-") == 0;
    const geok_binary *binary = &entry.binary;
    const bool written = to_stdout ? geok_write_all(STDOUT_FILENO, binary->cubin, binary->size)
                                   : geok_write_file(path.text, binary->cubin, binary->size);
    const geok_status status =
        written ? GEOK_OK
                : GEOK_FAIL(GEOK_ERR_CACHE, "cannot write %s: %s", path.text, geok_errno_text());
    if (written && ask->json) {
        geok_json_string(ask->json, "output", path.text);
        inventory_write_json(ask->json, "entry", item);
    } else if (written && !to_stdout) {
        printf("wrote %s: %s for %s, by %s\n", path.text, binary->symbol, item->target,
               inventory_compiler(item).text);
    }
    geok_binary_free(&entry.binary);
    return status;
}
