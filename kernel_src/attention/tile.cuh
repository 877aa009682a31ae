// Tiles of 16-bit elements in shared memory, and filling them from rows that lie anywhere.
//
// A tile is a series of panels of 64 columns. In a panel a row takes 128 bytes, and its 16-byte
// chunks are permuted by the row's low three bits. That is wgmma's 128-byte swizzle, and it also
// spares ldmatrix any bank conflict. Tiles are aligned to 1024 bytes.
#pragma once

#include "attention/item.cuh"
#include "common/async_copy.cuh"

constexpr int PANEL_ROW_BYTES = 128;

// The address of one of the first 8 chunks of a row.
DEVICE u32 chunk_address(u32 tile, u32 row, u32 chunk) {
    return tile + row * PANEL_ROW_BYTES + (chunk ^ row % 8) * 16;
}

// From such an address, `rows` further down, a multiple of 4, and `chunks` further right. Neither
// may share one of its low three bits with the row or chunk that it is added to.
template <int ROWS> DEVICE u32 moved(u32 address, int rows, int chunks) {
    return (address ^ (chunks % 8 ^ rows % 8) * 16) + (chunks / 8 * ROWS + rows) * PANEL_ROW_BYTES;
}

DEVICE void store_shared(u32 address, u32 word) {
    asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(word) : "memory");
}

DEVICE vec16 load_shared(u32 address) {
    vec16 v;
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
                 : "r"(address)
                 : "memory");
    return v;
}

// Four 8 x 8 matrices as tensor-core fragments. Lanes 8i to 8i + 7 give the rows of the i-th.
template <bool TRANSPOSE = false> DEVICE void load_matrices(u32 (&to)[4], u32 address) {
    if constexpr (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
}

// This lane's address for loading the 16 x 16 square at `row`, column 0, as a left operand.
DEVICE u32 square_address(u32 tile, int row) {
    return chunk_address(tile + row * PANEL_ROW_BYTES, lane_id() % 16, lane_id() / 16);
}

// A warp moves COUNT rows between a tile and global memory: four rows at a time, with 8 lanes on a
// row's panel. Each lane works out the global address of one row, this one, and lends it to the
// lanes that move the row.
template <int COUNT> DEVICE int held_row() {
    return lane_id() % (COUNT / 4) * 4 + lane_id() / 8;
}

// Calls move(shared, global, present) for each of this lane's chunks of the COUNT rows from
// `first_row` on. `held` is null for a row that is absent.
template <int COUNT, int ROWS, int DIM, class Move>
DEVICE void for_each_chunk(u32 tile, int first_row, const char *held, Move move) {
    const u32 corner =
        chunk_address(tile + first_row * PANEL_ROW_BYTES, lane_id() / 8, lane_id() % 8);
#pragma unroll
    for (int i = 0; i < COUNT / 4; i++) {
        const u64 row = __shfl_sync(ALL_LANES, u64(held), i, 8);
#pragma unroll
        for (int chunk = 0; chunk < DIM / 8; chunk += 8)
            move(moved<ROWS>(corner, 4 * i, chunk),
                 reinterpret_cast<char *>(row + lane_id() % 8 * 16) + chunk * 16, row != 0);
    }
}
