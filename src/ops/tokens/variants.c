#include "ops/tokens/variants.h"

#include "ops/tokens/options.h"
#include "programs.h"

/* After the count kernel come pairs of loss kernels: the grid's and the small one. */
enum {
    COUNT_VARIANT,
    ANY_VARIANTS,
    QUAD_VARIANTS = ANY_VARIANTS + 2
};

#define VARIANT(kind, file, defines)                                                 \
    {                                                                                \
        .name = "token_loss." kind, .program = &geok_program_##file, .entry = #file, \
        .options = (defines)                                                         \
    }
#define PAIR(kind, defines) \
    VARIANT(kind, token_loss, defines), VARIANT(kind ".small", token_loss_small, defines)
#define QUADS(type, layout, packed) PAIR(type "." layout, "-DT=" type " -DPACKED=" #packed)
#define PAIRS(type) QUADS(type, "spread", 0), QUADS(type, "packed", 1)

geok_variant geok_token_loss_variants[] = {
    VARIANT("count", token_count, ""), PAIR("any", ""), PAIRS("f32"), PAIRS("f16"), PAIRS("bf16"),
};

/* From the most general to the fastest; kernel_src/tokens/quad.cuh tells what each needs. */
typedef enum token_layout {
    ANY,
    SPREAD,
    PACKED
} token_layout;

/* `dtype` is the one that the tensor must have, or 0 for a mask. A `factor` may instead have one
 * value for each sequence. */
static token_layout best_for(const geok_tensor *tensor, int32_t dtype, bool factor) {
    const matrix_view view = geok_matrix_view(tensor);
    if (!tensor)
        return PACKED;
    const uint64_t size = geok_dtype_size(view.dtype);
    if (((uint64_t)view.row_stride | (uint64_t)view.column_stride) * size > INT32_MAX)
        return ANY;
    if (factor && view.column_stride == 0)
        return PACKED;
    if (dtype && view.dtype != dtype)
        return ANY;
    const uint64_t starts = (uintptr_t)view.data | (uint64_t)view.row_stride * size;
    return view.column_stride == 1 && (starts & (4 * size - 1) & 15) == 0 ? PACKED : SPREAD;
}

static token_layout choose_layout(const geok_token_loss_args *args) {
    const int64_t *shape = args->logprobs->shape;
    const int32_t dtype = args->logprobs->dtype;
    if (geok_quad_count(shape) > INT32_MAX || shape[1] > INT32_MAX)
        return ANY;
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

geok_variant *geok_token_loss_variant(const geok_token_loss_args *args, bool small) {
    const token_layout layout = choose_layout(args);
    const size_t pair = layout == ANY
                            ? ANY_VARIANTS
                            : QUAD_VARIANTS + 4 * geok_float_index(args->logprobs->dtype) +
                                  (layout == PACKED ? 2 : 0);
    return &geok_token_loss_variants[pair + small];
}

geok_variant *geok_token_count_variant(void) {
    return &geok_token_loss_variants[COUNT_VARIANT];
}
