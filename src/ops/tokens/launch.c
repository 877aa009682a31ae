#include "ops/tokens/launch.h"

#include "ops/common/params.h"
#include "ops/tokens/options.h"
#include "ops/tokens/pieces.h"
#include "programs.h"

/* The most quads of a call that runs as one kernel: as a cluster, and as one block. */
#define CLUSTER_QUADS 32768
#define BLOCK_QUADS 2048
#define CLUSTER_BLOCKS 16
#define QUADS_WORTH_A_BLOCK 128
#define LOSS_BLOCKS_PER_SM GRID_BLOCKS_PER_SM
#define COUNT_BLOCKS_PER_SM 2

/* After the count kernel come the loss kernels, in pairs: the grid's and the one that runs alone.
 */
enum {
    COUNT_VARIANT,
    LONE_VARIANTS,
    QUAD_VARIANTS = LONE_VARIANTS + 2
};

#define VARIANT(kind, defines)                                                                  \
    {                                                                                           \
        .name = "token_loss." kind, .program = &geok_program_token_loss, .entry = "token_loss", \
        .options = (defines)                                                                    \
    }
#define PAIR(kind, defines) \
    VARIANT(kind, defines "-DALONE=0"), VARIANT(kind ".alone", defines "-DALONE=1")
#define PAIRS(type)                                   \
    PAIR(type ".spread", "-DT=" type " -DPACKED=0 "), \
        PAIR(type ".packed", "-DT=" type " -DPACKED=1 ")

geok_variant geok_token_loss_variants[] = {
    {.name = "token_loss.count",
     .program = &geok_program_token_count,
     .entry = "token_count",
     .options = ""},
    PAIR("any", ""),
    PAIRS("f32"),
    PAIRS("f16"),
    PAIRS("bf16"),
};

/* From the most general to the fastest; kernel_src/tokens/quad.cuh tells what each needs. */
typedef enum token_layout {
    LONE,
    SPREAD,
    PACKED
} token_layout;

static int64_t quad_count(const int64_t shape[2]) {
    return shape[0] * geok_ceil_div(shape[1], 4);
}

static bool runs_alone(const geok_call *call, const int64_t shape[2]) {
    const int64_t quads = quad_count(shape);
    return quads == 0 ||
           (quads <= (call->scope.hopper ? CLUSTER_QUADS : BLOCK_QUADS) && shape[0] <= ALONE_ROWS);
}

/* `dtype` is the one that the tensor must have, or 0 for a mask. A `factor` may instead have one
 * value for each sequence. */
static token_layout best_for(const geok_tensor *tensor, int32_t dtype, bool factor) {
    const matrix_view view = geok_matrix_view(tensor);
    if (!tensor)
        return PACKED;
    const uint64_t size = geok_dtype_size(view.dtype);
    if (((uint64_t)view.row_stride | (uint64_t)view.column_stride) * size > INT32_MAX)
        return LONE;
    if (factor && view.column_stride == 0)
        return PACKED;
    if (dtype && view.dtype != dtype)
        return LONE;
    const uint64_t starts = (uintptr_t)view.data | (uint64_t)view.row_stride * size;
    return view.column_stride == 1 && (starts & (4 * size - 1) & 15) == 0 ? PACKED : SPREAD;
}

static token_layout choose_layout(const geok_token_loss_args *args) {
    const int64_t *shape = args->logprobs->shape;
    const int32_t dtype = args->logprobs->dtype;
    if (quad_count(shape) > INT32_MAX || shape[1] > INT32_MAX)
        return LONE;
    const token_layout each[] = {
        best_for(args->logprobs, dtype, false),
        best_for(args->old_logprobs, dtype, false),
        best_for(args->beta != 0 ? args->ref_logprobs : NULL, dtype, false),
        best_for(args->grad, dtype, false),
        best_for(args->advantages, dtype, true),
        best_for(args->weights, dtype, true),
        best_for(args->mask, 0, false),
    };
    token_layout layout = shape[1] % 4 == 0 ? PACKED : SPREAD;
    for (size_t i = 0; i < GEOK_COUNT(each); i++)
        layout = each[i] < layout ? each[i] : layout;
    return layout;
}

