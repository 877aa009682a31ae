#include "ops/norm/teams.h"

#include <geok/rmsnorm.h>

#define SHARED_BLOCK_THREADS 128 /* in a block of several teams */

geok_status geok_norm_check_columns(const char *name, const geok_tensor *tensor, int32_t dtype,
                                    const geok_tensor *x) {
    GEOK_TRY(geok_check_dtype(name, tensor, GEOK_ONLY(dtype) | GEOK_ONLY(GEOK_F32)));
    return geok_check_shape(name, tensor, 1, &x->shape[x->rank - 1],
                            "one value for each column of x");
}

geok_status geok_norm_check_weight(const geok_tensor *x, const geok_tensor *weight, double offset,
                                   uint64_t flags) {
    GEOK_TRY(geok_norm_check_columns("weight", weight, x->dtype, x));
    GEOK_TRY(geok_check_number("weight_offset", offset, GEOK_FINITE));
    if (!weight && offset != 0)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "weight_offset is %g, but there is no weight to add it to", offset);
    return geok_check_flags(flags, GEOK_RMSNORM_ROUND_BEFORE_WEIGHT);
}

int64_t geok_norm_vectors(const geok_tensor *x) {
    return geok_ceil_div(geok_tensor_width(x) * (int64_t)geok_dtype_size(x->dtype), 16);
}

norm_rows geok_norm_rows(const geok_tensor *x, const geok_tensor *weight, double offset,
                         uint64_t flags, int vectors_per_lane, int most_lanes) {
    const int64_t wanted = geok_ceil_div(geok_norm_vectors(x), vectors_per_lane);
    norm_rows rows = {
        .count = geok_tensor_rows(x),
        .width = geok_tensor_width(x),
        .weight = weight ? weight->data : NULL,
        .weight_dtype = weight ? (unsigned char)weight->dtype : 0,
        .weight_offset = weight ? (float)offset : 1,
        .inverse_width = 1 / (float)geok_tensor_width(x),
        .lanes = (int)geok_min(geok_round_up(wanted, 32), most_lanes),
        .teams_per_block = 1,
        .log2_lanes = 10,
        .round_before_weight = (flags & GEOK_RMSNORM_ROUND_BEFORE_WEIGHT) != 0,
    };
    if (wanted <= 32) {
        for (rows.log2_lanes = 0; 1 << rows.log2_lanes < wanted;)
            rows.log2_lanes++;
        rows.lanes = 1 << rows.log2_lanes;
        rows.teams_per_block = (unsigned char)(SHARED_BLOCK_THREADS / rows.lanes);
    }
    return rows;
}

bool geok_norm_whole_vectors(const norm_rows *rows, const strided_view *const *views) {
    const size_t row_bytes = (size_t)rows->width * geok_dtype_size(views[0]->dtype);
    bool whole = (row_bytes | (uintptr_t)rows->weight) % 16 == 0;
    for (; whole && *views; views++)
        whole = geok_view_aligned(*views, 16);
    return whole;
}
