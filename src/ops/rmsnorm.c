/* RMSNorm's forward: validation, the choice of kernel, and its launch. */
#include <geok/rmsnorm.h>

#include "host/rmsnorm.h"
#include "ops/common/catalogue.h"
#include "ops/norm/teams.h"
#include "programs.h"

#define MOST_LANES 1024

enum {
    ANY_ROW,
    SHORT_ROW,
    SHORT_ROW_FUSED,
    LONG_ROW,
    LONG_ROW_FUSED,
    KINDS
};

#define VARIANT(type, kind, defines)                                                            \
    {                                                                                           \
        .name = "rmsnorm." type "." kind, .program = &geok_program_rmsnorm, .entry = "rmsnorm", \
        .options = "-DT=" type " " defines                                                      \
    }
#define VARIANTS(type)                                                              \
    VARIANT(type, "any", "-DVECS=0"), VARIANT(type, "short", "-DVECS=2 -DFUSED=0"), \
        VARIANT(type, "short.residual", "-DVECS=2 -DFUSED=1"),                      \
        VARIANT(type, "long", "-DVECS=4 -DFUSED=0"),                                \
        VARIANT(type, "long.residual", "-DVECS=4 -DFUSED=1")

static geok_variant variants[] = {VARIANTS("f32"), VARIANTS("f16"), VARIANTS("bf16")};

const geok_op geok_op_rmsnorm = {"rmsnorm", {GEOK_VARIANT_TABLE(variants)}};

static geok_status validate(geok_call *call, void *raw) {
    geok_rmsnorm_args *args = raw;
    if (args->residual_out && !args->residual)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "residual_out is given, but residual is NULL");
    const char *sum_name = args->residual_out ? "residual_out" : "residual";
    if (!args->residual_out)
        args->residual_out = args->residual;

    const unsigned like_x = GEOK_ROWS | GEOK_LIKE_FIRST;
    const geok_operand operands[] = {
        {"x", args->x, GEOK_FLOATS, GEOK_ROWS, NULL},
        {"weight", args->weight, GEOK_FLOATS, GEOK_ROWS | GEOK_OPTIONAL, NULL},
        {"out", args->out, GEOK_FLOATS, like_x | GEOK_WRITTEN, args->x},
        {"residual", args->residual, GEOK_FLOATS, like_x | GEOK_OPTIONAL, NULL},
        {sum_name, args->residual_out, GEOK_FLOATS, like_x | GEOK_OPTIONAL | GEOK_WRITTEN,
         args->residual},
        {"rstd", args->rstd, GEOK_ONLY(GEOK_F32), GEOK_PER_ROW | GEOK_OPTIONAL | GEOK_WRITTEN,
         NULL},
    };
    GEOK_TRY(geok_check_operands(call, operands, GEOK_COUNT(operands)));
    GEOK_TRY(geok_check_number("eps", args->eps, GEOK_NOT_NEGATIVE));
    return geok_norm_check_weight(args->x, args->weight, args->weight_offset, args->flags);
}

static geok_status run_on_host(const void *args) {
    geok_host_rmsnorm(args);
    return GEOK_OK;
}

static geok_status launch_rows(geok_call *call, const geok_rmsnorm_args *args, size_t kind,
                               const norm_rows *rows, const void *params, size_t size) {
    /* Rows of no width may be too many for a grid, but then only rstd has anything to receive. */
    const int64_t count = rows->width > 0 || args->rstd ? rows->count : 0;
    const geok_launch launch = {
        .grid = {(uint32_t)geok_ceil_div(count, rows->teams_per_block)},
        .block = {(uint32_t)geok_norm_block_size(rows)},
        .early = true, /* it hides the launch behind the previous kernel, and costs the host less */
    };
    geok_variant *variant = &variants[geok_float_index(args->x->dtype) * KINDS + kind];
    return geok_call_launch(call, variant, &launch, params, size);
}

static geok_status run_on_gpu(geok_call *call, const void *raw) {
    const geok_rmsnorm_args *args = raw;
    const int64_t vectors = geok_norm_vectors(args->x);
    const bool fused = args->residual != NULL;
    const int per_lane = vectors <= (int64_t)2 * HELD_LANES(2, fused) ? 2 : 4;
    const rmsnorm_params any = {
        .rows = geok_norm_rows(args->x, args->weight, args->weight_offset, args->flags, per_lane,
                               MOST_LANES),
        .eps = (float)args->eps,
        .x = geok_row_view(args->x),
        .out = geok_row_view(args->out),
        .rstd = geok_element_view(args->rstd),
        .residual = geok_row_view(args->residual),
        .residual_out = geok_row_view(args->residual_out),
    };
    const strided_view *const views[] = {&any.x, &any.out, &any.residual, &any.residual_out, NULL};
    const bool evenly_spaced = (any.x.inner_count | any.out.inner_count | any.rstd.inner_count |
                                any.residual.inner_count | any.residual_out.inner_count) == 0;
    if (vectors > (int64_t)per_lane * HELD_LANES(per_lane, fused) || !evenly_spaced ||
        !geok_norm_whole_vectors(&any.rows, views))
        return launch_rows(call, args, ANY_ROW, &any.rows, &any, sizeof any);

    const rmsnorm_flat_params flat = {
        .rows = any.rows,
        .eps = any.eps,
        .x = {any.x.data, any.x.stride},
        .out = {any.out.data, any.out.stride},
        .rstd = {any.rstd.data, any.rstd.stride},
        .residual = {any.residual.data, any.residual.stride},
        .residual_out = {any.residual_out.data, any.residual_out.stride},
    };
    const size_t kind = (per_lane == 2 ? SHORT_ROW : LONG_ROW) + fused;
    return launch_rows(call, args, kind, &flat.rows, &flat, sizeof flat);
}

geok_status geok_rmsnorm(const geok_rmsnorm_args *args, const geok_exec *exec) {
    static const geok_op_entry entry = {
        "geok_rmsnorm", sizeof *args, GEOK_SIZE_THROUGH(geok_rmsnorm_args, flags),
        validate,       run_on_host,  run_on_gpu};
    geok_rmsnorm_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}
