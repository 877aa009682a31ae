// Combines the splits of each split row in a fixed order.
//
// A thread sums four columns. When few rows are split, each has many splits, and `ways` lanes then
// divide those between them, so that all are loaded at once. A warp takes a slice of 128 / ways
// columns of one row.
#include "attention/store.cuh"

constexpr int WARPS = ATTENTION_MERGE_THREADS / 32;
constexpr int IN_FLIGHT = 5; // splits that a thread loads at once

struct partial {
    float top, sum;
    float4 value;
};

// The products are rounded before they are added, which makes this commutative to the bit.
DEVICE partial combine(const partial &a, const partial &b) {
    const float top = fmaxf(a.top, b.top);
    const float x = fast_exp2(a.top - top), y = fast_exp2(b.top - top);
    const auto mix = [&](float of_a, float of_b) {
        return __fmul_rn(of_a, x) + __fmul_rn(of_b, y);
    };
    return {top,
            mix(a.sum, b.sum),
            {mix(a.value.x, b.value.x), mix(a.value.y, b.value.y), mix(a.value.z, b.value.z),
             mix(a.value.w, b.value.w)}};
}

// Every `ways`-th of the partial rows from `first` to `end`.
DEVICE partial sum_splits(const attention_params &p, int first, int end, int ways, int column) {
    partial all = {NO_TOP, 0, {}};
    for (; first < end; first += IN_FLIGHT * ways) {
        float2 weights[IN_FLIGHT];
        float4 values[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const int row = first + i * ways;
            const float *from = p.partial_rows + i64(row) * p.dim + column;
            weights[i] = row < end ? reinterpret_cast<const float2 *>(p.partial_weights)[row]
                                   : make_float2(NO_TOP, 0);
            values[i] = row < end ? *reinterpret_cast<const float4 *>(from) : float4{};
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            all = combine(all, {weights[i].x, weights[i].y, values[i]});
    }
    return all;
}

template <class T> DEVICE uint2 pack_columns(const float4 &value, float by) {
    return {pack_pair<T>(value.x * by, value.y * by), pack_pair<T>(value.z * by, value.w * by)};
}

DEVICE void merge_slice(const attention_params &p, const attention_entry &entry, int token,
                        int head, int slice, int log2_ways) {
    const int ways = 1 << log2_ways, way = lane_id() & (ways - 1);
    const int column = (32 * slice + lane_id()) >> log2_ways << 2;
    const int first =
        partial_index(p, entry.end_partial - partials_of(p, entry), entry.splits, token, head);
    const partial all =
        warp_reduce(sum_splits(p, first + way, first + entry.splits, ways, column), combine, ways);
    if (way != 0)
        return;
    const row_place at = {entry.first_token + token, head};
    const float by = reciprocal_or_zero(all.sum);
    *reinterpret_cast<uint2 *>(address_of(p.out, at) + 2 * column) =
        p.dtype == DTYPE_F16 ? pack_columns<f16>(all.value, by) : pack_columns<bf16>(all.value, by);
    if (column == 0)
        store_lse(p, at, all.top, all.sum);
}

KERNEL void __launch_bounds__(ATTENTION_MERGE_THREADS, ATTENTION_MERGE_BLOCKS_PER_SM)
    attention_merge(PARAMS(attention_params) p) {
    __shared__ attention_entry room[ATTENTION_DIRECT_ENTRIES];
    // The attention kernel lets this one start only after its own wait, so the index arrays are
    // final and a direct table can be built meanwhile.
    if (threadIdx.x < 32)
        build_direct_table(p, room);
    __syncthreads();
    let_next_kernel_start();
    wait_for_previous_kernel();

    const attention_entry *table = table_of(p, room);
    const u32 rows = table[entry_count(p) - 1].end_merged * p.heads, warps = gridDim.x * WARPS;
    int log2_ways = p.dim == 64, log2_slices = p.dim == 256;
    while (2 << log2_ways <= ATTENTION_MERGE_WAYS && 2 * rows << log2_slices <= warps)
        log2_ways++, log2_slices++;
    for (u32 task = blockIdx.x * WARPS + threadIdx.x / 32; task < rows << log2_slices;
         task += warps) {
        const u32 row = task >> log2_slices, token = row / p.heads;
        const attention_entry &entry =
            *find_entry(p, table, token, [](const attention_entry &e) { return e.end_merged; });
        merge_slice(p, entry, token - (entry.end_merged - entry.tokens), row - token * p.heads,
                    task - (row << log2_slices), log2_ways);
    }
}
