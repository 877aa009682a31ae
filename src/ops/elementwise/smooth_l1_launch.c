#include "ops/elementwise/smooth_l1_launch.h"

#include <float.h>

#include "ops/common/catalogue.h"
#include "ops/common/params.h"
#include "ops/elementwise/broadcast.h"
#include "params/smooth_l1_loss.h"
#include "programs.h"

#define THREADS 512
#define STRIDED_THREADS 256 /* with its registers, more of them then fit a multiprocessor */
#define VECS SMOOTH_L1_VECS
/* Up to here a mean or sum takes one block, which saves the workspace and the second kernel. */
#define LONE_BLOCK_ELEMENTS 16384
#define MOST_SUMS 16384

enum {
    FINISH,
    SPREAD,
    PACKED,
    DENSE
};

#define VARIANT(kind, file, defines)                                               \
    {                                                                              \
        .name = "smooth_l1_loss." kind, .program = &geok_program_smooth_l1_##file, \
        .entry = "smooth_l1_loss", .options = (defines)                            \
    }
#define DENSE_PAIR(type)                               \
    VARIANT(type, dense, "-DT=" type " -DSUM_ONLY=0"), \
        VARIANT(type ".sum", dense, "-DT=" type " -DSUM_ONLY=1")

geok_variant geok_smooth_l1_variants[] = {
    {.name = "smooth_l1_loss.finish",
     .program = &geok_program_smooth_l1_finish,
     .entry = "smooth_l1_finish",
     .options = ""},
    VARIANT("spread", strided, "-DPACKED=0 -DSUM_ONLY=0"),
    VARIANT("packed", strided, "-DPACKED=1 -DSUM_ONLY=0"),
    DENSE_PAIR("f32"),
    DENSE_PAIR("f16"),
    DENSE_PAIR("bf16"),
};

static bool is_uniform(const geok_tensor *tensor) {
    for (int64_t d = 0; d < tensor->rank; d++)
        if (tensor->strides[d] != 0)
            return false;
    return geok_tensor_numel(tensor) > 0;
}

static void describe_operands(const geok_smooth_l1_loss_args *args, smooth_l1_params *params) {
    const geok_tensor *upstream = args->upstream;
    params->upstream = (scalar_param){.value = 1};
    if (upstream && is_uniform(upstream)) {
        params->upstream = (scalar_param){.pointer = upstream->data, .dtype = upstream->dtype};
        upstream = NULL;
    }
    const geok_tensor *const operands[SMOOTH_L1_OPERANDS] = {
        args->input, args->target,
        upstream,    args->reduction == GEOK_REDUCTION_NONE ? args->loss : NULL,
        args->grad,  args->grad_target};
    const geok_walk walk = geok_plan_walk(operands, SMOOTH_L1_OPERANDS);
    params->rank = walk.rank;
    for (int d = 0; d < walk.rank; d++)
        params->dims[d].size = walk.dims[d].size;
    for (int i = 0; i < SMOOTH_L1_OPERANDS; i++) {
        if (!operands[i])
            continue;
        params->data[i] = operands[i]->data;
        params->dtypes[i] = operands[i]->dtype;
        for (int d = 0; d < walk.rank; d++)
            params->dims[d].strides[i] =
                (int64_t)geok_dtype_size(operands[i]->dtype) *
                (walk.dims[d].dim < 0 ? 1 : operands[i]->strides[walk.dims[d].dim]);
    }
}

/* The fastest kernel that can take one operand. */
static int best_for(const smooth_l1_params *params, int operand) {
    const int64_t size = (int64_t)geok_dtype_size(params->dtypes[operand]);
    const int64_t stride = params->dims[0].strides[operand];
    uint64_t starts = (uintptr_t)params->data[operand];
    for (int d = 1; d < params->rank; d++)
        starts |= (uint64_t)params->dims[d].strides[operand];
    if (stride == 0)
        return PACKED;
    if (stride != size || starts % (uint64_t)(4 * size) != 0)
        return SPREAD;
    return params->rank == 1 && params->dtypes[operand] == params->dtypes[0] && starts % 16 == 0
               ? DENSE
               : PACKED;
}

