#ifndef GEOK_PARAMS_RMSNORM_H
#define GEOK_PARAMS_RMSNORM_H

#include "params/common.h"

/* What the forward and the backward know of their rows. A team of `lanes` threads takes one row, of
 * which lane l has the 16-byte vectors l, l + lanes, ... Up to 32, `lanes` is a power of two and a
 * block holds several teams; above that it is the block's size. */
typedef struct norm_rows {
    long long count;
    long long width;
    const void *weight; /* with none, its dtype is 0 and its offset 1 */
    unsigned char weight_dtype;
    unsigned char round_before_weight;
    unsigned char teams_per_block;
    unsigned char log2_lanes; /* if lanes <= 32; otherwise more than any thread's number has bits */
    int lanes;
    float weight_offset;
    float inverse_width;
} norm_rows;

typedef struct rmsnorm_params {
    norm_rows rows;
    float eps;
    strided_view x, out, rstd, residual, residual_out;
} rmsnorm_params;

/* The most lanes whose registers can each hold this many vectors, with or without a residual. */
#define HELD_LANES(vectors, fused) ((vectors) == 2 ? 256 : (fused) ? 512 : 1024)

/* Each 64-byte line of parameters is a cache miss, which a launch of a few rows feels. All that it
 * takes to start reading is in the first 48 bytes, which end a line. */
typedef struct rmsnorm_flat_params {
    flat_view x;
    norm_rows rows;
    float eps;
    flat_view out, rstd, residual, residual_out;
} rmsnorm_flat_params;

/* The backward queues this many rows ahead in shared memory, with and without grad_residual. Either
 * way it comes to 6 vectors for each that a thread has of a row. */
#define BACKWARD_STAGES(fused) ((fused) ? 2 : 3)
#define BACKWARD_QUEUED_VECS 6

typedef struct rmsnorm_backward_params {
    norm_rows rows;
    /* Each team's share of the weight's gradient, as a row of partial_stride; or NULL. */
    float *partials;
    long long partial_stride;
    strided_view x, rstd, grad_out, grad_residual, grad_x;
} rmsnorm_backward_params;

/* A block adds up this many columns of the partials: one 32-byte sector of each row. */
#define WEIGHT_SUM_COLUMNS 8

typedef struct weight_sum_params {
    const float *partials;
    long long partial_stride;
    long long partial_count;
    long long width;
    void *grad_weight;
    int dtype;
} weight_sum_params;

#endif
