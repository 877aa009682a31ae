#include "ops/attention/schedule.h"

#include <geok/exec.h>

#include "core/tensor.h"

/* Launching the planner, or the merge, takes about as long as this many steps. */
#define LAUNCH_STEPS 2
/* Items dealt out in turn stay well balanced for this many rounds. */
#define DIRECT_ROUNDS 3
/* Room for partial rows: four tiles of 128 x 128 for each multiprocessor. */
#define PARTIAL_ELEMENTS_PER_SM (4 * 128 * 128)

static int64_t rows_per_kv_head(const attention_params *p) {
    return (int64_t)p->total_q * p->group.value;
}

int64_t geok_attention_tiles(const attention_params *p) {
    const int64_t tile_rows = (int64_t)1 << p->log2_tile_rows;
    const int64_t requests = geok_min(geok_max(p->batch, 1), p->total_q);
    const int64_t tiles = (rows_per_kv_head(p) + requests * (tile_rows - 1)) / tile_rows;
    return tiles * p->kv_heads;
}

/* Splits that fill one wave, if they save more than the merge and the partial rows cost. */
static int64_t even_splits(const attention_params *p, int64_t tiles, int64_t steps) {
    const int64_t splits = geok_max(geok_min(p->workers / tiles, steps), 1);
    const bool wide = 2 * rows_per_kv_head(p) * p->kv_heads > tiles << p->log2_tile_rows;
    return steps - geok_ceil_div(steps, splits) > LAUNCH_STEPS + wide ? splits : 1;
}

/* The planner can gain little for a single tile of rows, for items that are short even if one
 * request has all the keys, and for a small batch with hardly more keys than queries. */
int geok_attention_direct_splits(const attention_params *p) {
    const int64_t tiles = geok_attention_tiles(p);
    if (p->batch + ATTENTION_PADDING_ENTRIES > ATTENTION_DIRECT_ENTRIES || tiles == 0)
        return 0;
    const int64_t keys = (int64_t)p->index_count * p->page_size.value;
    const int64_t steps = geok_ceil_div(keys, (int64_t)1 << p->log2_block_keys);
    const int64_t splits = even_splits(p, tiles, steps);
    const bool single = p->batch == 1 && tiles == p->kv_heads && tiles * splits <= p->workers;
    const bool brief = geok_ceil_div(steps, splits) <= 2 * LAUNCH_STEPS;
    const bool prefill = keys <= p->total_q + (int64_t)p->batch * p->page_size.value;
    return single || ((brief || prefill) && tiles <= DIRECT_ROUNDS * p->workers) ? (int)splits : 0;
}

/* Only short queries are bound by memory, and have one tile for each request and KV head. */
int geok_attention_prefetched_items(const attention_params *p, int sm_count) {
    const bool narrow = 2 * rows_per_kv_head(p) <= (int64_t)p->batch << p->log2_tile_rows;
    return narrow ? (int)geok_min((int64_t)p->batch * p->kv_heads, sm_count) : 0;
}

/* The workspace holds the queue, the table, the partial weights and the partial rows. */
typedef struct workspace_layout {
    int64_t table, weights, rows, end;
} workspace_layout;

static int64_t after(int64_t start, int64_t count, size_t size) {
    return geok_round_up(start + count * (int64_t)size, GEOK_WORKSPACE_ALIGNMENT);
}

static workspace_layout lay_out(const attention_params *p) {
    workspace_layout at = {.table = after(0, 1, sizeof *p->queue)};
    at.weights = after(at.table, p->batch + ATTENTION_PADDING_ENTRIES, sizeof *p->table);
    at.rows = after(at.weights, p->partial_capacity, 2 * sizeof(float));
    at.end = after(at.rows, (int64_t)p->partial_capacity * p->dim, sizeof(float));
    return at;
}

/* Even splits make at most one wave of whole tiles, which always fits. The planner keeps within
 * whatever it is given. */
size_t geok_attention_size_workspace(attention_params *p, int sm_count) {
    const int64_t useful = rows_per_kv_head(p) * 4 * geok_max(p->workers, p->kv_heads);
    p->partial_capacity = (int)geok_min(useful, sm_count * PARTIAL_ELEMENTS_PER_SM / p->dim);
    return (size_t)lay_out(p).end;
}

void geok_attention_place_workspace(attention_params *p, char *workspace) {
    const workspace_layout at = lay_out(p);
    p->queue = (attention_queue *)workspace;
    p->table = (attention_entry *)(workspace + at.table);
    p->partial_weights = (float *)(workspace + at.weights);
    p->partial_rows = (float *)(workspace + at.rows);
}
