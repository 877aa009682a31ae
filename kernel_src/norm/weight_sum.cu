// Adds up the teams' shares of the weight's gradient, in a fixed order. A block is
// WEIGHT_SUM_COLUMNS columns by as many rows of threads as it has.
#include "common/memory.cuh"
#include "common/view.cuh"
#include "params/rmsnorm.h"

KERNEL void __launch_bounds__(1024) weight_sum(PARAMS(weight_sum_params) p) {
    __shared__ float sums[1024];
    const i64 column = i64(blockIdx.x) * WEIGHT_SUM_COLUMNS + threadIdx.x % WEIGHT_SUM_COLUMNS;
    wait_for_previous_kernel();

    float sum = 0;
    if (column < p.width) {
#pragma unroll 8
        for (i64 row = threadIdx.x / WEIGHT_SUM_COLUMNS; row < p.partial_count;
             row += blockDim.x / WEIGHT_SUM_COLUMNS)
            sum += p.partials[row * p.partial_stride + column];
    }
    sums[threadIdx.x] = sum;
    for (u32 half = blockDim.x / 2; half >= WEIGHT_SUM_COLUMNS; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] = sum += sums[threadIdx.x + half];
    }
    if (threadIdx.x < WEIGHT_SUM_COLUMNS && column < p.width)
        store_float(p.grad_weight, p.dtype, column, sum);
}
