/* Parameters of the BNPO and GRPO kernels. */
#ifndef GEOK_PARAMS_TOKEN_LOSS_H
#define GEOK_PARAMS_TOKEN_LOSS_H

#include "params/token_terms.h"

enum {
    COUNT_THREADS = 512,
    GRID_THREADS = 256,
    GRID_BLOCKS_PER_SM = 4,
    ALONE_THREADS = 1024, /* at most */
    ALONE_ROWS = 4096,    /* the most sequences in a call that runs as one kernel */
    TOKEN_SUMS = 5        /* floats that each block adds up */
};

/* A mask cut up for counting: each row into `parts` pieces, and each piece given to a team of
 * `lanes` threads, a power of two. */
typedef struct mask_pieces {
    matrix_view mask;
    long long rows; /* 0 if the loss needs no count beforehand */
    long long width;
    /* The bits of a mask element that make it count, repeated to fill eight bytes. */
    unsigned long long value_bits;
    unsigned top_bits; /* the highest bit of each element in a word */
    int log2_size;     /* of an element */
    int length;        /* of a piece; a row's last may be shorter */
    int parts, lanes;
    int by_row; /* a count for each piece, as GRPO needs, and not one for each block */
} mask_pieces;

/* The grid is (parts, groups of rows). */
typedef struct token_count_params {
    mask_pieces pieces;
    long long group; /* rows for each block */
    float *counts;
    unsigned *finished;
} token_count_params;

typedef struct token_loss_params {
    long long width;
    long long steps;                     /* quads, or lone tokens, in a sequence */
    unsigned long long steps_reciprocal; /* (2^64 - 1) / steps */
    long long total_steps;
    long long span; /* steps for each block */
    matrix_view logprobs, grad;
    token_inputs inputs;
    mask_pieces pieces;
    /* What the sum of the losses is divided by, unless `by_count` makes that the number of counted
     * tokens. GRPO's is the batch size, as each loss is first divided by its sequence's count. */
    scalar_param divisor;
    int by_count;
    int count_blocks;
    scalar_param grad_scale;
    float *loss, *metrics;
    long long metrics_stride;
    /* The workspace, if the count kernel ran before. */
    float *counts;
    float *partials;    /* each block's sums */
    unsigned *finished; /* the blocks that have stored theirs */
} token_loss_params;

#endif
