// One token's log-probability in a long row, the row's entropy, and their gradient.
//
// The token is left out of the row's sums and added last. What the other tokens hold is then known
// to full precision however little it is, and so are a confident token's log-prob and gradient.
#pragma once

#include "params/token_logprobs.h"
#include "rows/choice.cuh"
#include "rows/long_row.cuh"

// Base-2 exponents stop here. The power is 0 all the same, but its product with this is not NaN.
DEVICE float exponent_of(float below_top, float scale) {
    return max_or_nan(below_top * scale, -256.0f);
}

struct softmax_terms {
    static constexpr int INPUTS = 1, SUMS = 3;
    enum {
        MASS,     // sum(2^x), where x is a logit's exponent
        WEIGHTED, // sum(2^x * x)
        TOKEN     // the token's logit, which one thread brings
    };
    float scale;

    __device__ __forceinline__ void add(float (&sum)[SUMS], const float (&below)[1]) const {
        const float x = exponent_of(below[0], scale);
        const float mass = fast_exp2(x);
        sum[MASS] += mass;
        sum[WEIGHTED] = fmaf(mass, x, sum[WEIGHTED]);
    }

    __device__ __forceinline__ void rebase(float (&sum)[SUMS], const float (&drop)[1]) const {
        const float x = exponent_of(drop[0], scale);
        const float shrink = fast_exp2(x);
        sum[WEIGHTED] = fmaf(sum[MASS], x, sum[WEIGHTED]) * shrink;
        sum[MASS] *= shrink;
    }
};

// GEOK_TOKEN_STATS, in order.
struct row_stats {
    float top, log_sum, entropy;
};

struct token_score {
    row_stats stats;
    float logprob;
};

// The score of a row that is not read: 0 if it is not counted, and NaN if its id is out of range.
DEVICE float unread_score(i64 id) {
    return id == ROW_IGNORED_TOKEN ? 0.0f : F32_NAN;
}

DEVICE bool is_column(const row_grid &grid, i64 id) {
    return u64(id) < u64(grid.width);
}

DEVICE float logprob_of(const row_grid &grid, const row_stats &stats, float logit) {
    return (logit - stats.top) * grid.inverse_temperature - stats.log_sum;
}

// A block's slice of a row, and the token that it scores.
template <class T> struct scored_slice {
    row_slice<T, 1> slice;
    int column; // the token's
    bool is_read;
    float fill; // what a row that is not read gives
};

// For the leading warp. `grad` is the row's, or null.
template <class T, class Row>
DEVICE scored_slice<T> open_scored(const scored_rows &in, i64 index, T *grad) {
    const i64 id = token_of(in.choice, index);
    const row_slice<T, 1> slice = Row::locate(in.grid, {address_of<T>(in.logits, index)}, grad);
    Row::prepare();
    return {slice, int(id), is_column(in.grid, id), unread_score(id)};
}

// All threads reduce the row, and offer the merger what they found.
template <class Row, class Merger>
DEVICE void reduce_scored(const row_grid &grid, const Row &row, Merger &merger, int column) {
    const softmax_terms terms = {grid.exponent_scale};
    const auto logit = leads_row() ? row.logit_at(column) : decltype(row.logit_at(0))();
    moments<softmax_terms> m = row.reduce(terms, column);
    m.sum[softmax_terms::TOKEN] = to_float(logit);
    merger.offer(terms, m);
}

// For the leading warp, after that.
template <class Merger> DEVICE token_score total_score(const row_grid &grid, Merger &merger) {
    const softmax_terms terms = {grid.exponent_scale};
    moments<softmax_terms> m = merger.total(terms);
    const float logit = m.sum[softmax_terms::TOKEN];
    raise_tops(terms, m, {logit});
    const float x = exponent_of(logit - m.top[0], terms.scale);
    const float own = fast_exp2(x), others = m.sum[softmax_terms::MASS];
    row_stats stats = {m.top[0], own + others > 0.0f ? log1pf(others + (own - 1.0f)) : F32_NAN};
    stats.entropy =
        stats.log_sum - LN_2 * fmaf(own, x, m.sum[softmax_terms::WEIGHTED]) / (own + others);
    return {stats, logprob_of(grid, stats, logit)};
}

// The gradient of  by_logprob * logprob + by_entropy * entropy,  which is
//
//     (by_logprob * ([column is the token] - p) - by_entropy * p * (ln p + entropy)) / temperature
//
// In the other columns that is  2^x * (base + slope * x),  where x is the logit's exponent.
struct score_gradient {
    float top, base, slope;
};

DEVICE score_gradient gradient_of(const row_grid &grid, const row_stats &stats, float by_logprob,
                                  float by_entropy) {
    const float share = -grid.inverse_temperature * expf(-stats.log_sum);
    return {stats.top, share * fmaf(by_entropy, stats.entropy - stats.log_sum, by_logprob),
            share * by_entropy * LN_2};
}

DEVICE float token_gradient(const row_grid &grid, const token_score &score, float by_logprob,
                            float by_entropy) {
    const float p = expf(score.logprob);
    const float of_entropy = p == 0.0f ? 0.0f : p * (score.logprob + score.stats.entropy);
    return -grid.inverse_temperature *
           fmaf(by_logprob, expm1f(score.logprob), by_entropy * of_entropy);
}

// Stores one fp32 result of a row, if the caller asked for it.
DEVICE void store_result(const strided_view &view, i64 index, float value) {
    if (view.data)
        *address_of<float>(view, index) = value;
}
