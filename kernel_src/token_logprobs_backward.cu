// The gradient of token_logprobs for logits of dtype T. The forward's stats stand in for the row's
// reduction, so the blocks of a row are independent.
#include "rows/softmax.cuh"

using logit_row = long_row<T, 1, streamed>;

DEVICE float upstream_of(const strided_view &view, i64 index) {
    return view.data ? load_float(view.data, view.dtype, offset_of(view, index)) : 0.0f;
}

KERNEL void __launch_bounds__(logit_row::THREADS)
    token_logprobs_backward(PARAMS(token_logprobs_backward_params) p) {
    const row_grid &grid = p.in.grid;
    const i64 index = row_of_block();
    if (index >= grid.rows)
        return;
    const row_stats stats = *reinterpret_cast<row_stats *>(address_of<float>(p.stats, index));
    const float by_logprob = upstream_of(p.grad_logprobs, index);
    const float by_entropy = upstream_of(p.grad_entropy, index);
    const i64 id = token_of(p.in.choice, index);
    const T *logits = address_of<T>(p.in.logits, index);
    T *grad = address_of<T>(p.grad_logits, index);
    logit_row row(grid, {logits}, grad);
    const i64 within = i64(u64(id) - u64(p.first_column));
    const int column = is_column(grid, within) ? int(within) : NO_COLUMN;
    if (id < 0 || (column == NO_COLUMN && !p.windowed))
        return row.fill(unread_score(id));
    row.start();
    const float logprob =
        row.owns(column) ? logprob_of(grid, stats, to_float(logits[column])) : 0.0f;
    write_score_gradient<true>(grid, row, grad, column, {stats, logprob}, by_logprob, by_entropy);
}
