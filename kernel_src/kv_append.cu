// Copies each token's K and V rows to its slot, one block to a token.
#include "common/memory.cuh"
#include "common/view.cuh"
#include "params/kv_append.h"

DEVICE char *slot_start(const cache_rows &cache, i64 page, i64 slot) {
    return cache.data + page * cache.page_stride + slot * cache.slot_stride;
}

// The rows are loaded before the slot is looked at, so that the two latencies overlap.
template <class Unit> DEVICE void copy_token(const kv_append_params &p, i64 token) {
    for (u32 unit = threadIdx.x; unit < p.token_units; unit += blockDim.x) {
        const u32 head = unit / p.row_units, column = unit % p.row_units;
        const auto at = [&](char *start, i64 head_stride) {
            return reinterpret_cast<Unit *>(start + head * head_stride) + column;
        };
        const auto load = [&](const token_rows &rows) {
            return rows.data ? *at(rows.data + token * rows.token_stride, rows.head_stride)
                             : Unit{};
        };
        const Unit k = load(p.k), v = load(p.v);
        const u64 slot = load_index(p.slots, p.slots_dtype, token * p.slots_stride);
        if (slot >= u64(p.slot_count))
            return;
        const i64 page = slot / u64(p.page_size), within = slot - page * p.page_size;
        *at(slot_start(p.k_cache, page, within), p.k_cache.head_stride) = k;
        if (p.v.data)
            *at(slot_start(p.v_cache, page, within), p.v_cache.head_stride) = v;
    }
}

KERNEL void kv_append(PARAMS(kv_append_params) p) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (i64 token = blockIdx.x; token < p.tokens; token += gridDim.x) {
        if (p.unit_bytes == 16)
            copy_token<uint4>(p, token);
        else
            copy_token<u16>(p, token);
    }
}
