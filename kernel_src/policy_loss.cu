// Each token's log-probability from logits of dtype T, and the gradient of its policy loss. SOURCE
// is where the row is kept. The loss itself is left to BNPO's and GRPO's kernels.
#include "params/policy_loss.h"
#include "rows/softmax.cuh"
#include "tokens/terms.cuh"

using logit_row = long_row<T, 1, SOURCE>;

DEVICE void store_score(const policy_loss_params &p, i64 index, float logprob, float entropy) {
    if (!leads_row())
        return;
    store_result(p.logprobs, index, logprob);
    store_result(p.entropy, index, entropy);
}

DEVICE u32 sequence_of(const policy_loss_params &p, i64 index) {
    return u32(index) / p.tokens;
}

// Whole warps call it. It is 0 if no gradient is wanted.
DEVICE float divisor_for(const policy_loss_params &p, i64 index) {
    return p.grad.data ? divisor_of(p.divisor, p.per_sequence ? sequence_of(p, index) : 0) : 0.0f;
}

// What the leading warp loads while the row arrives.
struct loss_inputs {
    token t;
    float divisor, grad_scale;
};

DEVICE loss_inputs load_inputs(const policy_loss_params &p, i64 index) {
    if (!p.grad.data)
        return {};
    const u32 sequence = sequence_of(p, index);
    return {load_token(p.inputs, sequence, u32(index) - sequence * p.tokens), divisor_for(p, index),
            load_scalar(p.grad_scale)};
}

struct policy_gradient {
    score_gradient others;
    float at_token;
    bool all_zero;
};

DEVICE policy_gradient gradient_for(const policy_loss_params &p, const token_score &score,
                                    loss_inputs in) {
    if (in.divisor == 0.0f)
        return {{}, 0.0f, true};
    in.t.logprob = score.logprob;
    const float by_logprob = terms_of(p.inputs, in.t).slope * (in.grad_scale / in.divisor);
    return {gradient_of(p.in.grid, score.stats, by_logprob, 0.0f),
            token_gradient(p.in.grid, score, by_logprob, 0.0f), false};
}

// Only count_rows can be running beside this kernel, which uses nothing of it but the counts.
KERNEL void __launch_bounds__(logit_row::THREADS) policy_loss(PARAMS(policy_loss_params) p) {
    __shared__ scored_slice<T> opened_slot;
    __shared__ row_merger<softmax_terms, logit_row::THREADS> merger;
    __shared__ loss_inputs inputs; // in registers, they would crowd the loops
    __shared__ policy_gradient gradient_slot;
    let_next_kernel_start();
    const i64 index = row_of_block();
    if (index >= p.in.grid.rows)
        return;
    const row_grid &grid = p.in.grid;
    const scored_slice<T> opened = from_leader(opened_slot, [&] {
        T *grad = p.grad.data ? address_of<T>(p.grad, index) : nullptr;
        return open_scored<T, logit_row>(p.in, index, grad);
    });
    logit_row row(grid, opened.slice);
    if (!opened.is_read) {
        wait_for_previous_kernel();
        store_score(p, index, opened.fill, opened.fill);
        return row.fill(opened.fill == 0.0f || divisor_for(p, index) == 0.0f ? 0.0f : opened.fill);
    }
    merger.open();
    row.start();
    wait_for_previous_kernel();
    if (in_leading_warp()) {
        const loss_inputs loaded = load_inputs(p, index);
        if (leads_block())
            inputs = loaded;
    }
    reduce_scored(grid, row, merger, opened.column);
    const policy_gradient gradient = from_leader(gradient_slot, [&] {
        const token_score score = total_score(grid, merger);
        store_score(p, index, score.logprob, score.stats.entropy);
        return gradient_for(p, score, inputs);
    });
    if (gradient.all_zero)
        return row.fill(0.0f);
    row.write([&](const float(&logit)[1]) {
        const score_gradient &g = gradient.others;
        return fast_exp2((logit[0] - g.top) * grid.exponent_scale) * g.base;
    });
    if (row.owns(opened.column))
        row.store(opened.column, gradient.at_token);
}
