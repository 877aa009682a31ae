// Reductions in a fixed order, over any plain struct of 32-bit fields. `combine` must be
// commutative to the bit; every thread then ends with the same result.
#pragma once

#include "common/types.cuh"

struct add {
    template <class V> __device__ __forceinline__ V operator()(V a, V b) const {
        return a + b;
    }
};

// The value held by the lane whose number differs from this one's by the bits of `mask`.
template <class V> DEVICE V exchange(V value, int mask) {
    static_assert(sizeof(V) % 4 == 0, "values cross a warp in whole words");
    u32 words[sizeof(V) / 4];
    memcpy(words, &value, sizeof(V));
#pragma unroll
    for (u32 &word : words)
        word = __shfl_xor_sync(0xffffffffu, word, mask);
    memcpy(&value, words, sizeof(V));
    return value;
}

// Over each aligned group of `lanes` lanes, a power of two. The whole warp must call it.
template <class V, class Combine> DEVICE V warp_reduce(V value, Combine combine, int lanes = 32) {
#pragma unroll
    for (int mask = 16; mask > 0; mask /= 2)
        if (mask < lanes)
            value = combine(value, exchange(value, mask));
    return value;
}

// The bits of warp_reduce() over 32 lanes. It takes two more exchanges, but waits three times and
// not five.
template <class V, class Combine> DEVICE V warp_reduce_quickly(V value, Combine combine) {
#pragma unroll
    for (int high = 16; high > 1; high /= 4)
        value = combine(combine(value, exchange(value, high)),
                        combine(exchange(value, high / 2), exchange(value, high + high / 2)));
    return combine(value, exchange(value, 1));
}

// Over a block of whole warps laid out along x, all of which must call it. `slots` is shared memory
// with room for a value from each warp, and can be used again after the block's next barrier.
template <class V, class Combine>
DEVICE V block_reduce(V value, Combine combine, V identity, V *slots) {
    const u32 lane = threadIdx.x % 32;
    value = warp_reduce(value, combine);
    if (lane == 0)
        slots[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_reduce(lane < blockDim.x / 32 ? slots[lane] : identity, combine);
}
