/* Paged attention: the choice of kernel, and the launches of the planner, that kernel and the
 * merge.
 */
#include <geok/paged_attention.h>

#include <float.h>
#include <math.h>

#include "ops/attention/caches.h"
#include "ops/attention/schedule.h"
#include "ops/attention/validate.h"
#include "ops/common/catalogue.h"
#include "programs.h"

#define VARIANT(suffix, kernel, defines, for_hopper)                                            \
    {                                                                                           \
        .name = "paged_attention." #kernel suffix, .program = &geok_program_attention_##kernel, \
        .entry = "attention_" #kernel, .options = (defines), .hopper = (for_hopper)             \
    }
#define PORTABLE(type, dim) \
    VARIANT("." type ".d" #dim, portable, "-DELEMENT=" type " -DHEAD_DIM=" #dim, false)
#define HOPPER(type) VARIANT("." type ".d128", hopper, "-DELEMENT=" type, true)

enum {
    PLAN,
    MERGE
};
static geok_variant helpers[] = {VARIANT("", plan, "", false), VARIANT("", merge, "", false)};
static geok_variant portable[] = {PORTABLE("f16", 64),  PORTABLE("bf16", 64),
                                  PORTABLE("f16", 128), PORTABLE("bf16", 128),
                                  PORTABLE("f16", 256), PORTABLE("bf16", 256)};
static geok_variant hopper[] = {HOPPER("f16"), HOPPER("bf16")};

const geok_op geok_op_paged_attention = {
    "paged_attention",
    {GEOK_VARIANT_TABLE(helpers), GEOK_VARIANT_TABLE(portable), GEOK_VARIANT_TABLE(hopper)}};

typedef struct attention_kernel {
    geok_variant *variant;
    int tile_rows, block_keys;
    int threads, shared_bytes, blocks_per_sm;
} attention_kernel;

static attention_kernel choose_kernel(const geok_scope *scope, const geok_tensor *q) {
    const int dim = (int)q->shape[2];
    const int type = q->dtype == GEOK_BF16;
    if (scope->hopper && dim == ATTENTION_HOPPER_TILE) {
        const int tiles = (ATTENTION_HOPPER_SLOTS + 1) * dim * dim * 2;
        return (attention_kernel){&hopper[type],
                                  dim,
                                  dim,
                                  ATTENTION_HOPPER_THREADS,
                                  tiles + ATTENTION_HOPPER_CONTROL_BYTES,
                                  1};
    }
    const int rows = ATTENTION_PORTABLE_ROWS(dim);
    const int keys = ATTENTION_PORTABLE_KEYS(dim);
    const int bytes =
        (rows + ATTENTION_PORTABLE_SLOTS * keys) * dim * 2 + ATTENTION_PORTABLE_CONTROL_BYTES;
    const int fit = scope->gpu->shared_per_sm / (bytes + 1024);
    return (attention_kernel){&portable[dim / 128 * 2 + type],
                              rows,
                              keys,
                              ATTENTION_PORTABLE_THREADS,
                              bytes,
                              (int)geok_max(geok_min(fit, ATTENTION_PORTABLE_BLOCKS_PER_SM), 1)};
}

static fast_divisor divisor_of(int64_t value) {
    int shift = 0;
    while ((int64_t)1 << shift < value)
        shift++;
    const int64_t excess = ((int64_t)1 << shift) - value;
    return (fast_divisor){(int)value, (unsigned)((excess << 32) / value + 1), shift};
}

static index_list list_of(const geok_tensor *tensor) {
    return tensor ? (index_list){tensor->data, tensor->strides[0]} : (index_list){0};
}

static attention_params params_of(const geok_paged_attention_args *args,
                                  const attention_kernel *kernel, const geok_gpu *gpu) {
    const int64_t *cache = args->k_cache->shape;
    const double scale = args->sm_scale.value * M_LOG2E;
    return (attention_params){
        .q = geok_token_rows(args->q),
        .out = geok_token_rows(args->out),
        .lse = geok_token_rows(args->lse),
        .k = geok_cache_rows(args->k_cache),
        .v = geok_cache_rows(args->v_cache),
        .qo_indptr = list_of(args->qo_indptr),
        .kv_indptr = list_of(args->kv_indptr),
        .kv_indices = list_of(args->kv_indices),
        .last_page_len = list_of(args->kv_last_page_len),
        .batch = (int)args->qo_indptr->shape[0] - 1,
        .total_q = (int)args->q->shape[0],
        .index_count = (int)geok_min(args->kv_indices->shape[0], INT32_MAX),
        .pages = (unsigned)geok_min(cache[0], (int64_t)INT32_MAX + 1),
        .heads = (int)args->q->shape[1],
        .kv_heads = (int)cache[2],
        .dim = (int)cache[3],
        .dtype = args->q->dtype,
        .group = divisor_of(args->q->shape[1] / cache[2]),
        .page_size = divisor_of(cache[1]),
        .ahead = args->flags & GEOK_ATTENTION_NOT_CAUSAL ? GEOK_ATTENTION_NO_WINDOW : 0,
        .behind = (int)args->window_left.value,
        .sign = (float)((scale > 0) - (scale < 0)),
        .scale = (float)fmin(fmax(fabs(scale), FLT_MIN), FLT_MAX),
        .lse_scale = args->flags & GEOK_ATTENTION_NATURAL_LSE ? (float)M_LN2 : 1,
        .log2_tile_rows = __builtin_ctz((unsigned)kernel->tile_rows),
        .log2_block_keys = __builtin_ctz((unsigned)kernel->block_keys),
        .workers = gpu->sm_count * kernel->blocks_per_sm,
    };
}

static geok_status launch(geok_call *call, geok_variant *variant, int64_t blocks, int threads,
                          int shared_bytes, const attention_params *p) {
    const geok_launch shape = {.grid = {(uint32_t)blocks},
                               .block = {(uint32_t)threads},
                               .shared_bytes = (uint32_t)shared_bytes,
                               .early = true};
    return geok_call_launch(call, variant, &shape, p, sizeof *p);
}

static geok_status run_on_gpu(geok_call *call, const void *raw) {
    const geok_paged_attention_args *args = raw;
    if (geok_call_checks_indices(call))
        GEOK_TRY(geok_attention_check_indices(call, args));
    if (args->q->shape[0] == 0)
        return GEOK_OK;
    const geok_gpu *gpu = call->scope.gpu;
    const attention_kernel kernel = choose_kernel(&call->scope, args->q);
    attention_params p = params_of(args, &kernel, gpu);
    p.direct_splits = geok_attention_direct_splits(&p);
    const bool plans = p.direct_splits == 0;
    const bool merges = p.direct_splits != 1;

    /* A call that needs no scratch takes none from the pool, but asks the caller for the same size,
     * so that a workspace keeps serving as the keys grow. */
    void *workspace = NULL;
    const size_t bytes = geok_attention_size_workspace(&p, gpu->sm_count);
    if (merges || call->exec.prepare || call->exec.workspace)
        GEOK_TRY(geok_call_workspace(call, bytes, &workspace));
    if (workspace)
        geok_attention_place_workspace(&p, workspace);

    GEOK_TRY(geok_jit_load(&call->scope, kernel.variant));
    if (merges)
        GEOK_TRY(geok_jit_load(&call->scope, &helpers[MERGE]));
    if (plans) {
        const int more =
            gpu->capability >= 90 ? geok_attention_prefetched_items(&p, gpu->sm_count) : 0;
        GEOK_TRY(launch(call, &helpers[PLAN], 1 + more, ATTENTION_PLAN_THREADS, 0, &p));
    }
    const int64_t blocks =
        plans ? p.workers : geok_min(geok_attention_tiles(&p) * p.direct_splits, p.workers);
    GEOK_TRY(launch(call, kernel.variant, blocks, kernel.threads, kernel.shared_bytes, &p));
    if (!merges)
        return GEOK_OK;
    const int64_t useful = geok_ceil_div(geok_tensor_numel(args->q) / 4 * ATTENTION_MERGE_WAYS,
                                         ATTENTION_MERGE_THREADS);
    return launch(call, &helpers[MERGE],
                  geok_min(useful, gpu->sm_count * ATTENTION_MERGE_BLOCKS_PER_SM),
                  ATTENTION_MERGE_THREADS, 0, &p);
}

static geok_status run_on_host(const void *args) {
    return geok_host_paged_attention(args);
}

geok_status geok_paged_attention(const geok_paged_attention_args *args, const geok_exec *exec) {
    static const geok_op_entry entry = {
        "geok_paged_attention",  sizeof *args, GEOK_SIZE_THROUGH(geok_paged_attention_args, flags),
        geok_attention_validate, run_on_host,  run_on_gpu};
    geok_paged_attention_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}
