// Starting the copies of q, K and V into tiles. Four warps share a tile, each with a quarter of its
// rows. Absent rows become zeros: V past the last key must be, since 0 * NaN is NaN.
#pragma once

#include "attention/tile.cuh"
#include "common/async_copy.cuh"

constexpr int GATHER_WARPS = 4;

template <int ROWS> DEVICE int first_gathered_row() {
    return threadIdx.x / 32 % GATHER_WARPS * (ROWS / GATHER_WARPS);
}

// The row of the tile whose address this lane works out.
template <int ROWS> DEVICE int gathered_row() {
    return first_gathered_row<ROWS>() + held_row<ROWS / GATHER_WARPS>();
}

template <int ROWS, int DIM> DEVICE void gather_rows(u32 tile, const char *held) {
    for_each_chunk<ROWS / GATHER_WARPS, ROWS, DIM>(
        tile, first_gathered_row<ROWS>(), held,
        [](u32 to, const char *from, bool present) { copy_async_or_zero(to, from, present); });
}

// For the rare cases that change a row after it has arrived.
DEVICE void wait_for_own_warp_rows() {
    commit_copies();
    wait_for_copies<0>();
    __syncwarp();
}

// The softmax needs a positive scale, so any other gives its sign to q.
template <class T, int ROWS, int DIM>
DEVICE void gather_queries(const attention_params &p, const work_item &item, u32 tile) {
    const int row = gathered_row<ROWS>();
    gather_rows<ROWS, DIM>(tile,
                           row < item.rows ? address_of(p.q, place_of(p, item, row)) : nullptr);
    if (p.sign == 1)
        return;
    wait_for_own_warp_rows();
    constexpr int SHARE = ROWS / GATHER_WARPS * PANEL_ROW_BYTES;
#pragma unroll 1
    for (int at = 16 * lane_id(); at < DIM / 64 * SHARE; at += 16 * 32) {
        const u32 address =
            tile + (at / SHARE * ROWS + first_gathered_row<ROWS>()) * PANEL_ROW_BYTES + at % SHARE;
        const floats<T> q = unpack<T>(load_shared(address));
#pragma unroll
        for (int i = 0; i < 8; i += 2)
            store_shared(address + 2 * i, pack_pair<T>(q.at[i] * p.sign, q.at[i + 1] * p.sign));
    }
    __threadfence_block();
}

// Where this lane's key of a block lies.
struct key_place {
    u32 page;
    int slot; // -1: past the item's last key
};

DEVICE key_place place_of_key(const attention_params &p, int first_page, int key) {
    const int page = divide(key, p.page_size);
    return {u32(index_at(p.kv_indices, first_page + page)), key - page * p.page_size.value};
}

// Starts loading the page number, so call it a block ahead. A step below 0 has no keys.
template <int KEYS>
DEVICE key_place locate_key(const attention_params &p, const work_item &item, int step) {
    const int key = item.keys.begin + step * KEYS + gathered_row<KEYS>();
    return step < 0 || key >= item.keys.end ? key_place{0, -1}
                                            : place_of_key(p, item.first_page, key);
}

DEVICE const char *address_of(const attention_params &p, const cache_rows &cache, key_place key,
                              int kv_head) {
    if (key.slot < 0 || key.page >= p.pages)
        return nullptr;
    return cache.data + kv_head * cache.head_stride + key.page * cache.page_stride +
           u32(key.slot) * cache.slot_stride;
}

// A key on a page out of range gets a NaN, which reaches exactly the rows that see it.
template <int KEYS, int DIM>
DEVICE void gather_keys(const attention_params &p, key_place key, int kv_head, u32 tile) {
    if (!__any_sync(ALL_LANES, key.slot >= 0)) // the mask replaces their scores
        return;
    gather_rows<KEYS, DIM>(tile, address_of(p, p.k, key, kv_head));
    const bool wild = key.slot >= 0 && key.page >= p.pages;
    if (!__any_sync(ALL_LANES, wild))
        return;
    wait_for_own_warp_rows();
    if (wild && lane_id() % 8 < KEYS / GATHER_WARPS / 4)
        store_shared(chunk_address(tile, gathered_row<KEYS>(), 0), ~0u);
    __threadfence_block();
}

template <int KEYS, int DIM>
DEVICE void gather_values(const attention_params &p, key_place key, int kv_head, u32 tile) {
    gather_rows<KEYS, DIM>(tile, address_of(p, p.v, key, kv_head));
}
