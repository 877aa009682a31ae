#ifndef GEOK_PARAMS_KV_APPEND_H
#define GEOK_PARAMS_KV_APPEND_H

#include "params/paged_rows.h"

typedef struct kv_append_params {
    token_rows k, v;
    cache_rows k_cache, v_cache;
    const void *slots;
    long long slots_stride; /* in elements */
    long long tokens, page_size, slot_count;
    int slots_dtype;
    int unit_bytes; /* copied at a time: 16 where every row allows it, else 2 */
    unsigned row_units, token_units;
} kv_append_params;

#endif
