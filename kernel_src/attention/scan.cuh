// Prefix sums and maxima of ints that are not negative, over a warp or over a longer sequence.
#pragma once

#include "common/reduce.cuh"

constexpr u32 ALL_LANES = 0xffffffffu;

struct larger {
    template <class V> __device__ __forceinline__ V operator()(V a, V b) const {
        return a > b ? a : b;
    }
};

// The values ahead of this thread's combined, and the same with its own.
struct prefix {
    int before, through;
};

DEVICE int lane_id() {
    return threadIdx.x % 32;
}

struct warp_scan {
    template <class Combine>
    __device__ __forceinline__ prefix operator()(int value, Combine combine) const {
#pragma unroll
        for (int step = 1; step < 32; step *= 2) {
            const int below = __shfl_up_sync(ALL_LANES, value, step);
            value = combine(value, lane_id() >= step ? below : 0);
        }
        const int before = __shfl_up_sync(ALL_LANES, value, 1);
        return {lane_id() > 0 ? before : 0, value};
    }
};

// Each call takes the next blockDim.x values of one sequence. `slots` is shared memory with an int
// for each warp, and can be used again after the block's next barrier.
struct block_scan {
    int *slots;
    int carry;

    template <class Combine>
    __device__ __forceinline__ prefix operator()(int value, Combine combine) {
        const prefix own = warp_scan{}(value, combine);
        if (lane_id() == 31)
            slots[threadIdx.x / 32] = own.through;
        __syncthreads();
        const prefix warps =
            warp_scan{}(lane_id() < blockDim.x / 32 ? slots[lane_id()] : 0, combine);
        const int before = combine(carry, __shfl_sync(ALL_LANES, warps.before, threadIdx.x / 32));
        carry = combine(carry, __shfl_sync(ALL_LANES, warps.through, 31));
        return {combine(before, own.before), combine(before, own.through)};
    }
};
