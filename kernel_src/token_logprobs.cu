// Log-probability, entropy and log-sum-exp in one read of logits of dtype T.
#include "rows/softmax.cuh"

using logit_row = long_row<T, 1, streamed>;

DEVICE void store_score(const token_logprobs_params &p, i64 index, const token_score &score) {
    if (!leads_row())
        return;
    const row_stats &stats = score.stats;
    store_result(p.logprobs, index, score.logprob);
    store_result(p.entropy, index, stats.entropy);
    store_result(p.lse, index, fmaf(stats.top, p.in.grid.inverse_temperature, stats.log_sum));
    if (p.stats.data)
        *reinterpret_cast<row_stats *>(address_of<float>(p.stats, index)) = stats;
}

KERNEL void __launch_bounds__(logit_row::THREADS) token_logprobs(PARAMS(token_logprobs_params) p) {
    __shared__ row_merger<softmax_terms, logit_row::THREADS> merger;
    const row_grid &grid = p.in.grid;
    const i64 index = row_of_block();
    if (index >= grid.rows)
        return;
    const i64 id = token_of(p.in.choice, index);
    if (!is_column(grid, id)) {
        const float score = unread_score(id);
        return store_score(p, index, {{score, score, score}, score});
    }
    const T *logits = address_of<T>(p.in.logits, index);
    logit_row row(grid, {logits}, nullptr);
    merger.open();
    row.start();
    const T logit = leads_row() ? logits[id] : T();
    store_score(p, index, score_token(grid, row, merger, int(id), logit));
}
