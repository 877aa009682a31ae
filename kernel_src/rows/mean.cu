// The mean of the rows' losses, in one block. It is 0 if the divisor is.
#include "common/memory.cuh"
#include "common/reduce.cuh"
#include "rows/choice.cuh"

KERNEL void __launch_bounds__(1024) mean_rows(PARAMS(mean_rows_params) p) {
    __shared__ double slots[32];
    wait_for_previous_kernel();
    double sum = 0.0; // a thread may add millions of rows
#pragma unroll 8
    for (i64 row = threadIdx.x; row < p.rows; row += blockDim.x)
        sum += p.values[row];
    const float divisor = divisor_of(p.divisor, 0);
    sum = block_reduce(sum, add(), 0.0, slots);
    if (threadIdx.x == 0)
        *p.mean = divisor == 0.0f ? 0.0f : float(sum / divisor);
}
