// Work that is done once for a row. It costs about as many instructions as a thread's share of the
// row does, so one warp of each block does it and tells the others.
#pragma once

#include "common/types.cuh"

// This block's row. The grid may hold a few more than there are.
DEVICE i64 row_of_block() {
    return i64(blockIdx.z) * gridDim.y + blockIdx.y;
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