static geok_variant *loss_variant(int32_t dtype, token_layout layout, bool alone) {
    const size_t pair =
        layout == LONE ? LONE_VARIANTS
                       : QUAD_VARIANTS + 4 * geok_float_index(dtype) + (layout == PACKED ? 2 : 0);
    return &geok_token_loss_variants[pair + alone];
}

/* All but what depends on the launch. */
static token_loss_params describe(const geok_token_loss_args *args, geok_token_mean mean,
                                  token_layout layout) {
    const int64_t *shape = args->logprobs->shape;
    const int64_t steps = layout == LONE ? shape[1] : geok_ceil_div(shape[1], 4);
    return (token_loss_params){
        .width = shape[1],
        .steps = steps,
        .steps_reciprocal = UINT64_MAX / (uint64_t)geok_max(steps, 1),
        .total_steps = shape[0] * steps,
        .logprobs = geok_matrix_view(args->logprobs),
        .grad = geok_matrix_view(args->grad),
        .inputs = geok_token_inputs(args),
        .pieces = geok_mask_format(args->mask),
        .divisor = geok_scalar_param(
            &args->denominator,
            (float)(mean == GEOK_MEAN_OF_SEQUENCES ? shape[0] : shape[0] * shape[1])),
        .by_count = mean == GEOK_MEAN_OF_TOKENS && args->mask &&
                    args->denominator.kind == GEOK_SCALAR_ABSENT,
        .grad_scale = geok_scalar_param(&args->grad_scale, 1),
        .loss = args->loss->data,
        .metrics = args->metrics ? args->metrics->data : NULL,
        .metrics_stride = args->metrics ? args->metrics->strides[0] : 0,
    };
}

/* BNPO's loss can divide by the count that it finds on its way, but its gradient cannot. */
static void ask_for_counts(token_loss_params *params, const geok_token_loss_args *args,
                           geok_token_mean mean, int64_t blocks, int threads) {
    const bool by_row = mean == GEOK_MEAN_OF_SEQUENCES;
    if (params->total_steps > 0 && (by_row || (params->by_count && args->grad)))
        geok_cut_mask(&params->pieces, args->mask, by_row, blocks, threads);
}

/* Whole warps' worth, so that each warp's accesses start where its sequence's lines do. */
static int64_t span_for(const token_loss_params *params, int64_t blocks) {
    return geok_round_up(geok_ceil_div(params->total_steps, blocks), 32);
}

static geok_status launch_alone(geok_call *call, const geok_token_loss_args *args,
                                geok_token_mean mean, geok_variant *variant,
                                token_loss_params *params, bool early) {
    int blocks = geok_power_of_two(params->total_steps / QUADS_WORTH_A_BLOCK,
                                   call->scope.hopper ? CLUSTER_BLOCKS : 1);
    geok_launch launch = {.early = early};
    for (int resident = 0; resident == 0; blocks /= 2) {
        params->span = span_for(params, blocks);
        launch.grid[0] = (uint32_t)blocks;
        launch.cluster[0] = blocks > 1 ? (uint32_t)blocks : 0;
        launch.block[0] = (uint32_t)geok_power_of_two(geok_max(params->span, 32), ALONE_THREADS);
        if (blocks == 1)
            break;
        GEOK_TRY(geok_jit_resident_blocks(&call->scope, variant, &launch, &resident));
    }
    ask_for_counts(params, args, mean, 1, (int)launch.block[0]);
    return geok_call_launch(call, variant, &launch, params, sizeof *params);
}

/* The workspace holds the counter of finished blocks, each block's sums, and the mask's counts. */
typedef struct workspace_plan {
    int64_t loss_blocks, count_blocks; /* at most */
    size_t partials_at, counts_at, bytes;
} workspace_plan;

