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

// Whole warps call it. It is 0 if no gradient is wanted.
DEVICE float divisor_for(const policy_loss_params &p, u32 sequence) {
    // Only count_rows can be running still. Nothing else that it writes is used here.
    wait_for_previous_kernel();
    return p.grad.data ? divisor_of(p.divisor, p.per_sequence ? sequence : 0) : 0.0f;
}

KERNEL void __launch_bounds__(logit_row::THREADS) policy_loss(PARAMS(policy_loss_params) p) {
    __shared__ row_merger<softmax_terms, logit_row::THREADS> merger;
    let_next_kernel_start();
    const row_grid &grid = p.in.grid;
    const i64 index = row_of_block();
    if (index >= grid.rows)
        return;
    const i64 id = token_of(p.in.choice, index);
    const u32 sequence = u32(index) / p.tokens;
    const T *logits = address_of<T>(p.in.logits, index);
    T *grad = p.grad.data ? address_of<T>(p.grad, index) : nullptr;
    logit_row row(grid, {logits}, grad);
    if (!is_column(grid, id)) {
        store_score(p, index, unread_score(id), unread_score(id));
        return row.fill(divisor_for(p, sequence) == 0.0f ? 0.0f : unread_score(id));
    }
    merger.open();
    row.start();
    const T logit = leads_row() ? logits[id] : T();
    const float divisor = divisor_for(p, sequence);
    const float grad_scale = load_scalar(p.grad_scale);
    token t = grad ? load_token(p.inputs, sequence, u32(index) - sequence * p.tokens) : token();

    const token_score score = score_token(grid, row, merger, int(id), logit);
    store_score(p, index, score.logprob, score.stats.entropy);
    if (divisor == 0.0f)
        return row.fill(0.0f);
    t.logprob = score.logprob;
    const float by_logprob = terms_of(p.inputs, t).slope * (grad_scale / divisor);
    write_score_gradient<false>(grid, row, grad, int(id), score, by_logprob, 0.0f);
}
