// Work that is done once for a row. It costs about as many instructions as a thread's share of the
// row does, so one warp of each block does it and tells the others.
#pragma once

#include "common/types.cuh"

// Runs `body(index)` for each of this block's rows, with a barrier between one and the next.
template <class Body> DEVICE void for_each_row(i64 rows, Body body) {
#pragma unroll 1
    for (i64 index = blockIdx.y;;) {
        body(index);
        index += gridDim.y;
        if (index >= rows)
            return;
        __syncthreads();
    }
}

// The warp changes from row to row, which spreads the leaders over a multiprocessor's schedulers.
DEVICE bool in_leading_warp() {
    return ((threadIdx.x ^ blockIdx.y * 32) & (blockDim.x - 32)) == 0;
}

// One thread of each block, and one for the whole row.
DEVICE bool leads_block() {
    return in_leading_warp() && threadIdx.x % 32 == 0;
}

DEVICE bool leads_row() {
    return blockIdx.x == 0 && leads_block();
}

// The leading warp runs `step`, and all threads get its result through `slot`, in shared memory.
template <class V, class Step> DEVICE V from_leader(V &slot, Step step) {
    if (in_leading_warp()) {
        const V result = step();
        if (threadIdx.x % 32 == 0)
            slot = result;
    }
    __syncthreads();
    return slot;
}
