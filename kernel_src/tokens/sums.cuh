// The sums of a BNPO or GRPO loss, and two ways to add up those of all the blocks in a fixed order.
#pragma once

#include "common/cluster.cuh"
#include "common/reduce.cuh"
#include "params/token_loss.h"

// Those from SUM_KL on are for the metrics, and are added up only if they are wanted.
enum {
    SUM_LOSS,
    SUM_COUNT,
    SUM_KL,
    SUM_LOW,
    SUM_HIGH
};

struct sums {
    float at[TOKEN_SUMS];
};

DEVICE void warp_sum(sums &value, bool metrics) {
#pragma unroll
    for (int i = SUM_LOSS; i < SUM_KL; i++)
        value.at[i] = warp_reduce(value.at[i], add());
    if (metrics)
#pragma unroll
        for (int i = SUM_KL; i < TOKEN_SUMS; i++)
            value.at[i] = warp_reduce(value.at[i], add());
}

// The first warp gets the sums. Two calls need a barrier between them.
DEVICE void block_sum(sums &value, bool metrics) {
    __shared__ sums of_warp[32];
    warp_sum(value, metrics);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x < 32) {
        value = threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : sums{};
        warp_sum(value, metrics);
    }
}

// Comes first in a kernel that calls cluster_sum(), which must know that block 0 has started.
DEVICE void announce_start() {
#if __CUDA_ARCH__ >= 900
    if (gridDim.x > 1)
        cluster_arrive_relaxed();
#endif
}

// For a grid of one block or one cluster. True in the one thread that holds the total.
DEVICE bool cluster_sum(sums &value, bool metrics) {
    block_sum(value, metrics);
#if __CUDA_ARCH__ >= 900
    if (gridDim.x > 1) {
        __shared__ sums of_block[16];
        cluster_wait();
        if (threadIdx.x == 0)
            *in_block(&of_block[blockIdx.x], 0) = value;
        cluster_sync();
        if (blockIdx.x == 0 && threadIdx.x < 32) {
            value = threadIdx.x < gridDim.x ? of_block[threadIdx.x] : sums{};
            warp_sum(value, metrics);
        }
    }
#endif
    return blockIdx.x == 0 && threadIdx.x == 0;
}

// For any grid: the last block to finish adds up `partials`. *finished must start at 0.
DEVICE bool grid_sum(sums &value, bool metrics, float *partials, u32 *finished) {
    block_sum(value, metrics);
    u32 earlier = 0;
    if (threadIdx.x == 0) {
#pragma unroll
        for (int i = 0; i < TOKEN_SUMS; i++)
            partials[i * gridDim.x + blockIdx.x] = value.at[i];
        // This publishes the block's sums, and makes those of the earlier blocks visible.
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                     : "=r"(earlier)
                     : "l"(finished)
                     : "memory");
    }
    if (!__syncthreads_or(threadIdx.x == 0 && earlier == gridDim.x - 1))
        return false;
    value = {};
#pragma unroll 1
    for (u32 base = threadIdx.x; base < gridDim.x; base += 4 * blockDim.x)
#pragma unroll
        for (int k = 0; k < 4; k++)
#pragma unroll
            for (int i = 0; i < TOKEN_SUMS; i++) {
                const u32 block = base + k * blockDim.x;
                value.at[i] += block < gridDim.x ? partials[i * gridDim.x + block] : 0.0f;
            }
    block_sum(value, metrics);
    return threadIdx.x == 0;
}
