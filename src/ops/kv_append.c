/* The KV append: validation and its launch. */
#include <geok/kv_append.h>

#include <stdlib.h>

#include "host/kv_append.h"
#include "ops/attention/caches.h"
#include "ops/common/catalogue.h"
#include "params/kv_append.h"
#include "programs.h"

#define MOST_THREADS 256
#define MOST_TOKEN_ELEMENTS (1 << 30)

static geok_variant variants[] = {
    {.name = "kv_append", .program = &geok_program_kv_append, .entry = "kv_append", .options = ""}};

const geok_op geok_op_kv_append = {"kv_append", {GEOK_VARIANT_TABLE(variants)}};

static geok_status validate(geok_call *call, void *raw) {
    const geok_kv_append_args *args = raw;
    if (!args->v != !args->v_cache)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is NULL, but v and v_cache must be given together",
                         args->v ? "v_cache" : "v");
    const geok_operand operands[] = {
        {"k", args->k, GEOK_FLOATS, GEOK_ROWS, NULL},
        {"v", args->v, GEOK_FLOATS, GEOK_ROWS | GEOK_LIKE_FIRST | GEOK_OPTIONAL, NULL},
        {"slots", args->slots, GEOK_INDICES, 0, NULL},
        {"k_cache", args->k_cache, GEOK_FLOATS, GEOK_ROWS | GEOK_WRITTEN, NULL},
        {"v_cache", args->v_cache, GEOK_FLOATS, GEOK_ROWS | GEOK_WRITTEN | GEOK_OPTIONAL, NULL},
    };
    GEOK_TRY(geok_check_operands(call, operands, GEOK_COUNT(operands)));
    GEOK_TRY(geok_check_rank("k", args->k, 3, "(tokens, kv_heads, dim)"));
    GEOK_TRY(geok_check_caches(args->k_cache, args->v_cache, "k", args->k));
    const int64_t shape[] = {args->k->shape[0], args->k_cache->shape[2], args->k_cache->shape[3]};
    GEOK_TRY(geok_check_shape("k", args->k, 3, shape, "with the caches' kv_heads"));
    if (shape[1] * shape[2] > MOST_TOKEN_ELEMENTS)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "k has shape %s, but kv_heads * dim is limited to 2^30",
                         geok_shape_text(3, shape).text);
    return geok_check_shape("slots", args->slots, 1, shape, "one slot for each token of k");
}

static geok_status run_on_host(const void *args) {
    return geok_host_kv_append(args);
}

static geok_status check_slots(geok_call *call, const geok_kv_append_args *args) {
    geok_tensor slots;
    void *memory = NULL;
    geok_status status = geok_call_download(call, args->slots, &slots, &memory);
    if (status == GEOK_OK)
        status = geok_host_check_slots(&slots, args->k_cache);
    free(memory);
    return status;
}

static geok_status run_on_gpu(geok_call *call, const void *raw) {
    const geok_kv_append_args *args = raw;
    if (geok_call_checks_indices(call))
        GEOK_TRY(check_slots(call, args));
    const int64_t row_bytes = args->k->shape[2] * (int64_t)geok_dtype_size(args->k->dtype);
    const bool wide = row_bytes % 16 == 0 && geok_rows_aligned(args->k) &&
                      geok_rows_aligned(args->v) && geok_rows_aligned(args->k_cache) &&
                      geok_rows_aligned(args->v_cache);
    const int unit_bytes = wide ? 16 : 2;
    const kv_append_params params = {
        .k = geok_token_rows(args->k),
        .v = geok_token_rows(args->v),
        .k_cache = geok_cache_rows(args->k_cache),
        .v_cache = geok_cache_rows(args->v_cache),
        .slots = args->slots->data,
        .slots_stride = args->slots->strides[0],
        .tokens = row_bytes > 0 ? args->k->shape[0] : 0,
        .page_size = args->k_cache->shape[1],
        .slot_count = geok_tensor_count(args->k_cache, 2),
        .slots_dtype = args->slots->dtype,
        .unit_bytes = unit_bytes,
        .row_units = (unsigned)(row_bytes / unit_bytes),
        .token_units = (unsigned)(row_bytes / unit_bytes * args->k->shape[1]),
    };
    const geok_launch launch = {
        .grid = {(uint32_t)geok_min(params.tokens, INT32_MAX)},
        .block = {(uint32_t)geok_min(geok_round_up(params.token_units, 32), MOST_THREADS)},
        .early = true,
    };
    return geok_call_launch(call, &variants[0], &launch, &params, sizeof params);
}

geok_status geok_kv_append(const geok_kv_append_args *args, const geok_exec *exec) {
    static const geok_op_entry entry = {
        "geok_kv_append", sizeof *args, offsetof(geok_kv_append_args, v_cache) + sizeof(void *),
        validate,         run_on_host,  run_on_gpu};
    geok_kv_append_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}
