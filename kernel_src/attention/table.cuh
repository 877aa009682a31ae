// The table of requests: reading it from the index arrays, which are not trusted, and searching it.
#pragma once

#include "attention/scan.cuh"
#include "common/memory.cuh"
#include "params/paged_attention.h"

DEVICE int divide(int n, const fast_divisor &by) {
    return int((u32(n) + __umulhi(u32(n), by.magic)) >> by.shift);
}

DEVICE int index_at(const index_list &list, int i) {
    return list.data[i * list.stride];
}

DEVICE int entry_count(const attention_params &p) {
    return p.batch + ATTENTION_PADDING_ENTRIES;
}

// qo_indptr, continued with 0 before its start and total_q after its end.
DEVICE int token_bound(const attention_params &p, int i) {
    return i < 0 ? 0 : i > p.batch ? p.total_q : index_at(p.qo_indptr, i);
}

// How many keys request b has, or -1 if that is not a valid question.
DEVICE int read_keys(const attention_params &p, int b, int &first_page) {
    const bool real = b >= 0 && b < p.batch;
    first_page = real ? index_at(p.kv_indptr, b) : 0;
    const int end_page = real ? index_at(p.kv_indptr, b + 1) : 0;
    const int size = p.page_size.value;
    const int last = real && p.last_page_len.data ? index_at(p.last_page_len, b) : size;
    if (first_page < 0 || end_page < first_page || end_page > p.index_count)
        return -1;
    if (end_page == first_page)
        return 0;
    const i64 keys = i64(end_page - first_page - 1) * size + last;
    return last >= 1 && last <= size && keys < ATTENTION_LIMIT ? int(keys) : -1;
}

// Entry `index`, without its splits and totals; past the table's end it is empty. Consecutive
// threads read consecutive entries. An entry owns the tokens by which it raises the running maximum
// of the bounds that are in range, so every token has one owner whatever qo_indptr holds. Where the
// bounds decrease, the requests on both sides are in doubt.
template <class Scan>
DEVICE attention_entry read_entry(const attention_params &p, int index, Scan &scan) {
    const int b = index - 1;
    const int begin = token_bound(p, b), end = token_bound(p, b + 1), next = token_bound(p, b + 2);
    attention_entry entry = {};
    const int keys = read_keys(p, b, entry.first_page);
    const prefix owned = scan(u32(end) <= u32(p.total_q) ? end : 0, larger{});
    const bool sound = begin == owned.before && end == owned.through && u32(next) >= u32(end);
    entry.first_token = owned.before;
    entry.tokens = owned.through - owned.before;
    entry.keys = sound ? keys : -1;
    return entry;
}

DEVICE int tile_count(const attention_params &p, const attention_entry &entry) {
    return (entry.tokens * p.group.value + (1 << p.log2_tile_rows) - 1) >> p.log2_tile_rows;
}

struct key_range {
    int begin, end;
};

// The keys of `keys` that any query from position `first` to `last` sees. With the two swapped,
// those that all of them see.
DEVICE key_range keys_seen(const attention_params &p, int keys, int first, int last) {
    return {max(first - p.behind, 0), min(last + p.ahead + 1, keys)};
}

// A tile with no keys still takes one step, in which everything is masked.
DEVICE int step_count(const attention_params &p, key_range range) {
    return ((max(range.end, range.begin + 1) - range.begin - 1) >> p.log2_block_keys) + 1;
}

// A tile's rows, counted from its request's first, and the positions of the outermost among the
// keys.
struct tile_extent {
    int first_row, rows, first_position, last_position;
};

DEVICE tile_extent extent_of(const attention_params &p, const attention_entry &entry, int tile) {
    const int first = tile << p.log2_tile_rows;
    const int rows = min(entry.tokens * p.group.value - first, 1 << p.log2_tile_rows);
    const int lead = entry.keys - entry.tokens;
    return {first, rows, divide(first, p.group) + lead, divide(first + rows - 1, p.group) + lead};
}

DEVICE int tile_steps(const attention_params &p, const attention_entry &entry, int tile) {
    const tile_extent at = extent_of(p, entry, tile);
    return step_count(p, keys_seen(p, entry.keys, at.first_position, at.last_position));
}

// What the entry adds to each running total.
DEVICE int items_of(const attention_params &p, const attention_entry &entry) {
    return tile_count(p, entry) * p.kv_heads * entry.splits;
}

DEVICE int merged_of(const attention_entry &entry) {
    return entry.splits > 1 ? entry.tokens : 0;
}

DEVICE int partials_of(const attention_params &p, const attention_entry &entry) {
    return merged_of(entry) * p.heads * entry.splits;
}

// Where the first split of a row lies among the partial rows; its other splits follow. `token`
// counts from the request's first.
DEVICE int partial_index(const attention_params &p, int first_partial, int splits, int token,
                         int head) {
    return first_partial + (token * p.heads + head) * splits;
}

// Without the planner, one warp builds the table in `room`, which is shared memory.
DEVICE void build_direct_table(const attention_params &p, attention_entry *room) {
    if (p.direct_splits == 0)
        return;
    const warp_scan scan;
    attention_entry entry = read_entry(p, lane_id(), scan);
    entry.splits = 1;
    if (p.direct_splits > 1) {
        entry.splits = min(p.direct_splits, tile_steps(p, entry, 0));
        entry.end_merged = scan(merged_of(entry), add{}).through;
        entry.end_partial = scan(partials_of(p, entry), add{}).through;
    }
    entry.end_item = scan(items_of(p, entry), add{}).through;
    if (lane_id() < ATTENTION_DIRECT_ENTRIES)
        room[lane_id()] = entry;
    __syncwarp();
}

DEVICE const attention_entry *table_of(const attention_params &p, const attention_entry *room) {
    return p.direct_splits == 0 ? p.table : room;
}

// The first entry whose running total(entry) passes `target`, or null. A whole warp searches, 32
// ways at a time.
template <class Total>
DEVICE const attention_entry *find_entry(const attention_params &p, const attention_entry *table,
                                         int target, Total total) {
    const u32 last = entry_count(p) - 1;
    u32 first = 0;
    for (int shift = (31 - __clz(last)) / 5 * 5; shift >= 0; shift -= 5) {
        const u32 probe = u32(min(first + (u64(lane_id() + 1) << shift) - 1, u64(last)));
        const u32 passed = __ballot_sync(ALL_LANES, total(table[probe]) > target);
        if (passed == 0)
            return nullptr;
        first += u32(__ffs(passed) - 1) << shift;
    }
    return table + first;
}
