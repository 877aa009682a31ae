// What a large BNPO or GRPO loss needs first: the mask's counts, and blank reports for its blocks.
#include "tokens/mask.cuh"

KERNEL void __launch_bounds__(COUNT_THREADS, 2) token_count(PARAMS(token_count_params) p) {
    // In this order, the loss kernel may read its inputs as soon as it starts.
    wait_for_previous_kernel();
    let_next_kernel_start();
    const u32 block = blockIdx.y * gridDim.x + blockIdx.x;
#pragma unroll 1
    for (u32 i = block * COUNT_THREADS + threadIdx.x; i < 2 * p.report_count;
         i += gridDim.x * gridDim.y * COUNT_THREADS)
        store_vec(reinterpret_cast<vec16 *>(p.reports) + i, {{NOT_YET, NOT_YET, NOT_YET, NOT_YET}});
    if (p.pieces.rows == 0)
        return;
    const i64 first = blockIdx.y * p.group;
    count_rows(p.pieces, first, min(first + p.group, p.pieces.rows), blockIdx.x,
               p.counts + (p.pieces.by_row ? first * gridDim.x + blockIdx.x : block));
}
