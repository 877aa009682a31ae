#include "inventory/commands.h"

#include <stdio.h>
#include <string.h>

#include "core/error.h"
#include "core/size.h"

static void write_entries(const cache_request *ask, bool bad_only) {
    geok_json_integer(ask->json, "count", (int64_t)ask->all.count);
    geok_json_integer(ask->json, "bad", (int64_t)ask->all.bad);
    geok_json_integer(ask->json, "bytes", (int64_t)ask->all.bytes);
    geok_json_open(ask->json, bad_only ? "bad_entries" : "entries", '[');
    for (size_t i = 0; i < ask->all.count; i++)
        if (!bad_only || ask->all.items[i].outcome != GEOK_CACHE_HIT)
            inventory_write_json(ask->json, NULL, &ask->all.items[i]);
    geok_json_close(ask->json, ']');
}

static void print_total(const cache_request *ask) {
    printf("%zu entries, %zu bad, %s, in %s", ask->all.count, ask->all.bad,
           geok_size_format(ask->all.bytes).text,
           ask->cache.dir ? ask->cache.dir : "no writable cache");
    for (size_t i = 0; i < ask->cache.layer_count; i++)
        printf(" and %s", ask->cache.layers[i]);
    printf("\n");
}

geok_status cache_list(cache_request *ask) {
    const geok_status status = inventory_take(&ask->cache, &ask->all);
    if (ask->json) {
        write_entries(ask, false);
        return status;
    }
    if (ask->all.count > 0)
        inventory_print_heading();
    for (size_t i = 0; i < ask->all.count; i++)
        inventory_print_row(&ask->all.items[i]);
    print_total(ask);
    return status;
}

geok_status cache_verify(cache_request *ask) {
    const geok_status status = inventory_take(&ask->cache, &ask->all);
    const char *previous = "";
    bool damaged = false;
    for (size_t i = 0; i < ask->all.count; i++) {
        const char *problem = ask->all.items[i].problem;
        damaged |= ask->all.items[i].outcome == GEOK_CACHE_DAMAGED;
        if (!ask->json && problem && strcmp(problem, previous) != 0) /* a folder's is told once */
            puts(previous = problem);
    }
    if (ask->json)
        write_entries(ask, true);
    else
        print_total(ask);
    if (status != GEOK_OK || ask->all.bad == 0)
        return status;
    return GEOK_FAIL(GEOK_ERR_CACHE, "%zu of %zu entries cannot be used%s", ask->all.bad,
                     ask->all.count, damaged ? "; geok_cache prune removes the damaged ones" : "");
}

/* With `everything` this is clear; else prune. Neither touches a read-only layer. */
static geok_status trim(cache_request *ask, bool everything) {
    geok_cache *cache = &ask->cache;
    if (!cache->dir)
        return geok_cache_prepare(cache);
    cache->layer_count = 0;
    if (everything)
        cache->max_size = 0;
    else
        inventory_take(cache, &ask->all); /* evicting reports an unreadable folder again */
    geok_cache_usage removed = {0}, left;
    geok_status status = GEOK_OK;
    for (size_t i = 0; i < ask->all.count && status == GEOK_OK; i++) {
        const inventory_item *item = &ask->all.items[i];
        if (item->outcome == GEOK_CACHE_DAMAGED &&
            (status = geok_cache_remove(cache->dir, &item->file)) == GEOK_OK)
            removed.entries++, removed.bytes += item->file.size;
    }
    if (status == GEOK_OK)
        status = geok_cache_evict(cache, &removed);
    const size_t leftovers =
        geok_cache_sweep(cache->dir, everything ? 0 : GEOK_CACHE_LEFTOVER_SECONDS);
    geok_cache_tidy(cache->dir);
    geok_cache_measure(cache, cache->dir, &left);
    if (!ask->json) {
        printf(
            "removed %zu entries (%s) and %zu temporary files; %zu entries (%s) are left in %s\n",
            removed.entries, geok_size_format(removed.bytes).text, leftovers, left.entries,
            geok_size_format(left.bytes).text, cache->dir);
        return status;
    }
    geok_json_integer(ask->json, "removed", (int64_t)removed.entries);
    geok_json_integer(ask->json, "removed_bytes", (int64_t)removed.bytes);
    geok_json_integer(ask->json, "removed_temporary", (int64_t)leftovers);
    geok_json_integer(ask->json, "count", (int64_t)left.entries);
    geok_json_integer(ask->json, "bytes", (int64_t)left.bytes);
    return status;
}

geok_status cache_prune(cache_request *ask) {
    return trim(ask, false);
}

geok_status cache_clear(cache_request *ask) {
    return trim(ask, true);
}
