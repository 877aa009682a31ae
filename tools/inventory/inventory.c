#include "inventory/inventory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cache/layout.h"
#include "core/memory.h"
#include "core/size.h"

#define ROW "%-12.12s  %-7s  %-10s  %10s  %-16s  %s\n"

static void add_item(const geok_cache *cache, const char *root, geok_cache_file file,
                     inventory *all) {
    geok_entry entry;
    const geok_cache_outcome outcome = geok_cache_read(cache, root, &file, false, &entry);
    if (outcome == GEOK_CACHE_ABSENT) /* evicted since it was listed */
        return;
    inventory_item *item = &all->items[all->count++];
    *item = (inventory_item){.root = root, .file = file, .outcome = outcome};
    all->bytes += file.size;
    if (outcome != GEOK_CACHE_HIT) {
        item->problem = strdup(geok_last_error());
        all->bad++;
        return;
    }
    memcpy(item->name, entry.name, sizeof item->name);
    memcpy(item->target, entry.target, sizeof item->target);
    item->symbol = strdup(entry.binary.symbol);
    item->cubin_bytes = entry.binary.size;
    geok_binary_free(&entry.binary);
}

static geok_status add_root(const geok_cache *cache, const char *root, inventory *all) {
    geok_cache_files files;
    const geok_status status = geok_cache_list(root, &files);
    char *why = strdup(geok_last_error());
    inventory_item *items = reallocarray(all->items, all->count + files.count + 1, sizeof *items);
    if (items)
        all->items = items;
    for (size_t i = 0; items && i < files.count; i++)
        add_item(cache, root, files.items[i], all);
    free(files.items);
    if (status != GEOK_OK && why)
        geok_set_error("%s", why);
    free(why);
    return items ? status : GEOK_OUT_OF_MEMORY();
}

static int by_name(const void *left, const void *right) {
    const inventory_item *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = strverscmp(a->target, b->target);
    if (order == 0)
        order = memcmp(&a->file.key, &b->file.key, sizeof a->file.key);
    return order != 0 ? order : geok_compiler_id_compare(&b->file.compiler, &a->file.compiler);
}

static const char *root_at(const geok_cache *cache, size_t index) {
    return index == 0 ? cache->dir : cache->layers[index - 1];
}

geok_status inventory_take(const geok_cache *cache, inventory *all) {
    *all = (inventory){0};
    geok_text problems = {0};
    for (size_t i = 0; i <= cache->layer_count; i++) {
        const char *root = root_at(cache, i);
        bool is_new = root != NULL;
        for (size_t j = 0; is_new && j < i; j++)
            is_new = !root_at(cache, j) || strcmp(root, root_at(cache, j)) != 0;
        if (is_new && add_root(cache, root, all) != GEOK_OK)
            geok_text_printf(&problems, "%s%s", problems.length ? "\n" : "", geok_last_error());
    }
    if (all->count > 0)
        qsort(all->items, all->count, sizeof *all->items, by_name);
    char *text = geok_text_take(&problems);
    const geok_status status = !text   ? GEOK_OUT_OF_MEMORY()
                               : *text ? GEOK_FAIL(GEOK_ERR_CACHE, "%s", text)
                                       : GEOK_OK;
    free(text);
    return status;
}

void inventory_free(inventory *all) {
    for (size_t i = 0; i < all->count; i++) {
        free(all->items[i].problem);
        free(all->items[i].symbol);
    }
    free(all->items);
    *all = (inventory){0};
}

inventory_text inventory_compiler(const inventory_item *item) {
    const geok_compiler_id *id = &item->file.compiler;
    inventory_text compiler;
    snprintf(compiler.text, sizeof compiler.text, "%s-%d.%d", id->kind, id->major, id->minor);
    return compiler;
}

static time_t last_used(const inventory_item *item) {
    return (time_t)(item->file.used_ns / 1000000000);
}

void inventory_print_heading(void) {
    printf(ROW, "KEY", "TARGET", "COMPILER", "SIZE", "LAST USED", "KERNEL");
}

void inventory_print_row(const inventory_item *item) {
    const time_t used = last_used(item);
    struct tm local;
    char date[32] = "";
    if (localtime_r(&used, &local))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M", &local);
    const bool sound = item->outcome == GEOK_CACHE_HIT;
    printf(ROW, geok_key_format(&item->file.key).text, sound ? item->target : "?",
           inventory_compiler(item).text, geok_size_format(item->file.size).text, date,
           sound ? item->name : "(bad: see geok_cache verify)");
}

void inventory_write_json(geok_json *json, const char *key, const inventory_item *item) {
    const bool sound = item->outcome == GEOK_CACHE_HIT;
    geok_json_open(json, key, '{');
    geok_json_string(json, "key", geok_key_format(&item->file.key).text);
    geok_json_string(json, "name", sound ? item->name : NULL);
    geok_json_string(json, "target", sound ? item->target : NULL);
    geok_json_string(json, "compiler", inventory_compiler(item).text);
    geok_json_string(json, "symbol", item->symbol);
    geok_json_integer(json, "bytes", (int64_t)item->file.size);
    geok_json_integer(json, "cubin_bytes", (int64_t)item->cubin_bytes);
    geok_json_integer(json, "last_used", last_used(item));
    geok_json_string(json, "path",
                     geok_entry_path(item->root, &item->file.key, &item->file.compiler).text);
    geok_json_string(json, "problem", item->problem);
    geok_json_close(json, '}');
}
