// Masks and the online softmax, on a strip: 16 rows in the accumulator layout that mma.sync and
// wgmma share. Element 4j + 2h + c of a lane is row lane / 4 + 8h, column 8j + 2 (lane % 4) + c.
#pragma once

#include "attention/item.cuh"
#include "common/math.cuh"

// Finite, so that a row that has seen no key needs no case of its own: exp2(-inf - NO_TOP) is 0.
constexpr float NO_TOP = -3.402823466e38f;
// The top follows the scores only when they pass it by this much, so that the output is seldom
// rescaled. Weights then reach 2^6, far within fp16.
constexpr float TOP_SLACK = 6.0f;

// Of this lane's two rows. Weights are exp2(scale * score - top), and `sum` adds this lane's.
struct running_softmax {
    float top[2] = {NO_TOP, NO_TOP};
    float sum[2] = {0, 0};
};

// What the output so far must be multiplied by, if `needed`, which is the same across the warp.
struct correction {
    float factor[2];
    bool needed;
};

DEVICE constexpr int half_of(int element) {
    return element / 2 % 2;
}

DEVICE constexpr int column_of(int element) {
    return element / 4 * 8 + element % 2;
}

// A strip's keys, and whether some row of the tile does not see their low or their high end.
struct strip_keys {
    int first;
    bool cut_low, cut_high;
};

DEVICE strip_keys keys_of(const work_item &item, int offset, int count) {
    const int first = item.keys.begin + offset;
    return {first, (first < item.unmasked.begin), (first + count > item.unmasked.end)};
}

// Sets the scores of keys that a row does not see to -inf. The strip starts at row `first_row` of
// the tile.
template <int N>
DEVICE void mask_scores(const attention_params &p, const work_item &item, int first_row,
                        strip_keys strip, float *scores) {
    if (!strip.cut_low && !strip.cut_high)
        return;
    const int origin = strip.first + lane_id() % 4 * 2;
    key_range seen[2];
#pragma unroll
    for (int h = 0; h < 2; h++) {
        const int row = min(first_row + lane_id() / 4 + 8 * h, item.rows - 1);
        const int position = place_of(p, item, row).token + item.lead;
        const key_range keys = keys_seen(p, item.keys.end, position, position);
        seen[h] = {keys.begin - origin, keys.end - origin};
    }
#pragma unroll
    for (int i = 0; i < N; i++)
        scores[i] = column_of(i) < seen[half_of(i)].end ? scores[i] : -F32_INF;
    if (!strip.cut_low)
        return;
#pragma unroll
    for (int i = 0; i < N; i++)
        scores[i] = column_of(i) >= seen[half_of(i)].begin ? scores[i] : -F32_INF;
}

// Whether a score of this warp's may pass its row's top by the slack. As ints, floats keep their
// order against a positive bound, and Hopper takes the largest of three ints in one instruction.
template <int N>
DEVICE bool may_raise_top(const running_softmax &state, const float *scores, float scale) {
    int best[4] = {};
#pragma unroll
    for (int i = 0; i < N; i += 2) {
        int &own = best[i / 2 % 4];
        own = max(own, max(__float_as_int(scores[i]), __float_as_int(scores[i + 1])));
    }
    const auto fits = [&](int h) {
        return __int_as_float(max(best[h], best[h + 2])) * scale <= state.top[h] + TOP_SLACK;
    };
    return __any_sync(ALL_LANES, !fits(0) | !fits(1));
}

// The maximum ignores a NaN score, which then spoils its weight.
template <int N>
DEVICE correction raise_top(running_softmax &state, const float *scores, float scale) {
    float best[4] = {scores[0], scores[1], scores[2], scores[3]};
#pragma unroll
    for (int i = 4; i < N; i++)
        best[i % 4] = fmaxf(best[i % 4], scores[i]);
    correction fix = {{}, true};
#pragma unroll
    for (int h = 0; h < 2; h++) {
        const float row_best = warp_reduce(
            fmaxf(best[2 * h], best[2 * h + 1]), [](float a, float b) { return fmaxf(a, b); }, 4);
        const float top = fmaxf(state.top[h], __fmul_rn(row_best, scale));
        fix.factor[h] = fast_exp2(state.top[h] - top);
        state.top[h] = top;
        state.sum[h] *= fix.factor[h];
    }
    return fix;
}

// Turns the first N scores into weights. `first` says that the state is new.
template <int N>
DEVICE correction weigh_scores(running_softmax &state, float *scores, float scale, bool first) {
    correction fix = {{1, 1}, false};
    if (first || may_raise_top<N>(state, scores, scale))
        fix = raise_top<N>(state, scores, scale);
#pragma unroll
    for (int i = 0; i < N; i++) {
        scores[i] = fast_exp2(fmaf(scores[i], scale, -state.top[half_of(i)]));
        state.sum[half_of(i)] += scores[i];
    }
    return fix;
}

template <int N> DEVICE void correct_output(float (&output)[N], const correction &fix) {
    if (!fix.needed)
        return;
#pragma unroll
    for (int i = 0; i < N; i++)
        output[i] *= fix.factor[half_of(i)];
}

// The weights as left operands, one for each 16 keys.
template <class T, int N>
DEVICE void pack_weights(u32 (&packed)[N / 8][4], const float (&weights)[N]) {
#pragma unroll
    for (int i = 0; i < N / 2; i++)
        packed[i / 4][i % 4] = pack_pair<T>(weights[2 * i], weights[2 * i + 1]);
}
