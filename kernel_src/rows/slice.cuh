// How a row of any width and alignment is divided among blocks.
//
//     | head | block 0's vectors | block 1's vectors | ... | tail |
//
// The head and the tail are the row's edges: under 32 elements in all, one for each of block 0's
// first threads. The vectors between them are aligned in the output. Without an output they start
// at a fixed column, so that the order of a sum does not depend on the row's address. An input that
// is shifted against them is read as aligned pairs, which the edges keep inside the row.
#pragma once

#include "common/types.cuh"
#include "params/rows.h"

constexpr int NO_COLUMN = -1;

// This block's row. The grid may hold a few more than there are.
DEVICE i64 row_of_block() {
    return i64(blockIdx.z) * gridDim.y + blockIdx.y;
}

// One thread for each row.
DEVICE bool leads_row() {
    return blockIdx.x == 0 && threadIdx.x == 0;
}

template <int INPUTS> struct row_slice {
    int first;         // the column at which this block's vectors start
    int count;         // of those vectors
    int edge;          // this thread's column among the edges, or NO_COLUMN
    u32 shift[INPUTS]; // bytes by which each input's vectors are past a multiple of 16
    bool shifted;      // for any input
};

template <class T, int INPUTS>
DEVICE row_slice<INPUTS> slice_of(const row_grid &grid, const T *const (&inputs)[INPUTS],
                                  const T *output) {
    constexpr u32 SECTOR = 32; // bytes; memory is written in whole ones where it can be
    constexpr int N = per_vec<T>;
    int head = int((output ? -u32(u64(output)) % SECTOR : SECTOR) / sizeof(T));

    row_slice<INPUTS> slice;
    slice.shifted = false;
#pragma unroll
    for (int i = 0; i < INPUTS; i++) {
        slice.shift[i] = u32(u64(inputs[i] + head)) % 16;
        slice.shifted |= slice.shift[i] != 0;
    }
    const bool margins = slice.shifted || !output;
    head += margins && head < N ? N : 0;
    const int vectors = max((grid.width - head) / N - margins, 0);

    const int before = blockIdx.x * grid.slice;
    slice.first = head + before * N;
    slice.count = max(min(vectors - before, grid.slice), 0);
    const int edge = threadIdx.x + (int(threadIdx.x) < head ? 0 : vectors * N);
    slice.edge = blockIdx.x == 0 && edge < grid.width ? edge : NO_COLUMN;
    return slice;
}
