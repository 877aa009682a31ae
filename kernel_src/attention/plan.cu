// The planner: its first block fills the table of requests and decides how to split their keys.
//
// Splitting evens out the blocks' loads, and costs a partial result for each split. The planner
// estimates the running time for 32 piece lengths, one in each lane, and takes the best. Times are
// counted in steps.
#include "attention/gather.cuh"

constexpr int THREADS = ATTENTION_PLAN_THREADS, WARPS = THREADS / 32;

constexpr int PREFETCHED_KEYS = 128;

constexpr float ITEM_COST = 0.3f;     // fetching q and storing a result
constexpr float PARTIAL_COST = 1.5f;  // writing and reading a whole tile of partial rows
constexpr float MERGE_COST = 1.0f;    // the merge's latency
constexpr float SEARCH_COST = 2.0f;   // trying the pieces, and the least that a split then costs
constexpr float CLOSE_ENOUGH = 1.02f; // times an even share: no split would do better
constexpr float IDLE_SHARE = 0.6f;    // of the last item, for which other blocks have nothing to do

struct alignas(16) request_shape {
    float tiles, rows;       // over all heads
    float shortest, longest; // steps of its first and last tile, in either order
};

struct estimate {
    float items, work, partial_rows;
    float longest_item, last_item;
};

struct combine_estimates {
    __device__ __forceinline__ estimate operator()(const estimate &a, const estimate &b) const {
        return {a.items + b.items, a.work + b.work, a.partial_rows + b.partial_rows,
                fmaxf(a.longest_item, b.longest_item), fmaxf(a.last_item, b.last_item)};
    }
};

DEVICE request_shape shape_of(const attention_params &p, const attention_entry &entry) {
    const int tiles = tile_count(p, entry);
    if (tiles == 0)
        return {0, 0, 1, 1};
    const int first = tile_steps(p, entry, 0), last = tile_steps(p, entry, tiles - 1);
    return {float(tiles * p.kv_heads), float(entry.tokens * p.heads), float(min(first, last)),
            float(max(first, last))};
}

// ceil(a / b) for whole numbers, and at least 1; a little low for very large b. Its roundings are
// explicit, so that the estimate and the table agree.
DEVICE float parts(float a, float b) {
    return fmaxf(ceilf(__fmaf_rn(a, __fdividef(1.0f, b), -1.0f / 1024)), 1.0f);
}

// A request ends with its shortest tile, which has to fit a piece. Its longer tiles start earlier,
// and only have to fit a block's share of the work. So a causal prefill is seldom split.
DEVICE float splits_for(const request_shape &shape, float piece, float share) {
    return fmaxf(parts(shape.shortest, piece), parts(shape.longest, fmaxf(piece, share)));
}

DEVICE estimate estimate_of(const attention_params &p, const request_shape &shape, float splits) {
    const float items = shape.tiles * splits, partial_rows = splits > 1 ? shape.rows * splits : 0;
    const float extra =
        items * ITEM_COST + __fdividef(partial_rows * PARTIAL_COST, float(1 << p.log2_tile_rows));
    return {items, shape.tiles * (shape.shortest + shape.longest) / 2 + extra, partial_rows,
            parts(shape.longest, splits) + __fdividef(extra, fmaxf(items, 1)),
            parts(shape.shortest, splits)};
}

// Whole waves of the longest item are a bound that is tight for equal items. Unequal ones end
// about when the work runs out.
DEVICE float running_time(const attention_params &p, const estimate &all) {
    if (all.partial_rows > p.partial_capacity)
        return F32_INF;
    const float waves = parts(all.items, p.workers) * all.longest_item;
    const float flow = __fdividef(all.work, p.workers) + IDLE_SHARE * all.last_item;
    return fminf(waves, fmaxf(flow, all.longest_item)) + (all.partial_rows > 0 ? MERGE_COST : 0);
}

// This lane's piece length: the longest tile in 1 to 16 parts, a share of the work or a little
// more, which may fill one wave, or a small part of a share. Lane 0's splits nothing.
DEVICE float candidate_piece(float longest, float share) {
    const int lane = lane_id();
    if (lane < 16)
        return parts(longest, lane + 1);
    if (lane < 26)
        return ceilf(share * (0.95f + 0.005f * (lane - 16) * (lane - 15))) + (lane - 16) / 4;
    return parts(share, (lane - 24) * (lane - 24) / 2);
}

// The entry that this thread stored for `index`. Its first one is still at hand.
DEVICE attention_entry stored_entry(const attention_params &p, int index,
                                    const attention_entry &first) {
    return index < THREADS ? first : index < entry_count(p) ? p.table[index] : attention_entry{};
}

