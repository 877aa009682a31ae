// Writing a finished strip: to the output, or as partial rows if its keys were split.
#pragma once

#include "attention/softmax.cuh"
#include "attention/tile.cuh"

// A row that saw no key has the sum 0, and gets the output 0.
DEVICE float reciprocal_or_zero(float sum) {
    return sum == 0 ? 0 : __fdividef(1.0f, sum);
}

DEVICE void store_lse(const attention_params &p, row_place at, float top, float sum) {
    if (p.lse.data)
        *reinterpret_cast<float *>(address_of(p.lse, at)) = (top + __log2f(sum)) * p.lse_scale;
}

template <int N>
DEVICE void store_partial(const attention_params &p, const work_item &item, int first_row,
                          const running_softmax &state, const float (&output)[N]) {
#pragma unroll
    for (int h = 0; h < 2; h++) {
        const int row = first_row + lane_id() / 4 + 8 * h;
        if (row >= item.rows)
            continue;
        const row_place at = place_of(p, item, row);
        const int index =
            partial_index(p, item.first_partial, item.splits, at.token - item.first_token, at.head);
        if (lane_id() % 4 == 0)
            reinterpret_cast<float2 *>(p.partial_weights)[index] = {state.top[h], state.sum[h]};
        float2 *pairs = reinterpret_cast<float2 *>(p.partial_rows) + i64(index) * N + lane_id() % 4;
#pragma unroll
        for (int i = 2 * h; i < N; i += 4)
            pairs[column_of(i) / 2] = {output[i], output[i + 1]};
    }
}

// Puts a strip of packed pairs in a tile, from `first_row` on. A kernel for sm_90 alone defines
// HAS_STMATRIX; the portable one runs the same code on every GPU.
template <int ROWS, int SQUARES>
DEVICE void stage_strip(u32 tile, int first_row, const u32 (&pairs)[SQUARES][4]) {
#ifdef HAS_STMATRIX
    const u32 corner = square_address(tile, first_row);
#pragma unroll
    for (int i = 0; i < SQUARES; i++)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         moved<ROWS>(corner, 0, 2 * i)),
                     "r"(pairs[i][0]), "r"(pairs[i][1]), "r"(pairs[i][2]), "r"(pairs[i][3])
                     : "memory");
#else
    const u32 corner =
        chunk_address(tile + first_row * PANEL_ROW_BYTES, lane_id() / 4, 0) + lane_id() % 4 * 4;
#pragma unroll
    for (int i = 0; i < 4 * SQUARES; i++)
        store_shared(moved<ROWS>(corner, i % 2 * 8, i / 2), pairs[i / 4][i % 4]);
#endif
}

// The strip passes through its own rows of `staging`, a tile of ROWS rows, so that global memory is
// written in whole lines.
template <class T, int ROWS, int N>
DEVICE void store_final(const attention_params &p, const work_item &item, int first_row,
                        const running_softmax &state, const float (&output)[N], u32 staging) {
    const float by[2] = {reciprocal_or_zero(state.sum[0]), reciprocal_or_zero(state.sum[1])};
    u32 pairs[N / 8][4];
#pragma unroll
    for (int i = 0; i < N; i += 2)
        pairs[i / 8][i / 2 % 4] =
            pack_pair<T>(output[i] * by[half_of(i)], output[i + 1] * by[half_of(i)]);
    __syncwarp();
    stage_strip<ROWS>(staging, first_row, pairs);
    __syncwarp();

    const int held = first_row + held_row<16>();
    for_each_chunk<16, ROWS, 2 * N>(
        staging, first_row, held < item.rows ? address_of(p.out, place_of(p, item, held)) : nullptr,
        [](u32 from, char *to, bool present) {
            const vec16 chunk = load_shared(from);
            if (present)
                __stwb(reinterpret_cast<uint4 *>(to),
                       make_uint4(chunk.word[0], chunk.word[1], chunk.word[2], chunk.word[3]));
        });

    const int h = lane_id() % 4, row = first_row + lane_id() / 4 + 8 * h;
    if (h < 2 && row < item.rows)
        store_lse(p, place_of(p, item, row), h ? state.top[1] : state.top[0],
                  h ? state.sum[1] : state.sum[0]);
}

template <class T, int ROWS, int N>
DEVICE void store_strip(const attention_params &p, const work_item &item, int first_row,
                        running_softmax state, const float (&output)[N], u32 staging) {
    if (first_row >= item.rows)
        return;
#pragma unroll
    for (int h = 0; h < 2; h++)
        state.sum[h] = warp_reduce(item.spoiled ? F32_NAN : state.sum[h], add{}, 4);
    if (item.splits > 1)
        store_partial(p, item, first_row, state, output);
    else
        store_final<T, ROWS>(p, item, first_row, state, output, staging);
}
