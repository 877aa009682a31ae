/* The commands of geok_cache. Each prints its result, or adds it to an open JSON object. */
#ifndef GEOK_TOOLS_COMMANDS_H
#define GEOK_TOOLS_COMMANDS_H

#include "core/target.h"
#include "inventory/inventory.h"

typedef struct cache_request {
    geok_cache cache;
    geok_json *json; /* NULL: text */
    inventory all;
    /* For extract. */
    const char *kernel;
    const char *compiler;
    const char *output;
    geok_targets targets;
} cache_request;

geok_status cache_list(cache_request *ask);
geok_status cache_verify(cache_request *ask);
geok_status cache_prune(cache_request *ask);
geok_status cache_clear(cache_request *ask);
geok_status cache_extract(cache_request *ask);

#endif
