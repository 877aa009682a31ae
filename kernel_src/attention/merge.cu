// Combines the splits of each split row in their order, one warp to a row.
#include "attention/store.cuh"

constexpr int WARPS = ATTENTION_MERGE_THREADS / 32;
constexpr int IN_FLIGHT = 16; // partial rows that a warp loads at once

struct merged_columns {
    float top, sum;
    float4 value;
};

// Columns `column` to `column + 3` of the partial rows from `first` on.
DEVICE merged_columns merge_columns(const attention_params &p, int first, int splits, int column) {
    const float2 *weights = reinterpret_cast<const float2 *>(p.partial_weights) + first;
    const float *rows = p.partial_rows + i64(first) * p.dim + column;
    merged_columns all = {NO_TOP, 0, {}};
    for (int done = 0; done < splits; done += IN_FLIGHT) {
        const int own = done + lane_id() % IN_FLIGHT;
        const float2 part = own < splits ? weights[own] : make_float2(NO_TOP, 0);
        float4 values[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            values[i] = done + i < splits
                            ? *reinterpret_cast<const float4 *>(rows + (done + i) * p.dim)
                            : float4{};
        const float top = fmaxf(all.top, warp_reduce(part.x, larger{}, IN_FLIGHT));
        const float kept = fast_exp2(all.top - top), weight = fast_exp2(part.x - top);
        float4 &value = all.value;
        value = {value.x * kept, value.y * kept, value.z * kept, value.w * kept};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const float w = __shfl_sync(ALL_LANES, weight, i);
            value = {value.x + w * values[i].x, value.y + w * values[i].y,
                     value.z + w * values[i].z, value.w + w * values[i].w};
        }
        all.sum = all.sum * kept + warp_reduce(part.y * weight, add{}, IN_FLIGHT);
        all.top = top;
    }
    return all;
}

template <class T> DEVICE uint2 pack_columns(const float4 &value, float by) {
    return {pack_pair<T>(value.x * by, value.y * by), pack_pair<T>(value.z * by, value.w * by)};
}

DEVICE void merge_row(const attention_params &p, const attention_entry &entry, int token,
                      int head) {
    const int first =
        partial_index(p, entry.end_partial - partials_of(p, entry), entry.splits, token, head);
    const row_place at = {entry.first_token + token, head};
    for (int base = 0; base < p.dim; base += 128) {
        const int column = base + 4 * lane_id();
        const merged_columns all = merge_columns(p, first, entry.splits, column & (p.dim - 1));
        const float by = reciprocal_or_zero(all.sum);
        if (column < p.dim)
            *reinterpret_cast<uint2 *>(address_of(p.out, at) + 2 * column) =
                p.dtype == DTYPE_F16 ? pack_columns<f16>(all.value, by)
                                     : pack_columns<bf16>(all.value, by);
        if (column == 0)
            store_lse(p, at, all.top, all.sum);
    }
}

KERNEL void __launch_bounds__(ATTENTION_MERGE_THREADS) attention_merge(PARAMS(attention_params) p) {
    __shared__ attention_entry room[WARPS][ATTENTION_DIRECT_ENTRIES];
    // The attention kernel lets this one start only after its own wait, so the index arrays are
    // final and a direct table can be built meanwhile.
    build_direct_table(p, room[threadIdx.x / 32]);
    const attention_entry *table = table_of(p, room[threadIdx.x / 32]);
    let_next_kernel_start();
    wait_for_previous_kernel();
    for (u32 row = blockIdx.x * WARPS + threadIdx.x / 32;; row += gridDim.x * WARPS) {
        const int token = row / p.heads;
        const attention_entry *entry = find_entry<&attention_entry::end_merged>(p, table, token);
        if (!entry)
            return;
        merge_row(p, *entry, token - (entry->end_merged - entry->tokens), row % p.heads);
    }
}
