// BNPO and GRPO. Each block takes a run of the batch's quads, so sequences of any length spread
// evenly. A gradient needs its token count first. With ALONE the grid is one block or one cluster,
// and each block counts for itself; else token_count.cu runs just before.
//
// Options: ALONE is 0 or 1. T and PACKED choose a kind of quad; without them, tokens go one by one.
#include "tokens/mask.cuh"
#include "tokens/quad.cuh"
#include "tokens/sums.cuh"

#ifdef T
using tokens = quad<T, PACKED>;
#else
using tokens = lone_token;
#endif
using index_type = tokens::index_type;

#if ALONE
__shared__ float own_counts[ALONE_ROWS];

// Counts the whole mask, and returns that count; or for GRPO, the sequences of steps [first, end).
DEVICE float count_tokens(const token_loss_params &p, u32 first, u32 end) {
    const mask_pieces &m = p.pieces;
    if (m.rows == 0)
        return 0.0f;
    const u32 first_row = m.by_row ? sequence_of(p, first) : 0;
    const u32 end_row = m.by_row ? sequence_of(p, end - 1) + 1 : u32(m.rows);
    count_rows(m, first_row, end_row, 0, own_counts + first_row);
    __syncthreads();
    return m.by_row ? 0.0f : own_counts[0];
}

DEVICE float count_of(const token_loss_params &, i64 sequence) {
    return own_counts[sequence];
}
#else
// Waits for the count kernel, and adds up its counts unless they are GRPO's.
DEVICE float count_tokens(const token_loss_params &p, index_type, index_type) {
    __shared__ float slots[32];
    wait_for_previous_kernel();
    if (p.pieces.rows == 0 || p.pieces.by_row)
        return 0.0f;
    float count = 0.0f;
#pragma unroll 1
    for (int block = threadIdx.x; block < p.count_blocks; block += blockDim.x)
        count += p.counts[block];
    return block_reduce(count, add(), 0.0f, slots);
}

DEVICE float count_of(const token_loss_params &p, i64 sequence) {
    const float *counts = p.counts + sequence * p.pieces.parts;
    float count = counts[0];
#pragma unroll 1
    for (int part = 1; part < p.pieces.parts; part++)
        count += counts[part];
    return count;
}
#endif

constexpr int N = tokens::size;

// 1 / x within 1 ulp, and exactly for a power of two.
DEVICE float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// In these stages, each option is tested once for all N tokens.
DEVICE void policy_stage(const token_loss_params &p, const token *values, const u32 *counted,
                         token_terms *terms, sums &total) {
    float log_ratios[N];
#pragma unroll
    for (int k = 0; k < N; k++)
        log_ratios[k] = log_ratio_of(values[k], true);
    if (!is_present(p.inputs.old))
#pragma unroll
        for (int k = 0; k < N; k++)
            log_ratios[k] = log_ratio_of(values[k], false);
#pragma unroll
    for (int k = 0; k < N; k++)
        terms[k] = policy_terms(p.inputs, values[k], log_ratios[k]);
    if (!p.metrics)
        return;
#pragma unroll
    for (int k = 0; k < N; k++) {
        total.at[SUM_LOW] += (counted[k] != 0) & (terms[k].excess < 0.0f);
        total.at[SUM_HIGH] +=
            (counted[k] != 0) & (terms[k].excess > 0.0f) & (values[k].advantage > 0.0f);
    }
}

DEVICE void kl_stage(const token_loss_params &p, const token *values, const u32 *counted,
                     token_terms *terms, sums &total) {
    if (!is_present(p.inputs.ref))
        return;
#pragma unroll
    for (int k = 0; k < N; k++) {
        add_kl_term(p.inputs, values[k], terms[k]);
        if (counted[k])
            total.at[SUM_KL] += terms[k].kl;
    }
}

// Adds the counted tokens to `total`, and stores their gradient: 0 unless it `flows`.
DEVICE void add_tokens(const token_loss_params &p, const tokens &own, float scale, bool flows,
                       sums &total) {
    u32 counted[N];
    own.read_mask(p, counted);
    const float share =
        p.pieces.by_row ? fast_reciprocal(fmaxf(count_of(p, own.sequence), 1.0f)) : 1.0f;
    token values[N];
    token_terms terms[N];
    own.read_tokens(p, values);
    policy_stage(p, values, counted, terms, total);
    kl_stage(p, values, counted, terms, total);

    float gradient[N];
    float loss = 0.0f;
#pragma unroll
    for (int k = 0; k < N; k++) {
        gradient[k] = (counted[k] != 0) & flows ? terms[k].slope * (scale * share) : 0.0f;
        if (counted[k]) {
            loss += terms[k].loss;
            total.at[SUM_COUNT] += 1.0f;
        }
    }
    total.at[SUM_LOSS] += loss * share;
    if (is_present(p.grad))
        own.store_gradient(p, gradient);
}

DEVICE void store_results(const token_loss_params &p, const sums &total, float given_divisor) {
    const float count = fmaxf(total.at[SUM_COUNT], 1.0f);
    const float divisor = p.by_count ? count : given_divisor;
    *p.loss = divisor == 0.0f ? 0.0f : total.at[SUM_LOSS] / divisor;
    if (!p.metrics)
        return;
    const float metrics[] = {total.at[SUM_KL], total.at[SUM_LOW], total.at[SUM_HIGH],
                             total.at[SUM_LOW] + total.at[SUM_HIGH]};
#pragma unroll
    for (int i = 0; i < 4; i++)
        p.metrics[i * p.metrics_stride] = metrics[i] / count;
}

KERNEL void __launch_bounds__(ALONE ? ALONE_THREADS : GRID_THREADS, ALONE ? 1 : GRID_BLOCKS_PER_SM)
    token_loss(PARAMS(token_loss_params) p) {
    if (ALONE) {
        announce_start();
        wait_for_previous_kernel();
    }
    const index_type first = blockIdx.x * index_type(p.span);
    const index_type end = min(first + index_type(p.span), index_type(p.total_steps));
    index_type index = first + threadIdx.x;
    tokens own;
    if (index < end)
        own.start(p, index); // its loads travel while the mask is counted
    const float count = count_tokens(p, first, end);
    const float divisor = p.by_count ? fmaxf(count, 1.0f) : load_scalar(p.divisor);
    const float scale = load_scalar(p.grad_scale) / divisor;

    sums total = {};
    while (index < end) {
        add_tokens(p, own, scale, divisor != 0.0f, total);
        index += blockDim.x;
        if (index < end)
            own.start(p, index);
    }
    if (ALONE ? cluster_sum(total, p.metrics) : grid_sum(total, p.metrics, p.partials, p.finished))
        store_results(p, total, divisor);
}
