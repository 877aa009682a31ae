/* The one parameter of attention's kernels: the planner, the two paths and the merge.
 *
 * A row is one query head of one token. The rows that read one KV head are numbered
 * token * group + head % group, and a tile is `tile rows` consecutive ones within a request. A step
 * takes a tile over one block of keys. An item, the unit of scheduling, is a tile with all its keys
 * or with one of several splits of them. */
#ifndef GEOK_PARAMS_PAGED_ATTENTION_H
#define GEOK_PARAMS_PAGED_ATTENTION_H

#include "params/paged_rows.h"

enum {
    /* Rows, and the keys of one request, stay below this, so that positions fit an int. */
    ATTENTION_LIMIT = 1 << 30,
    /* Beside the requests, the table has an entry for the padding before them and after them. */
    ATTENTION_PADDING_ENTRIES = 2,
    /* The longest table that a block builds for itself, without the planner. */
    ATTENTION_DIRECT_ENTRIES = 26,

    ATTENTION_PLAN_THREADS = 512,

    ATTENTION_MERGE_THREADS = 256,
    ATTENTION_MERGE_BLOCKS_PER_SM = 4,
    ATTENTION_MERGE_WAYS = 8, /* the most threads that share the splits of four columns */

    ATTENTION_PORTABLE_THREADS = 128,
    ATTENTION_PORTABLE_BLOCKS_PER_SM = 2,
    ATTENTION_PORTABLE_SLOTS = 3,

    ATTENTION_HOPPER_THREADS = 384,
    ATTENTION_HOPPER_TILE = 128, /* rows of a tile, keys of a block, and the head dim */
    ATTENTION_HOPPER_SLOTS = 6,

    /* Shared memory after the tiles: the direct table, items and barriers. */
    ATTENTION_PORTABLE_CONTROL_BYTES = 1024,
    ATTENTION_HOPPER_CONTROL_BYTES = 2048
};

#define ATTENTION_PORTABLE_ROWS(dim) ((dim) <= 128 ? 128 : 64)
#define ATTENTION_PORTABLE_KEYS(dim) ((dim) <= 128 ? 64 : 32)

/* n / value is (n + (n * magic >> 32)) >> shift, for n below 2^31. */
typedef struct fast_divisor {
    int value;
    unsigned magic;
    int shift;
} fast_divisor;

typedef struct index_list {
    const int *data;
    long long stride; /* in elements */
} index_list;

/* Which requests the items belong to. The entries' tokens cover q exactly once. */
typedef struct attention_entry {
    int first_token, tokens;
    int first_page; /* in kv_indices */
    int keys;       /* -1: its indices are out of range, and its rows are NaN */
    int splits;
    /* Running totals, with this entry: items, those of them that are narrow, tokens that are split,
     * and their partial rows. */
    int end_item, end_narrow, end_merged, end_partial;
} attention_entry;

typedef struct attention_queue {
    unsigned ticket;    /* the next that no block has drawn */
    unsigned apart[31]; /* so that drawing a ticket leaves the next field's line in L1 */
    /* The share of tickets that stand for narrow items, times 2^32. 0 if all are of one kind. */
    unsigned narrow_share;
} attention_queue;

typedef struct attention_params {
    token_rows q, out, lse;
    cache_rows k, v;
    index_list qo_indptr, kv_indptr, kv_indices, last_page_len;
    int batch, total_q, index_count;
    unsigned pages;
    int heads, kv_heads, dim, dtype;
    fast_divisor group, page_size;

    int ahead, behind; /* a query at p sees the keys from p - behind to p + ahead */
    float sign, scale; /* their product is sm_scale * log2(e), and `scale` is positive */
    float lse_scale;   /* 1, or ln 2 */

    int log2_tile_rows, log2_block_keys;
    int workers; /* blocks of the attention kernel that the GPU holds at once */
    /* 0: the planner has filled `table` and `queue`. Otherwise each block builds the table, with
     * at most this many splits, and the items are dealt out in turn. */
    int direct_splits;
    int partial_capacity; /* rows */

    attention_queue *queue;
    attention_entry *table;
    float *partial_weights; /* (capacity, 2): each row's running top and sum */
    float *partial_rows;    /* (capacity, dim), not yet divided by the sum */
} attention_params;

#endif