static workspace_plan plan_workspace(const geok_call *call, const int64_t shape[2],
                                     geok_token_mean mean) {
    const int64_t sms = call->scope.gpu->sm_count;
    workspace_plan plan = {
        .loss_blocks =
            geok_min(geok_ceil_div(quad_count(shape), GRID_THREADS), sms * LOSS_BLOCKS_PER_SM),
        .count_blocks = sms * COUNT_BLOCKS_PER_SM,
        .partials_at = 16,
    };
    const int64_t fewest_pieces = mean == GEOK_MEAN_OF_SEQUENCES
                                      ? shape[0] * geok_ceil_div(shape[1], GEOK_LONGEST_PIECE)
                                      : geok_ceil_div(shape[0] * shape[1], GEOK_LONGEST_PIECE);
    plan.counts_at = plan.partials_at + (size_t)plan.loss_blocks * TOKEN_SUMS * sizeof(float);
    plan.bytes =
        plan.counts_at + (size_t)geok_max(plan.count_blocks, fewest_pieces) * sizeof(float);
    return plan;
}

static geok_status launch_count(geok_call *call, token_loss_params *loss, int64_t blocks,
                                bool early) {
    token_count_params params = {
        .pieces = loss->pieces, .counts = loss->counts, .finished = loss->finished};
    const mask_pieces *pieces = &params.pieces;
    geok_launch launch = {.grid = {1, 1}, .block = {32}, .early = early};
    if (pieces->rows > 0) {
        const int64_t groups = geok_max(blocks / pieces->parts, 1);
        params.group =
            geok_round_up(geok_ceil_div(pieces->rows, groups), COUNT_THREADS / pieces->lanes);
        launch.grid[0] = (uint32_t)pieces->parts;
        launch.grid[1] = (uint32_t)geok_ceil_div(pieces->rows, params.group);
        launch.block[0] = COUNT_THREADS;
    }
    loss->count_blocks = (int)(launch.grid[0] * launch.grid[1]);
    return geok_call_launch(call, &geok_token_loss_variants[COUNT_VARIANT], &launch, &params,
                            sizeof params);
}

size_t geok_token_loss_workspace(const geok_call *call, const int64_t shape[2],
                                 geok_token_mean mean) {
    return runs_alone(call, shape) ? 0 : plan_workspace(call, shape, mean).bytes;
}

geok_status geok_token_loss_load(geok_call *call, const geok_token_loss_args *args) {
    const bool alone = runs_alone(call, args->logprobs->shape);
    if (!alone)
        GEOK_TRY(geok_jit_load(&call->scope, &geok_token_loss_variants[COUNT_VARIANT]));
    return geok_jit_load(&call->scope,
                         loss_variant(args->logprobs->dtype, choose_layout(args), alone));
}

geok_status geok_token_loss_launch(geok_call *call, const geok_token_loss_args *args,
                                   geok_token_mean mean, void *workspace, bool early) {
    const bool alone = runs_alone(call, args->logprobs->shape);
    const token_layout layout = choose_layout(args);
    geok_variant *variant = loss_variant(args->logprobs->dtype, layout, alone);
    token_loss_params params = describe(args, mean, layout);
    if (alone)
        return launch_alone(call, args, mean, variant, &params, early);

    const workspace_plan plan = plan_workspace(call, args->logprobs->shape, mean);
    if (workspace) {
        params.finished = workspace;
        params.partials = (float *)((char *)workspace + plan.partials_at);
        params.counts = (float *)((char *)workspace + plan.counts_at);
    }
    params.span = span_for(&params, plan.loss_blocks);
    ask_for_counts(&params, args, mean, plan.count_blocks, COUNT_THREADS);
    GEOK_TRY(geok_jit_load(&call->scope, variant));
    GEOK_TRY(launch_count(call, &params, plan.count_blocks, early));
    const geok_launch launch = {
        .grid = {(uint32_t)geok_ceil_div(params.total_steps, params.span)},
        .block = {GRID_THREADS},
        .early = true,
    };
    return geok_call_launch(call, variant, &launch, &params, sizeof params);
}
