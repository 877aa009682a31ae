/* Parameters of the BNPO and GRPO kernels. */
#ifndef GEOK_PARAMS_TOKEN_LOSS_H
#define GEOK_PARAMS_TOKEN_LOSS_H

#include "params/token_terms.h"

enum {
    COUNT_THREADS = 512,
    GRID_THREADS = 256,
    GRID_BLOCKS_PER_SM = 4,
    SMALL_THREADS = 1024, /* at most */
    SMALL_BLOCKS = 16,
    TOKEN_SUMS = 5 /* floats that each block adds up */
};

/* A mask cut up for counting: each row into `parts` pieces, and each piece given to a team of
 * `lanes` threads, a power of two. */
typedef struct mask_pieces {
    matrix_view mask;
    long long rows; /* 0 if there is nothing to count */
    long long width;
    /* The bits of a mask element that make it count, repeated to fill eight bytes. */
    unsigned long long value_bits;
    unsigned top_bits; /* the highest bit of each element in a word */
    int log2_size;     /* of an element */
    int length;        /* of a piece; a row's last may be shorter */
    int parts, lanes;
    int by_row; /* a count for each piece, as GRPO needs, and not one for each block */
} mask_pieces;

/* Where a block of the loss kernel leaves its sums. The count kernel sets every word to NOT_YET, a
 * NaN that no sum is stored as, so each word tells for itself whether it has arrived. */
typedef struct block_report {
    unsigned words[8]; /* two 16-byte vectors; TOKEN_SUMS of them are used */
} block_report;

#define NOT_YET 0xffffffffU

/* The grid is (parts, groups of rows). */
typedef struct token_count_params {
    mask_pieces pieces;
    long long group; /* rows for each block */
    float *counts;
    block_report *reports;
    int report_count;
} token_count_params;

/* What both loss kernels take. */
typedef struct token_loss_params {
    long long width;
    long long steps; /* quads in a sequence */
    matrix_view logprobs, mask, grad;
    token_inputs inputs;
    int mask_log2_size;
    unsigned long long mask_value_bits;
    /* What the sum of the losses is divided by, unless `by_count` makes that the number of counted
     * tokens. GRPO's is the batch size, as `by_row` first divides by each sequence's count. */
    scalar_param divisor;
    int by_count, by_row;
    scalar_param grad_scale;
    float *loss, *metrics;
    long long metrics_stride;
} token_loss_params;

/* The units whose counts are added up to give a token its divisor. */
enum {
    COUNT_LANES,
    COUNT_WARPS,
    COUNT_BLOCKS,
    COUNT_NOTHING
};

typedef struct small_loss_params {
    int batch;
    int log2_team; /* of the threads for a sequence */
    /* Each aligned run of `group` lanes, warps or blocks shares a count. It is a power of two. */
    int level, group;
    token_loss_params loss;
} small_loss_params;

typedef struct grid_loss_params {
    long long total_steps;
    long long span;                      /* quads for each block */
    unsigned long long steps_reciprocal; /* (2^64 - 1) / steps */
    token_loss_params loss;
    const float *counts;
    int parts; /* counts for each sequence if by_row, else for the batch; may be 0 */
    block_report *reports;
} grid_loss_params;

#endif
