// Attention's two products on mma.sync, for one warp and STRIPS strips of 16 rows.
#pragma once

#include "attention/tile.cuh"

// sum[0..3] += a * b, for a 16 x 16 a and a 16 x 8 b.
template <class T> DEVICE void multiply_add(float *sum, const u32 (&a)[4], u32 b0, u32 b1) {
#define MMA(type)                                                         \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "    \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])          \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (dtype_of<T> == DTYPE_F16)
        MMA("f16");
    else
        MMA("bf16");
#undef MMA
}

// scores = q k', for q's rows from `first_row` and 2N keys from `first_key`.
template <class T, int ROWS, int KEYS, int DIM, int STRIPS, int N>
DEVICE void find_scores(float (&scores)[STRIPS][N], u32 q_tile, int first_row, u32 k_tile,
                        int first_key) {
    const u32 q_corner = square_address(q_tile, first_row);
    const u32 k_corner = chunk_address(k_tile + first_key * PANEL_ROW_BYTES,
                                       lane_id() / 16 * 8 + lane_id() % 8, lane_id() / 8 % 2);
#pragma unroll
    for (int i = 0; i < STRIPS * N; i++)
        scores[i / N][i % N] = 0;
#pragma unroll
    for (int chunk = 0; chunk < DIM / 8; chunk += 2) {
        u32 q[STRIPS][4];
#pragma unroll
        for (int s = 0; s < STRIPS; s++)
            load_matrices(q[s], moved<ROWS>(q_corner, 16 * s, chunk));
#pragma unroll
        for (int key = 0; key < 2 * N; key += 16) {
            u32 k[4];
            load_matrices(k, moved<KEYS>(k_corner, key, chunk));
#pragma unroll
            for (int s = 0; s < STRIPS; s++) {
                multiply_add<T>(&scores[s][key / 2], q[s], k[0], k[1]);
                multiply_add<T>(&scores[s][key / 2 + 4], q[s], k[2], k[3]);
            }
        }
    }
}

// output += weights v, for 16 * SQUARES keys from `first_key`.
template <class T, int KEYS, int STRIPS, int N, int SQUARES>
DEVICE void add_values(float (&output)[STRIPS][N], const u32 (&weights)[STRIPS][SQUARES][4],
                       u32 v_tile, int first_key) {
    const u32 corner = square_address(v_tile, first_key);
#pragma unroll
    for (int square = 0; square < SQUARES; square++) {
#pragma unroll
        for (int chunk = 0; chunk < N / 4; chunk += 2) {
            u32 v[4];
            load_matrices<true>(v, moved<KEYS>(corner, 16 * square, chunk));
#pragma unroll
            for (int s = 0; s < STRIPS; s++) {
                multiply_add<T>(&output[s][4 * chunk], weights[s][square], v[0], v[1]);
                multiply_add<T>(&output[s][4 * chunk + 4], weights[s][square], v[2], v[3]);
            }
        }
    }
}
