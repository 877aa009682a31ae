/* RMSNorm's backward: validation, the choice of kernel, and the two launches. */
#include <geok/rmsnorm.h>

#include "host/rmsnorm.h"
#include "ops/common/catalogue.h"
#include "ops/norm/teams.h"
#include "programs.h"

/* At up to 128 registers each, this many threads fill a multiprocessor. */
#define RESIDENT_THREADS 512
#define VECTORS_PER_LANE 2

enum {
    ANY_ROW,
    HELD_ROW,
    HELD_ROW_FUSED,
    KINDS
};

#define VARIANT(type, kind, defines)                                                          \
    {                                                                                         \
        .name = "rmsnorm_backward." type "." kind, .program = &geok_program_rmsnorm_backward, \
        .entry = "rmsnorm_backward", .options = "-DT=" type " " defines                       \
    }
#define VARIANTS(type)                                                             \
    VARIANT(type, "any", "-DVECS=0"), VARIANT(type, "held", "-DVECS=2 -DFUSED=0"), \
        VARIANT(type, "held.residual", "-DVECS=2 -DFUSED=1")

static geok_variant variants[] = {VARIANTS("f32"), VARIANTS("f16"), VARIANTS("bf16")};

static geok_variant weight_sum[] = {{.name = "rmsnorm_backward.weight_sum",
                                     .program = &geok_program_norm_weight_sum,
                                     .entry = "weight_sum",
                                     .options = ""}};

const geok_op geok_op_rmsnorm_backward = {
    "rmsnorm_backward", {GEOK_VARIANT_TABLE(variants), GEOK_VARIANT_TABLE(weight_sum)}};

static geok_status validate(geok_call *call, void *raw) {
    const geok_rmsnorm_backward_args *args = raw;
    const unsigned like_x = GEOK_ROWS | GEOK_LIKE_FIRST;
    const geok_operand operands[] = {
        {"x", args->x, GEOK_FLOATS, GEOK_ROWS, NULL},
        {"weight", args->weight, GEOK_FLOATS, GEOK_ROWS | GEOK_OPTIONAL, NULL},
        {"rstd", args->rstd, GEOK_ONLY(GEOK_F32), GEOK_PER_ROW, NULL},
        {"grad_out", args->grad_out, GEOK_FLOATS, like_x, NULL},
        {"grad_residual", args->grad_residual, GEOK_FLOATS, like_x | GEOK_OPTIONAL, NULL},
        {"grad_x", args->grad_x, GEOK_FLOATS, like_x | GEOK_WRITTEN, args->grad_out},
        {"grad_weight", args->grad_weight, GEOK_FLOATS, GEOK_ROWS | GEOK_OPTIONAL | GEOK_WRITTEN,
         NULL},
    };
    GEOK_TRY(geok_check_operands(call, operands, GEOK_COUNT(operands)));
    GEOK_TRY(geok_norm_check_weight(args->x, args->weight, args->weight_offset, args->flags));
    if (!args->weight)
        return args->grad_weight
                   ? GEOK_FAIL(GEOK_ERR_ARGUMENT, "grad_weight is given, but weight is NULL")
                   : GEOK_OK;
    return geok_norm_check_columns("grad_weight", args->grad_weight, args->weight->dtype, args->x);
}

static geok_status run_on_host(const void *args) {
    return geok_host_rmsnorm_backward(args);
}

static geok_status sum_shares(geok_call *call, const rmsnorm_backward_params *shares, int64_t count,
                              const geok_tensor *grad_weight) {
    const weight_sum_params params = {
        .partials = shares->partials,
        .partial_stride = shares->partial_stride,
        .partial_count = count,
        .width = shares->rows.width,
        .grad_weight = grad_weight->data,
        .dtype = grad_weight->dtype,
    };
    const geok_launch launch = {
        .grid = {(uint32_t)geok_ceil_div(params.width, WEIGHT_SUM_COLUMNS)},
        .block = {count > 1024 ? 1024 : 256},
        .early = count > 0,
    };
    return geok_call_launch(call, weight_sum, &launch, &params, sizeof params);
}

static geok_status run_on_gpu(geok_call *call, const void *raw) {
    const geok_rmsnorm_backward_args *args = raw;
    rmsnorm_backward_params params = {
        .rows = geok_norm_rows(args->x, args->weight, args->weight_offset, args->flags,
                               VECTORS_PER_LANE, RESIDENT_THREADS),
        .partial_stride = geok_round_up(geok_tensor_width(args->x), 8),
        .x = geok_row_view(args->x),
        .rstd = geok_element_view(args->rstd),
        .grad_out = geok_row_view(args->grad_out),
        .grad_residual = geok_row_view(args->grad_residual),
        .grad_x = geok_row_view(args->grad_x),
    };
    if (params.rows.width == 0)
        return GEOK_OK;
    const strided_view *const views[] = {&params.x, &params.grad_out, &params.grad_residual,
                                         &params.grad_x, NULL};
    size_t kind = ANY_ROW;
    if (geok_norm_vectors(args->x) <= VECTORS_PER_LANE * RESIDENT_THREADS &&
        geok_norm_whole_vectors(&params.rows, views))
        kind = args->grad_residual ? HELD_ROW_FUSED : HELD_ROW;

    const int threads = geok_norm_block_size(&params.rows);
    const int teams_per_block = params.rows.teams_per_block;
    const int64_t blocks = geok_min(geok_ceil_div(params.rows.count, teams_per_block),
                                    call->scope.gpu->sm_count * (RESIDENT_THREADS / threads));
    const int64_t teams = blocks * teams_per_block;
    if (args->grad_weight) {
        const size_t bytes = (size_t)(teams * params.partial_stride) * sizeof(float);
        GEOK_TRY(geok_jit_load(&call->scope, weight_sum));
        GEOK_TRY(geok_call_workspace(call, bytes, (void **)&params.partials));
    }
    const int queue_bytes = threads * VECTORS_PER_LANE * BACKWARD_QUEUED_VECS * 16;
    const geok_launch launch = {.grid = {(uint32_t)blocks},
                                .block = {(uint32_t)threads},
                                .shared_bytes = kind == ANY_ROW ? 0 : (uint32_t)queue_bytes};
    GEOK_TRY(geok_call_launch(call, &variants[geok_float_index(args->x->dtype) * KINDS + kind],
                              &launch, &params, sizeof params));
    return args->grad_weight ? sum_shares(call, &params, teams, args->grad_weight) : GEOK_OK;
}

geok_status geok_rmsnorm_backward(const geok_rmsnorm_backward_args *args, const geok_exec *exec) {
    static const geok_op_entry entry = {"geok_rmsnorm_backward",
                                        sizeof *args,
                                        GEOK_SIZE_THROUGH(geok_rmsnorm_backward_args, flags),
                                        validate,
                                        run_on_host,
                                        run_on_gpu};
    geok_rmsnorm_backward_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}
