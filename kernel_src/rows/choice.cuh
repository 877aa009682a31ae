// Which rows count, and how many of them.
#pragma once

#include "common/view.cuh"
#include "params/rows.h"

// The row's token id, or ROW_IGNORED_TOKEN if the row is not counted. Without ids it is 0.
DEVICE i64 token_of(const row_choice &choice, i64 row) {
    const strided_view &ids = choice.token_ids;
    const i64 id = ids.data ? load_index(ids.data, ids.dtype, offset_of(ids, row)) : 0;
    return is_counted(choice.mask, row) ? id : ROW_IGNORED_TOKEN;
}

// Whole warps call it, once count_rows has ended.
DEVICE float divisor_of(const row_divisor &divisor, i64 group) {
    const float factor = load_scalar(divisor.factor);
    if (!divisor.counts)
        return factor;
    const int lane = threadIdx.x % 32;
    const u32 part = lane < divisor.parts ? divisor.counts[group * divisor.parts + lane] : 0;
    return factor * max(__reduce_add_sync(0xffffffffu, part), 1u);
}
