// What a large BNPO or GRPO loss needs before its gradient: the mask's counts, and a counter at 0.
#include "tokens/mask.cuh"

KERNEL void __launch_bounds__(COUNT_THREADS, 2) token_count(PARAMS(token_count_params) p) {
    // In this order, the loss kernel may read its inputs as soon as it starts.
    wait_for_previous_kernel();
    let_next_kernel_start();
    const u32 block = blockIdx.y * gridDim.x + blockIdx.x;
    if (block == 0 && threadIdx.x == 0)
        *p.finished = 0;
    if (p.pieces.rows == 0)
        return;
    const i64 first = blockIdx.y * p.group;
    count_rows(p.pieces, first, min(first + p.group, p.pieces.rows), blockIdx.x,
               p.counts + (p.pieces.by_row ? first * gridDim.x + blockIdx.x : block));
}
