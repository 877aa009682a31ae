// BNPO and GRPO at any size. Each block takes a run of the batch's quads, so sequences of any
// length spread evenly. token_count.cu runs just before, and this kernel starts loading meanwhile.
//
// Options: T and PACKED choose a kind of quad; without them it is any_quad.
#include "tokens/stages.cuh"

using index_type = tokens::index_type;

DEVICE tokens start_quad(const grid_loss_params &g, index_type index) {
    tokens own;
    if constexpr (sizeof(index_type) == 4)
        own.sequence = u32(__umul64hi(index + 1, g.steps_reciprocal)); // exact below 2^31
    else
        own.sequence = index_type(u64(index) / u64(g.loss.steps));
    own.step = index - own.sequence * index_type(g.loss.steps);
    own.start(g.loss);
    return own;
}

// The sum of every `stride`-th of `parts` counts from `part` on. Mostly there is just one, and then
// this does not wait for it.
DEVICE float add_counts(const float *counts, int parts, int part, int stride) {
    float count = part < parts ? counts[part] : 0.0f;
#pragma unroll 1
    for (part += stride; part < parts; part += stride)
        count += counts[part];
    return count;
}

DEVICE void block_sum(const token_loss_params &p, sums &value) {
    gather_warps(p, value);
    if (threadIdx.x < 32)
        warp_sum(p, value, GRID_THREADS / 32);
}

// The last block to finish adds up the sums of all, in a fixed order. True in the thread that then
// holds the total.
DEVICE bool grid_sum(const grid_loss_params &g, sums &value) {
    block_sum(g.loss, value);
    u32 earlier = 0;
    if (threadIdx.x == 0) {
#pragma unroll
        for (int i = 0; i < TOKEN_SUMS; i++)
            g.partials[i * gridDim.x + blockIdx.x] = value.at[i];
        // This publishes the block's sums, and makes those of the earlier blocks visible.
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                     : "=r"(earlier)
                     : "l"(g.finished)
                     : "memory");
    }
    if (!__syncthreads_or(threadIdx.x == 0 && earlier == gridDim.x - 1))
        return false;
    value = {};
#pragma unroll 1
    for (u32 base = threadIdx.x; base < gridDim.x; base += 4 * GRID_THREADS)
#pragma unroll
        for (int k = 0; k < 4; k++)
#pragma unroll
            for (int i = 0; i < TOKEN_SUMS; i++) {
                const u32 block = base + k * GRID_THREADS;
                value.at[i] += block < gridDim.x ? g.partials[i * gridDim.x + block] : 0.0f;
            }
    block_sum(g.loss, value);
    return threadIdx.x == 0;
}

KERNEL void __launch_bounds__(GRID_THREADS, GRID_BLOCKS_PER_SM)
    token_loss(PARAMS(grid_loss_params) g) {
    __shared__ float slots[32];
    const token_loss_params &p = g.loss;
    const index_type first = blockIdx.x * index_type(g.span);
    const index_type end = min(first + index_type(g.span), index_type(g.total_steps));
    tokens next;
    if (first + threadIdx.x < end)
        next = start_quad(g, first + threadIdx.x);

    sums total = {};
    float divisor = 0.0f, scale = 0.0f;
#pragma unroll 1
    for (index_type base = first; base < end; base += GRID_THREADS) {
        const index_type index = base + threadIdx.x;
        const tokens own = next;
        quad_result result;
        if (index < end)
            result = evaluate(p, own, total);

        // Only now are counts needed. They are asked for ahead of the next quad, not to queue
        // behind it, and used after it is on its way.
        if (base == first)
            wait_for_previous_kernel();
        float count = 0.0f;
        if (p.by_row && index < end)
            count = add_counts(g.counts + u64(own.sequence) * u32(g.parts), g.parts, 0, 1);
        else if (p.by_count && base == first)
            count = add_counts(g.counts, g.parts, threadIdx.x, GRID_THREADS);
        if (index + GRID_THREADS < end)
            next = start_quad(g, index + GRID_THREADS);
        if (base == first) {
            divisor = p.by_count ? fmaxf(block_reduce(count, add(), 0.0f, slots), 1.0f)
                                 : load_scalar(p.divisor);
            scale = load_scalar(p.grad_scale) / divisor;
        }

        if (index < end) {
            const float share = p.by_row ? share_of(count) : 1.0f;
            total.at[SUM_LOSS] += result.loss * share;
            store_gradient(p, own, result, scale * share, divisor != 0.0f);
        }
    }
    if (grid_sum(g, total))
        store_results(p, total, divisor);
}
