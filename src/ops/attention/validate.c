#include "ops/attention/validate.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/element.h"
#include "ops/attention/caches.h"

static geok_status check_heads(const geok_paged_attention_args *args) {
    const geok_tensor *q = args->q;
    GEOK_TRY(geok_check_caches(args->k_cache, args->v_cache, "q", q));
    if (q->shape[2] != 64 && q->shape[2] != 128 && q->shape[2] != 256)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "q has head dim %" PRId64 ", but only 64, 128 and 256 are supported",
                         q->shape[2]);
    if (q->shape[1] == 0 || q->shape[1] % args->k_cache->shape[2] != 0)
        return GEOK_FAIL(GEOK_ERR_SHAPE,
                         "q has %" PRId64
                         " heads, but must have a positive multiple of the caches' "
                         "%" PRId64 " KV heads; the caches' shape is (pages, page_size, kv_heads, "
                         "dim), so pass another layout as a transposed view",
                         q->shape[1], args->k_cache->shape[2]);
    return GEOK_OK;
}

static geok_status check_index_shapes(const geok_paged_attention_args *args) {
    GEOK_TRY(geok_check_rank("qo_indptr", args->qo_indptr, 1, "(batch + 1)"));
    const int64_t batch = args->qo_indptr->shape[0] - 1;
    if (batch < 0)
        return GEOK_FAIL(GEOK_ERR_SHAPE, "qo_indptr is empty, but must have batch + 1 elements");
    GEOK_TRY(geok_check_shape("kv_indptr", args->kv_indptr, 1, args->qo_indptr->shape,
                              "like qo_indptr"));
    GEOK_TRY(geok_check_rank("kv_indices", args->kv_indices, 1, "(n), a flat list of pages"));
    return geok_check_shape("kv_last_page_len", args->kv_last_page_len, 1, &batch,
                            "one length for each request");
}

static geok_status check_limit(const char *what, int64_t value) {
    if (value < ATTENTION_LIMIT)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "%s is %" PRId64 ", but must be below 2^30", what,
                     value);
}

static geok_status check_alignment(const char *name, const geok_tensor *tensor) {
    if (geok_rows_aligned(tensor))
        return GEOK_OK;
    return GEOK_FAIL(
        GEOK_ERR_UNSUPPORTED,
        "%s is at %p with strides %s, but only rows aligned to 16 bytes are supported: "
        "an aligned pointer, a last stride of 1, and other strides that are multiples "
        "of 8",
        name, tensor->data, geok_shape_text(tensor->rank, tensor->strides).text);
}

static geok_status settle_options(const geok_call *call, geok_paged_attention_args *args) {
    GEOK_TRY(geok_check_flags(args->flags, GEOK_ATTENTION_NOT_CAUSAL | GEOK_ATTENTION_NATURAL_LSE));
    GEOK_TRY(geok_check_scalar(call, "sm_scale", &args->sm_scale, GEOK_FINITE, false));
    GEOK_TRY(geok_check_scalar(call, "window_left", &args->window_left, GEOK_ANY_NUMBER, false));
    const double window = geok_scalar_get(&args->window_left, -1);
    if (window < -1 || window != floor(window))
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "window_left is %g, but must be a whole number, 0 or more, or -1 for none",
                         window);
    args->window_left = geok_scalar_value(
        window < 0 || window > GEOK_ATTENTION_NO_WINDOW ? GEOK_ATTENTION_NO_WINDOW : window);
    args->sm_scale =
        geok_scalar_value(geok_scalar_get(&args->sm_scale, 1 / sqrt((double)args->q->shape[2])));
    return GEOK_OK;
}

geok_status geok_attention_validate(geok_call *call, void *raw) {
    geok_paged_attention_args *args = raw;
    const unsigned int32 = GEOK_ONLY(GEOK_I32);
    const geok_operand operands[] = {
        {"q", args->q, GEOK_HALVES, GEOK_ROWS, NULL},
        {"k_cache", args->k_cache, GEOK_HALVES, GEOK_ROWS, NULL},
        {"v_cache", args->v_cache, GEOK_HALVES, GEOK_ROWS, NULL},
        {"qo_indptr", args->qo_indptr, int32, 0, NULL},
        {"kv_indptr", args->kv_indptr, int32, 0, NULL},
        {"kv_indices", args->kv_indices, int32, 0, NULL},
        {"kv_last_page_len", args->kv_last_page_len, int32, GEOK_OPTIONAL, NULL},
        {"out", args->out, GEOK_HALVES, GEOK_ROWS | GEOK_LIKE_FIRST | GEOK_WRITTEN, NULL},
        {"lse", args->lse, GEOK_ONLY(GEOK_F32), GEOK_PER_ROW | GEOK_OPTIONAL | GEOK_WRITTEN, NULL},
    };
    GEOK_TRY(geok_check_operands(call, operands, GEOK_COUNT(operands)));
    GEOK_TRY(geok_check_rank("q", args->q, 3, "(total_q, heads, dim)"));
    GEOK_TRY(check_heads(args));
    GEOK_TRY(check_index_shapes(args));
    GEOK_TRY(check_limit("total_q * heads", geok_max(args->q->shape[0], 1) * args->q->shape[1]));
    GEOK_TRY(check_limit("batch", args->qo_indptr->shape[0] - 1));
    GEOK_TRY(check_limit("page_size", args->k_cache->shape[1]));
    if (call->device != GEOK_HOST) {
        GEOK_TRY(check_alignment("q", args->q));
        GEOK_TRY(check_alignment("k_cache", args->k_cache));
        GEOK_TRY(check_alignment("v_cache", args->v_cache));
        GEOK_TRY(check_alignment("out", args->out));
    }
    return settle_options(call, args);
}

geok_status geok_attention_check_indices(geok_call *call, const geok_paged_attention_args *args) {
    geok_paged_attention_args on_host = *args;
    const geok_tensor **const lists[] = {&on_host.qo_indptr, &on_host.kv_indptr,
                                         &on_host.kv_indices, &on_host.kv_last_page_len};
    geok_tensor copies[GEOK_COUNT(lists)];
    void *memory[GEOK_COUNT(lists)] = {NULL};
    geok_status status = GEOK_OK;
    for (size_t i = 0; i < GEOK_COUNT(lists) && status == GEOK_OK && *lists[i]; i++) {
        status = geok_call_download(call, *lists[i], &copies[i], &memory[i]);
        *lists[i] = &copies[i];
    }
    if (status == GEOK_OK)
        status = geok_host_attention_check(&on_host);
    for (size_t i = 0; i < GEOK_COUNT(lists); i++)
        free(memory[i]);
    return status;
}
