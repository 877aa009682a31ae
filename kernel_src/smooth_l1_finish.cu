// One block adds up the sums that the blocks of a smooth L1 kernel left, in a fixed order.
#include "common/memory.cuh"
#include "common/reduce.cuh"
#include "params/smooth_l1_loss.h"

KERNEL void __launch_bounds__(SMOOTH_L1_MOST_THREADS, 1)
    smooth_l1_finish(PARAMS(smooth_l1_finish_params) p) {
    __shared__ float slots[32];
    wait_for_previous_kernel();
    const int tail = p.count / 4 * 4 + threadIdx.x;
    float sum = tail < p.count ? p.sums[tail] : 0.0f;
#pragma unroll 4
    for (int v = threadIdx.x; v < p.count / 4; v += blockDim.x) {
        const floats<f32> four = unpack<f32>(load_vec(p.sums + 4 * v));
        sum += (four.at[0] + four.at[1]) + (four.at[2] + four.at[3]);
    }
    sum = block_reduce(sum, add(), 0.0f, slots);
    if (threadIdx.x == 0)
        *p.loss = sum / p.divisor;
}