// Stores the entries, and estimates the batch with nothing split.
DEVICE estimate read_requests(const attention_params &p, attention_entry &first) {
    __shared__ int scan_slots[WARPS];
    __shared__ estimate slots[WARPS];
    block_scan scan = {scan_slots, 0};
    estimate whole = {};
    for (int base = 0; base < entry_count(p); base += THREADS) {
        const int index = base + threadIdx.x;
        const attention_entry entry = read_entry(p, index, scan);
        if (base == 0)
            first = entry;
        else if (index < entry_count(p))
            p.table[index] = entry;
        whole = combine_estimates{}(whole, estimate_of(p, shape_of(p, entry), 1));
        __syncthreads();
    }
    return block_reduce(whole, combine_estimates{}, estimate{}, slots);
}

DEVICE float choose_piece(const attention_params &p, const attention_entry &first, float longest,
                          float share) {
    __shared__ request_shape shapes[THREADS];
    __shared__ estimate by_warp[WARPS][32];
    const float piece = candidate_piece(longest, share);
    estimate all = {};
    for (int base = 0; base < entry_count(p); base += THREADS) {
        shapes[threadIdx.x] = shape_of(p, stored_entry(p, base + threadIdx.x, first));
        __syncthreads();
#pragma unroll 1
        for (int i = threadIdx.x / 32; i < min(entry_count(p) - base, THREADS); i += WARPS)
            all = combine_estimates{}(
                all, estimate_of(p, shapes[i], splits_for(shapes[i], piece, share)));
        by_warp[threadIdx.x / 32][lane_id()] = all;
        __syncthreads();
    }
    all = {};
#pragma unroll 4
    for (int warp = 0; warp < WARPS; warp++)
        all = combine_estimates{}(all, by_warp[warp][lane_id()]);
    // Times are positive, so their bits are in order. The low ones carry the lane.
    const u32 rank = __float_as_uint(running_time(p, all)) & ~31u | lane_id();
    return __shfl_sync(ALL_LANES, piece, __reduce_min_sync(ALL_LANES, rank) % 32);
}

DEVICE void write_table(const attention_params &p, const attention_entry &first, float piece,
                        float share) {
    __shared__ int slots[4][WARPS];
    block_scan items = {slots[0], 0}, merged = {slots[1], 0}, partials = {slots[2], 0};
    block_scan narrow = {slots[3], 0};
    for (int base = 0; base < entry_count(p); base += THREADS) {
        const int index = base + threadIdx.x;
        attention_entry entry = stored_entry(p, index, first);
        entry.splits = int(splits_for(shape_of(p, entry), piece, share));
        entry.end_item = items(items_of(p, entry), add{}).through;
        const bool is_narrow = entry.tokens * p.group.value <= 1 << (p.log2_tile_rows - 1);
        entry.end_narrow = narrow(is_narrow ? items_of(p, entry) : 0, add{}).through;
        entry.end_merged = merged(merged_of(entry), add{}).through;
        entry.end_partial = partials(partials_of(p, entry), add{}).through;
        if (index < entry_count(p))
            p.table[index] = entry;
    }
    if (threadIdx.x > 0)
        return;
    // Rounded up, the share gives exactly as many narrow tickets as there are such items.
    const bool mixed = narrow.carry > 0 && narrow.carry < items.carry;
    p.queue->narrow_share = mixed ? u32(((u64(narrow.carry) << 32) - 1) / items.carry + 1) : 0;
    p.queue->ticket = p.workers;
}

// Memory would stand idle while the plan is made. So for short queries the planner has more blocks,
// which start bringing into L2 the last keys of the first requests, where the first items begin.
DEVICE void prefetch_keys(const attention_params &p, int request, int kv_head) {
#if __CUDA_ARCH__ >= 900
    int first_page;
    const int key = read_keys(p, request, first_page) - 1 - int(threadIdx.x / 2);
    if (key < 0 || threadIdx.x / 2 >= PREFETCHED_KEYS)
        return;
    const cache_rows &cache = threadIdx.x % 2 ? p.v : p.k;
    if (const char *row = address_of(p, cache, place_of_key(p, first_page, key), kv_head))
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(row), "r"(2 * p.dim));
#endif
}

KERNEL void __launch_bounds__(THREADS) attention_plan(PARAMS(attention_params) p) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    if (blockIdx.x > 0)
        return prefetch_keys(p, (blockIdx.x - 1) / p.kv_heads, (blockIdx.x - 1) % p.kv_heads);
    attention_entry first;
    const estimate whole = read_requests(p, first);
    const float share = __fdividef(whole.work, p.workers), longest = floorf(whole.longest_item);
    const bool balanced = running_time(p, whole) <= CLOSE_ENOUGH * share + SEARCH_COST;
    write_table(p, first, balanced ? longest : choose_piece(p, first, longest, share), share);
}
