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
    bool clipped_low, clipped_high;
};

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

// The clip is a choice and not a minimum, so a ratio that overflows is harmless wherever it is
// clipped or multiplied by 0. Any NaN among the inputs reaches both the loss and the slope.
DEVICE token_terms terms_of(const token_inputs &in, const token &t) {
    const float log_ratio = in.old.data ? t.logprob - t.old : isnan(t.logprob) ? t.logprob : 0.0f;
    const float gain = -t.advantage * t.weight;
    token_terms out;
    out.clipped_low = log_ratio < in.log_low && t.advantage < 0.0f;
    out.clipped_high = log_ratio > in.log_high && t.advantage > 0.0f;
    const float ratio =
        fast_exp2((gain == 0.0f ? min_or_nan(log_ratio, 0.0f) : log_ratio) * LOG2_E);
    out.loss = gain * (out.clipped_low ? in.low : out.clipped_high ? in.high : ratio);
    out.slope = (out.clipped_low || out.clipped_high) && !isnan(gain) ? 0.0f : out.loss;
    out.kl = 0.0f;
    if (in.ref.data) {
        const float2 kl = kl_and_expm1(t.ref - t.logprob);
        out.kl = kl.x;
        out.loss = fmaf(in.beta, kl.x, out.loss);
        out.slope = fmaf(-in.beta, kl.y, out.slope);
    }
    return out;
}

DEVICE float load_element(const matrix_view &view, i64 row, i64 column, float absent) {
    const i64 offset = row * view.row_stride + column * view.column_stride;
    return view.data ? load_float(view.data, view.dtype, offset) : absent;
}

// A token whose log-probability the caller is yet to fill in.
DEVICE token load_token(const token_inputs &in, i64 sequence, i64 position) {
    return {0.0f, load_element(in.old, sequence, position, 0.0f),
            load_element(in.ref, sequence, position, 0.0f),
            load_element(in.advantages, sequence, position, 0.0f),
            load_element(in.weights, sequence, position, 1.0f)};
}
