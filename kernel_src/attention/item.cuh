// Handing out items to persistent blocks. Which block takes an item may vary from run to run; what
// the item is does not, so neither does the result.
#pragma once

#include "attention/table.cuh"

struct alignas(16) work_item {
    int steps; // 0: nothing is left to do
    int kv_head;
    int first_row, rows; // first_row counts from q's first token
    key_range keys;      // block i starts at keys.begin + i * block keys
    key_range unmasked;  // every row sees these
    int first_page;
    int lead; // a token's position among the keys, less its index in q
    int first_token;
    int splits, first_partial; // of this split
    bool spoiled;              // its rows are NaN
};

// Within a request, a stream is one split of one KV head, and its tiles share their keys. Streams
// are taken in bands that fill the GPU about twice, so that the keys in use fit L2, and a band's
// last tiles go first, since under a causal mask they are the longest.
DEVICE void place_item(const attention_params &p, const attention_entry &entry, int index,
                       int &tile, int &stream) {
    const u32 tiles = tile_count(p, entry), streams = p.kv_heads * entry.splits;
    u32 width = streams, first = 0, within = index;
    if (tiles * streams > 4u * p.workers) {
        const u32 band = (2 * p.workers + tiles - 1) / tiles;
        first = index / (band * tiles) * band;
        within -= first * tiles;
        width = min(band, streams - first);
    }
    tile = tiles - 1 - within / width;
    stream = first + within % width;
}

DEVICE work_item describe_item(const attention_params &p, const attention_entry &entry, int index) {
    int tile, stream;
    place_item(p, entry, index, tile, stream);
    const tile_extent at = extent_of(p, entry, tile);
    work_item item;
    item.kv_head = stream;
    item.keys = keys_seen(p, entry.keys, at.first_position, at.last_position);
    item.first_partial = entry.end_partial - partials_of(p, entry);
    if (entry.splits > 1) {
        const u32 split = u32(stream) / p.kv_heads, steps = step_count(p, item.keys);
        const u32 each = steps / entry.splits, longer = steps % entry.splits;
        item.kv_head -= split * p.kv_heads;
        item.keys.begin += (split * each + min(split, longer)) << p.log2_block_keys;
        const int span = (each + (split < longer)) << p.log2_block_keys;
        item.keys.end = min(item.keys.end, item.keys.begin + span);
        item.first_partial += split;
    }
    item.steps = step_count(p, item.keys);
    item.unmasked = keys_seen(p, item.keys.end, at.last_position, at.first_position);
    item.first_row = entry.first_token * p.group.value + at.first_row;
    item.rows = at.rows;
    item.first_page = entry.first_page;
    item.lead = entry.keys - entry.tokens - entry.first_token;
    item.first_token = entry.first_token;
    item.splits = entry.splits;
    item.spoiled = entry.keys < 0;
    return item;
}

// The number of this block's item in `round`, valid in lane 0. Without the planner's counter, items
// are dealt back and forth, which evens out lengths that fall.
DEVICE int draw_ticket(const attention_params &p, int round) {
    if (p.direct_splits > 0 || round == 0)
        return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    return lane_id() == 0 ? atomicInc(&p.queue->ticket, ~0u) : 0;
}

// One warp writes the ticket's item to shared memory. Narrow items are bound by memory and wide
// ones by arithmetic, so in a batch with both the tickets go through the two kinds side by side.
DEVICE void publish_item(const attention_params &p, const attention_entry *table, int ticket,
                         work_item &item) {
    ticket = __shfl_sync(ALL_LANES, ticket, 0);
    const u32 share = p.direct_splits == 0 && p.total_q > p.batch ? p.queue->narrow_share : 0;
    const int earlier = __umulhi(ticket, share);
    const bool narrow = __umulhi(ticket + 1, share) > earlier;
    const int index = narrow ? earlier : ticket - earlier;
    const auto total = [&](const attention_entry &entry) {
        const int narrow_items = share > 0 ? entry.end_narrow : 0;
        return narrow ? narrow_items : entry.end_item - narrow_items;
    };
    const attention_entry *found = find_entry(p, table, index, total);
    if (lane_id() != 0)
        return;
    if (found)
        item = describe_item(p, *found, index - (total(*found) - items_of(p, *found)));
    else
        item.steps = 0;
}

struct row_place {
    int token, head;
};

// Row `row` of the item's tile.
DEVICE row_place place_of(const attention_params &p, const work_item &item, int row) {
    const int token = divide(item.first_row + row, p.group);
    return {token, item.first_row + row + (item.kv_head - token) * p.group.value};
}

DEVICE char *address_of(const token_rows &tensor, row_place at) {
    return tensor.data + at.token * tensor.token_stride + at.head * tensor.head_stride;
}
