// The policy loss of one token, and its derivative. geok/token_loss.h has the formulas.
#pragma once

#include "common/math.cuh"
#include "common/view.cuh"
#include "params/token_terms.h"

// The values of absent inputs are ignored, but for the weight, which is then 1.
struct token {
    float logprob, old, ref, advantage, weight;
};

struct token_terms {
    float loss;
    float slope; // d loss / d logprob
    float kl;
    float excess; // what the clip took from the log-ratio; 0 or NaN if nothing
};

DEVICE bool is_present(const matrix_view &view) {
    return view.dtype != 0;
}

// x = expm1(d) - d, and y = expm1(d). Near 0, where the difference would cancel, x is the series
// d^2/2! + ... + d^7/7!. Both are within a few parts in a million.
DEVICE float2 kl_and_expm1(float d) {
    float series = 1.0f / 5040;
    series = fmaf(series, d, 1.0f / 720);
    series = fmaf(series, d, 1.0f / 120);
    series = fmaf(series, d, 1.0f / 24);
    series = fmaf(series, d, 1.0f / 6);
    series = fmaf(series, d, 0.5f) * (d * d);
    const float direct = fast_exp2(d * LOG2_E) - 1.0f;
    return fabsf(d) < 0.5f ? make_float2(series, series + d) : make_float2(direct - d, direct);
}

// Without an old log-probability the ratio is 1, but a NaN still counts.
DEVICE float log_ratio_of(const token &t, bool has_old) {
    return has_old ? t.logprob - t.old : min_or_nan(max_or_nan(t.logprob, 0.0f), 0.0f);
}

// All but the KL term. The advantage's sign tells which edge the minimum can pick. Clipping the
// logarithm makes a ratio that would overflow harmless, as it is where the gain is 0. A NaN reaches
// both the loss and the slope.
DEVICE token_terms policy_terms(const token_inputs &in, const token &t, float log_ratio) {
    const float gain = -t.advantage * t.weight;
    const float clipped =
        t.advantage < 0.0f ? max_or_nan(log_ratio, in.log_low) : min_or_nan(log_ratio, in.log_high);
    const float excess = log_ratio - clipped;
    const float ratio = fast_exp2((gain == 0.0f ? min_or_nan(clipped, 0.0f) : clipped) * LOG2_E);
    return {gain * ratio, gain * (fabsf(excess) > 0.0f ? 0.0f : ratio), 0.0f, excess};
}

DEVICE void add_kl_term(const token_inputs &in, const token &t, token_terms &terms) {
    const float2 kl = kl_and_expm1(t.ref - t.logprob);
    terms.kl = kl.x;
    terms.loss = fmaf(in.beta, kl.x, terms.loss);
    terms.slope = fmaf(-in.beta, kl.y, terms.slope);
}

DEVICE token_terms terms_of(const token_inputs &in, const token &t) {
    token_terms terms = policy_terms(in, t, log_ratio_of(t, is_present(in.old)));
    if (is_present(in.ref))
        add_kl_term(in, t, terms);
    return terms;
}

DEVICE i64 offset_of(const matrix_view &view, i64 row, i64 column) {
    return row * view.row_stride + column * view.column_stride;
}

DEVICE float load_element(const matrix_view &view, i64 row, i64 column, float absent) {
    return is_present(view) ? load_float(view.data, view.dtype, offset_of(view, row, column))
                            : absent;
}

// A token whose log-probability the caller is yet to fill in.
DEVICE token load_token(const token_inputs &in, i64 sequence, i64 position) {
    return {0.0f, load_element(in.old, sequence, position, 0.0f),
            load_element(in.ref, sequence, position, 0.0f),
            load_element(in.advantages, sequence, position, 0.0f),
            load_element(in.weights, sequence, position, 1.0f)};
}
