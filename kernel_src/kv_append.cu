// Copies each token's K and V rows to its slot, one block to a token.
#include "common/memory.cuh"
#include "common/view.cuh"
#include "params/kv_append.h"

DEVICE char *token_start(const token_rows &rows, i64 token) {
    return rows.data + token * rows.token_stride;
}

DEVICE char *slot_start(const cache_rows &cache, i64 page, i64 slot) {
    return cache.data + page * cache.page_stride + slot * cache.slot_stride;
}

template <class Unit> DEVICE void copy_token(const kv_append_params &p, i64 token, u64 slot) {
    const i64 page = slot / u64(p.page_size), within = slot - page * p.page_size;
    for (u32 unit = threadIdx.x; unit < p.token_units; unit += blockDim.x) {
        const u32 head = unit / p.row_units, column = unit % p.row_units;
        const auto at = [&](char *start, i64 head_stride) {
            return reinterpret_cast<Unit *>(start + head * head_stride) + column;
        };
        const Unit k = *at(token_start(p.k, token), p.k.head_stride);
        const Unit v = p.v.data ? *at(token_start(p.v, token), p.v.head_stride) : k;
        *at(slot_start(p.k_cache, page, within), p.k_cache.head_stride) = k;
        if (p.v.data)
            *at(slot_start(p.v_cache, page, within), p.v_cache.head_stride) = v;
    }
}

KERNEL void kv_append(PARAMS(kv_append_params) p) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (i64 token = blockIdx.x; token < p.tokens; token += gridDim.x) {
        const u64 slot = load_index(p.slots, p.slots_dtype, token * p.slots_stride);
        if (slot >= u64(p.slot_count))
            continue;
        if (p.unit_bytes == 16)
            copy_token<uint4>(p, token, slot);
        else
            copy_token<u16>(p, token, slot);
    }
}
