// How a row of any width and alignment is divided among blocks.
//
//     | head | vectors, of which the row's source gives each block its share | tail |
//
// The head and the tail are the row's edges: one element for each of block 0's first threads. The
// vectors between them are aligned in the output. Without an output they start at a fixed column,
// so that the order of a sum does not depend on the row's address. An input that is shifted against
// them is read as aligned pairs, which the edges keep inside the row.
#pragma once

#include "common/types.cuh"
#include "params/rows.h"

constexpr int NO_COLUMN = -1;

// Tells the compiler what it forgets of a pointer that has passed through shared memory.
template <class V> DEVICE V *in_global(V *address) {
    __builtin_assume(__isGlobal(address));
    return address;
}

template <class T, int INPUTS> struct row_slice {
    const T *inputs[INPUTS]; // these and the output point at column `first`
    T *output;               // may be null
    int first;
    int count; // of the vectors from there that hold all of this block's
    int body;  // elements in all the blocks' vectors

    // Bytes by which an input's vectors are past a multiple of 16.
    __device__ __forceinline__ u32 shift(int input) const {
        return u32(u64(inputs[input])) % 16;
    }

    __device__ __forceinline__ bool is_shifted() const {
        return (shift(0) | shift(INPUTS - 1)) != 0;
    }

    // The aligned vector that holds an input's first element.
    __device__ __forceinline__ const vec16 *vectors(int input) const {
        return reinterpret_cast<const vec16 *>(inputs[input] - shift(input) / sizeof(T));
    }

    // This thread's column among the edges, or NO_COLUMN.
    __device__ __forceinline__ int edge(int width) const {
        const int column = threadIdx.x + (int(threadIdx.x) < first ? 0 : body);
        return blockIdx.x == 0 && column < width ? column : NO_COLUMN;
    }
};

// For a block whose share lies within `most` vectors, after the first `before`.
template <class T, int INPUTS>
DEVICE row_slice<T, INPUTS> slice_of(const row_grid &grid, const T *const (&inputs)[INPUTS],
                                     T *output, int before, int most) {
    constexpr int N = per_vec<T>;
    // Vectors start on a cache line, or on a sector where there are too few threads for such edges.
    const u32 boundary = blockDim.x >= 128 ? 128 : 32;
    int head = int((output ? -u32(u64(output)) & (boundary - 1) : boundary) / sizeof(T));
    const bool margins = !output || (u64(inputs[0] + head) | u64(inputs[INPUTS - 1] + head)) % 16;
    head += margins && head < N ? N : 0;
    const int vectors = max((grid.width - head) / N - margins, 0);

    row_slice<T, INPUTS> slice;
    slice.first = head + before * N;
    slice.count = max(min(vectors - before, most), 0);
    slice.body = vectors * N;
#pragma unroll
    for (int i = 0; i < INPUTS; i++)
        slice.inputs[i] = inputs[i] + slice.first;
    slice.output = output ? output + slice.first : nullptr;
    return slice;
}
