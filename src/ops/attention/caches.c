#include "ops/attention/caches.h"

#include <inttypes.h>

#include "ops/common/params.h"

static geok_status check_cache(const char *name, const geok_tensor *cache, const char *rows_name,
                               const geok_tensor *rows) {
    GEOK_TRY(geok_check_rank(name, cache, 4, "(pages, page_size, kv_heads, dim)"));
    if (geok_check_dtype(name, cache, GEOK_ONLY(rows->dtype)) != GEOK_OK)
        return GEOK_FAIL(GEOK_ERR_DTYPE, "%s like %s", geok_last_error(), rows_name);
    if (cache->shape[3] != rows->shape[2])
        return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has head dim %" PRId64 ", but %s has %" PRId64, name,
                         cache->shape[3], rows_name, rows->shape[2]);
    if (cache->shape[1] == 0 || cache->shape[2] == 0)
        return GEOK_FAIL(GEOK_ERR_SHAPE,
                         "%s has shape %s, but page_size and kv_heads must be at least 1", name,
                         geok_shape_text(cache->rank, cache->shape).text);
    return GEOK_OK;
}

geok_status geok_check_caches(const geok_tensor *k_cache, const geok_tensor *v_cache,
                              const char *rows_name, const geok_tensor *rows) {
    GEOK_TRY(check_cache("k_cache", k_cache, rows_name, rows));
    GEOK_TRY(geok_check_shape("v_cache", v_cache, 4, k_cache->shape, "like k_cache"));
    return v_cache ? check_cache("v_cache", v_cache, rows_name, rows) : GEOK_OK;
}

bool geok_rows_aligned(const geok_tensor *tensor) {
    const strided_view rows = geok_row_view(tensor);
    return !tensor || geok_tensor_numel(tensor) == 0 || geok_view_aligned(&rows, 16);
}

static long long stride_bytes(const geok_tensor *tensor, int dim) {
    return tensor->strides[dim] * (long long)geok_dtype_size(tensor->dtype);
}

token_rows geok_token_rows(const geok_tensor *tensor) {
    if (!tensor)
        return (token_rows){0};
    return (token_rows){tensor->data, stride_bytes(tensor, 0), stride_bytes(tensor, 1)};
}

cache_rows geok_cache_rows(const geok_tensor *cache) {
    if (!cache)
        return (cache_rows){0};
    return (cache_rows){cache->data, stride_bytes(cache, 0), stride_bytes(cache, 1),
                        stride_bytes(cache, 2)};
}
