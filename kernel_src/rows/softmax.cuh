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

// Reduces a row that has started, and gives every thread the score. `token_logit` is 0 except in
// the thread that leads the row.
template <class T, class Row, class Merger>
DEVICE token_score score_token(const row_grid &grid, const Row &row, Merger &merger, int id,
                               T token_logit) {
    const softmax_terms terms = {grid.exponent_scale};
    moments<softmax_terms> m = row.reduce(terms, id);
    m.sum[softmax_terms::TOKEN] = to_float(token_logit);
    m = merger.merge(terms, m);

    const float logit = m.sum[softmax_terms::TOKEN];
    raise_tops(terms, m, {logit});
    const float x = exponent_of(logit - m.top[0], terms.scale);
    const float own = fast_exp2(x), others = m.sum[softmax_terms::MASS];
    row_stats stats = {m.top[0], own + others > 0.0f ? log1pf(others + (own - 1.0f)) : F32_NAN};
    stats.entropy =
        stats.log_sum - LN_2 * fmaf(own, x, m.sum[softmax_terms::WEIGHTED]) / (own + others);
    return {stats, logprob_of(grid, stats, logit)};
}

// Writes the gradient of  by_logprob * logprob + by_entropy * entropy,  which is
//
//     (by_logprob * ([column is the token] - p) - by_entropy * p * (ln p + entropy)) / temperature
//
// Without ENTROPY, by_entropy must be 0. The token may be NO_COLUMN; only the thread that owns its
// column needs the score's logprob.
template <bool ENTROPY, class T, class Row>
DEVICE void write_score_gradient(const row_grid &grid, const Row &row, T *output, int id,
                                 const token_score &score, float by_logprob, float by_entropy) {
    const row_stats &stats = score.stats;
    const float share = -grid.inverse_temperature * expf(-stats.log_sum);
    const float base = share * fmaf(by_entropy, stats.entropy - stats.log_sum, by_logprob);
    const float slope = share * by_entropy * LN_2;
    row.write([&](const float(&logit)[1]) {
        const float below = logit[0] - stats.top;
        if constexpr (!ENTROPY)
            return fast_exp2(below * grid.exponent_scale) * base;
        const float x = exponent_of(below, grid.exponent_scale);
        return fast_exp2(x) * fmaf(slope, x, base);
    });
    if (!row.owns(id))
        return;
    const float p = expf(score.logprob);
    const float of_entropy = p == 0.0f ? 0.0f : p * (score.logprob + stats.entropy);
    output[id] = from_float<T>(-grid.inverse_temperature *
                               fmaf(by_logprob, expm1f(score.logprob), by_entropy * of_entropy));
}

// Stores one fp32 result of a row, if the caller asked for it.
DEVICE void store_result(const strided_view &view, i64 index, float value) {
    if (view.data)
        *address_of<float>(view, index) = value;
}
