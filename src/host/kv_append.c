#include "host/kv_append.h"

#include <inttypes.h>
#include <string.h>

#include "core/error.h"
#include "core/tensor.h"

static int64_t slot_at(const geok_tensor *slots, int64_t i) {
    const int64_t offset = i * slots->strides[0];
    return slots->dtype == GEOK_I32 ? ((const int32_t *)slots->data)[offset]
                                    : ((const int64_t *)slots->data)[offset];
}

geok_status geok_host_check_slots(const geok_tensor *slots, const geok_tensor *cache) {
    const int64_t count = geok_tensor_count(cache, 2);
    for (int64_t i = 0; i < slots->shape[0]; i++)
        if (slot_at(slots, i) < -1 || slot_at(slots, i) >= count)
            return GEOK_FAIL(GEOK_ERR_INDEX,
                             "slots[%" PRId64 "] is %" PRId64 ", but must be -1 or one of the "
                             "caches' %" PRId64 " slots",
                             i, slot_at(slots, i), count);
    return GEOK_OK;
}

static void copy_token(const geok_tensor *cache, int64_t slot, const geok_tensor *rows,
                       int64_t token) {
    const int64_t heads = rows->shape[1];
    const int64_t size = (int64_t)geok_dtype_size(rows->dtype);
    for (int64_t head = 0; head < heads; head++)
        memmove((char *)cache->data + size * geok_row_offset(cache, slot * heads + head),
                (const char *)rows->data + size * geok_row_offset(rows, token * heads + head),
                (size_t)(size * rows->shape[2]));
}

geok_status geok_host_kv_append(const geok_kv_append_args *args) {
    GEOK_TRY(geok_host_check_slots(args->slots, args->k_cache));
    const int64_t tokens = geok_tensor_numel(args->k) > 0 ? args->k->shape[0] : 0;
    for (int64_t token = 0; token < tokens; token++) {
        const int64_t slot = slot_at(args->slots, token);
        if (slot < 0)
            continue;
        copy_token(args->k_cache, slot, args->k, token);
        if (args->v)
            copy_token(args->v_cache, slot, args->v, token);
    }
    return GEOK_OK;
}
