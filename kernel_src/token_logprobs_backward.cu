// The gradient of token_logprobs for logits of dtype T. The forward's stats stand in for the row's
// reduction, so the blocks of a row are independent.
#include "rows/softmax.cuh"

using logit_row = long_row<T, 1, streamed>;

DEVICE float upstream_of(const strided_view &view, i64 index) {
    return view.data ? load_float(view.data, view.dtype, offset_of(view, index)) : 0.0f;
}

struct opened_row {
    scored_slice<T> scored;
    row_stats stats;
    float by_logprob, by_entropy;
    score_gradient gradient;
};

DEVICE opened_row open_row(const token_logprobs_backward_params &p, i64 index) {
    const row_grid &grid = p.in.grid;
    const row_stats stats = *reinterpret_cast<row_stats *>(address_of<float>(p.stats, index));
    const float by_logprob = upstream_of(p.grad_logprobs, index);
    const float by_entropy = upstream_of(p.grad_entropy, index);
    const i64 id = token_of(p.in.choice, index);
    const i64 column = i64(u64(id) - u64(p.first_column));
    const scored_slice<T> scored = {logit_row::locate(grid, {address_of<T>(p.in.logits, index)},
                                                      address_of<T>(p.grad_logits, index)),
                                    is_column(grid, column) ? int(column) : NO_COLUMN,
                                    id >= 0 && (p.windowed || is_column(grid, column)),
                                    unread_score(id)};
    return {scored, stats, by_logprob, by_entropy,
            gradient_of(grid, stats, by_logprob, by_entropy)};
}

KERNEL void __launch_bounds__(logit_row::THREADS)
    token_logprobs_backward(PARAMS(token_logprobs_backward_params) p) {
    __shared__ opened_row opened_slot;
    const i64 index = row_of_block();
    if (index >= p.in.grid.rows)
        return;
    const row_grid &grid = p.in.grid;
    const opened_row opened = from_leader(opened_slot, [&] { return open_row(p, index); });
    const int column = opened.scored.column;
    logit_row row(grid, opened.scored.slice);
    if (!opened.scored.is_read)
        return row.fill(opened.scored.fill);
    const bool has_token = row.owns(column);
    const T token_logit = has_token ? row.logit_at(column) : T();
    row.start();
    row.write([&](const float(&logit)[1]) {
        const score_gradient &g = opened.gradient;
        const float x = exponent_of(logit[0] - g.top, grid.exponent_scale);
        return fast_exp2(x) * fmaf(g.slope, x, g.base);
    });
    if (has_token) {
        const token_score score = {opened.stats,
                                   logprob_of(grid, opened.stats, to_float(token_logit))};
        row.store(column, token_gradient(grid, score, opened.by_logprob, opened.by_entropy));
    }
}
