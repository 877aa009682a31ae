// Counts the rows that a loss is averaged over. The loss's own kernel starts beside it, and waits
// for it only when it needs the count.
#include "common/memory.cuh"
#include "common/reduce.cuh"
#include "rows/choice.cuh"

// The grid's y runs over the parts of a group.
KERNEL void __launch_bounds__(1024) count_rows(PARAMS(count_rows_params) p) {
    __shared__ u32 slots[32];
    let_next_kernel_start();
    for (i64 group = blockIdx.x; group < p.groups; group += gridDim.x) {
        u32 count = 0;
#pragma unroll 1
        for (i64 i = blockIdx.y * blockDim.x + threadIdx.x; i < p.group_rows;
             i += gridDim.y * blockDim.x) {
            const i64 row = group * p.group_rows + i;
            const bool counted = token_of(p.choice, row) != ROW_IGNORED_TOKEN;
            if (p.counted)
                p.counted[row] = counted;
            count += counted;
        }
        count = block_reduce(count, add(), 0u, slots);
        if (threadIdx.x == 0)
            p.counts[group * p.parts + blockIdx.y] = count;
        __syncthreads();
    }
}
