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

// The sum of every `stride`-th of `parts` counts, from `part` on. Mostly there is just one.
DEVICE float add_counts(const float *counts, int parts, int part, int stride) {
    float count = part < parts ? counts[part] : 0.0f;
#pragma unroll 1
    for (part += stride; part < parts; part += stride)
        count += counts[part];
    return count;
}

DEVICE float batch_count(const grid_loss_params &g) {
    __shared__ float slots[32];
    return block_reduce(add_counts(g.counts, g.parts, threadIdx.x, GRID_THREADS), add(), 0.0f,
                        slots);
}

DEVICE float sequence_count(const grid_loss_params &g, index_type sequence) {
    return add_counts(g.counts + u64(sequence) * u32(g.parts), g.parts, 0, 1);
}

DEVICE void block_sum(const token_loss_params &p, sums &value) {
    gather_warps(p, value);
    if (threadIdx.x < 32)
        warp_sum(p, value, GRID_THREADS / 32);
}

static_assert(TOKEN_SUMS == 5, "a report moves as a vector and a word");

// Both go straight to L2. No fence is needed, since nothing but these words is passed on.
DEVICE void write_report(block_report *report, const sums &value) {
    const auto word = [&](int i) { return min(__float_as_uint(value.at[i]), NOT_YET - 1); };
    asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};\n"
                 "st.volatile.global.u32 [%0+16], %5;" ::"l"(report),
                 "r"(word(0)), "r"(word(1)), "r"(word(2)), "r"(word(3)), "r"(word(4)));
}

DEVICE void read_report(const block_report *report, u32 *words) {
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(report));
    asm volatile("ld.volatile.global.u32 %0, [%1+16];" : "=r"(words[4]) : "l"(report));
}

// Waits for the reports of four blocks, GRID_THREADS apart, and adds them to `total`.
DEVICE void add_reports(const grid_loss_params &g, u32 first, sums &total) {
    u32 words[4][TOKEN_SUMS] = {};
    for (bool missing = true; missing;) {
        missing = false;
#pragma unroll
        for (int k = 0; k < 4; k++)
            if (first + k * GRID_THREADS < gridDim.x)
                read_report(g.reports + (first + k * GRID_THREADS), words[k]);
#pragma unroll
        for (int i = 0; i < 4 * TOKEN_SUMS; i++)
            missing |= words[i / TOKEN_SUMS][i % TOKEN_SUMS] == NOT_YET;
    }
#pragma unroll
    for (int i = 0; i < 4 * TOKEN_SUMS; i++)
        total.at[i % TOKEN_SUMS] += __uint_as_float(words[i / TOKEN_SUMS][i % TOKEN_SUMS]);
}

// The grid's last block adds up the sums of all, in a fixed order. It is the only one that waits,
// so it cannot keep the others from running. True in the thread that then holds the total.
DEVICE bool grid_sum(const grid_loss_params &g, sums &value) {
    block_sum(g.loss, value);
    if (threadIdx.x == 0)
        write_report(g.reports + blockIdx.x, value);
    if (blockIdx.x + 1 != gridDim.x)
        return false;
    __syncthreads();
    value = {};
#pragma unroll 1
    for (u32 first = threadIdx.x; first < gridDim.x; first += 4 * GRID_THREADS)
        add_reports(g, first, value);
    block_sum(g.loss, value);
    return threadIdx.x == 0;
}

KERNEL void __launch_bounds__(GRID_THREADS, GRID_BLOCKS_PER_SM)
    token_loss(PARAMS(grid_loss_params) g) {
    const token_loss_params &p = g.loss;
    const index_type first = blockIdx.x * index_type(g.span);
    const index_type end = min(first + index_type(g.span), index_type(g.total_steps));
    tokens own;
    if (first + threadIdx.x < end)
        own = start_quad(g, first + threadIdx.x);

    sums total = {};
    float divisor = 0.0f, scale = 0.0f;
#pragma unroll 1
    for (index_type base = first; base < end; base += GRID_THREADS) {
        const index_type index = base + threadIdx.x;
        quad_result result;
        if (index < end)
            result = evaluate(p, own, total);
        if (base == first) { // no block is empty, so each passes here
            wait_for_previous_kernel();
            divisor = p.by_count ? fmaxf(batch_count(g), 1.0f) : load_scalar(p.divisor);
            scale = load_scalar(p.grad_scale) / divisor;
        }
        if (index < end) {
            const float share = p.by_row ? share_of(sequence_count(g, own.sequence)) : 1.0f;
            total.at[SUM_LOSS] += result.loss * share;
            store_gradient(p, own, result, scale * share, divisor != 0.0f);
        }
        if (index + GRID_THREADS < end)
            own = start_quad(g, index + GRID_THREADS);
    }
    if (grid_sum(g, total))
        store_results(p, total, divisor);
}
