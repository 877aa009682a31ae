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
    __shared__ scored_slice<T> opened_slot;
    __shared__ row_merger<softmax_terms, logit_row::THREADS> merger;
    const i64 index = row_of_block();
    if (index >= p.in.grid.rows)
        return;
    const row_grid &grid = p.in.grid;
    const scored_slice<T> opened =
        from_leader(opened_slot, [&] { return open_scored<T, logit_row>(p.in, index, nullptr); });
    if (!opened.is_read)
        return store_score(p, index, {{opened.fill, opened.fill, opened.fill}, opened.fill});
    logit_row row(grid, opened.slice);
    merger.open();
    row.start();
    reduce_scored(grid, row, merger, opened.column);
    if (in_leading_warp())
        store_score(p, index, total_score(grid, merger));
}