static int choose_kind(const smooth_l1_params *params) {
    int kind = DENSE;
    for (int operand = 0; operand < SMOOTH_L1_OPERANDS; operand++)
        if (params->dtypes[operand] != 0)
            kind = (int)geok_min(kind, best_for(params, operand));
    return kind == PACKED && params->dims[0].size % 4 != 0 ? SPREAD : kind;
}

static void count_steps(smooth_l1_params *params, bool dense, int64_t per_vec) {
    const int64_t width = params->dims[0].size;
    params->steps = params->row_steps = dense ? width / per_vec : geok_ceil_div(width, 4);
    for (int d = 1; d < params->rank; d++)
        params->steps *= params->dims[d].size;
}

/* Blocks that live briefly keep the memory traffic in order, which is fastest; but each leaves a
 * sum to add up. The number depends on neither strides nor addresses, as the workspace may not. */
static int64_t most_blocks(int64_t count, int64_t per_vec, bool reduced) {
    if (reduced && count <= LONE_BLOCK_ELEMENTS)
        return 1;
    return geok_min(geok_ceil_div(count, per_vec * VECS * THREADS),
                    reduced ? MOST_SUMS : INT32_MAX);
}

static geok_status launch_finish(geok_call *call, const smooth_l1_params *params, uint32_t count,
                                 const geok_tensor *loss) {
    const smooth_l1_finish_params finish = {params->sums, loss->data, (int)count, params->divisor};
    const geok_launch launch = {
        .grid = {1},
        .block = {count > 4 * THREADS ? SMOOTH_L1_MOST_THREADS : THREADS},
        .early = true,
    };
    return geok_call_launch(call, &geok_smooth_l1_variants[FINISH], &launch, &finish,
                            sizeof finish);
}

geok_status geok_smooth_l1_launch(geok_call *call, const geok_smooth_l1_loss_args *args) {
    const int64_t count = geok_tensor_numel(args->input);
    const bool reduced = args->loss && args->reduction != GEOK_REDUCTION_NONE;
    const bool is_l1 = args->beta < FLT_MIN; /* 1 / beta could overflow */
    smooth_l1_params params = {
        .beta = is_l1 ? 0 : (float)args->beta,
        .inverse_beta = is_l1 ? 0 : (float)(1 / args->beta),
        .divisor = args->reduction == GEOK_REDUCTION_MEAN ? (float)count : 1,
        .grad_scale = geok_scalar_param(&args->grad_scale, 1),
    };
    describe_operands(args, &params);
    const int kind = choose_kind(&params);
    const bool dense = kind == DENSE;
    const int64_t per_vec = 16 / (int64_t)geok_dtype_size(args->input->dtype);
    const int64_t blocks = most_blocks(count, per_vec, reduced);
    count_steps(&params, dense, per_vec);
    params.span = geok_round_up(geok_ceil_div(geok_max(params.steps, 1), geok_max(blocks, 1)),
                                THREADS * (dense ? VECS : 1));

    const uint32_t threads = dense ? THREADS : STRIDED_THREADS;
    void *workspace = NULL;
    GEOK_TRY(geok_call_workspace(call, reduced && blocks > 1 ? (size_t)blocks * sizeof(float) : 0,
                                 &workspace));
    const geok_launch launch = {
        .grid = {(uint32_t)geok_min(blocks, geok_ceil_div(geok_max(params.steps, 1), params.span))},
        .block = {blocks == 1 && params.steps > THREADS * VECS ? SMOOTH_L1_MOST_THREADS : threads},
    };
    const bool finishes = reduced && launch.grid[0] > 1;
    if (reduced)
        params.sums = finishes ? workspace : args->loss->data;
    if (finishes)
        GEOK_TRY(geok_jit_load(&call->scope, &geok_smooth_l1_variants[FINISH]));
    const bool sum_only = reduced && !args->grad && !args->grad_target;
    const size_t row =
        (size_t)kind + (dense ? 2 * geok_float_index(args->input->dtype) + sum_only : 0);
    GEOK_TRY(
        geok_call_launch(call, &geok_smooth_l1_variants[row], &launch, &params, sizeof params));
    return finishes ? launch_finish(call, &params, launch.grid[0], args->loss) : GEOK_OK;
}
