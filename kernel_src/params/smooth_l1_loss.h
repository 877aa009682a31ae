/* Parameters of the smooth L1 kernels. */
#ifndef GEOK_PARAMS_SMOOTH_L1_LOSS_H
#define GEOK_PARAMS_SMOOTH_L1_LOSS_H

#include "params/common.h"

enum {
    SMOOTH_L1_INPUT,
    SMOOTH_L1_TARGET,
    SMOOTH_L1_UPSTREAM,
    SMOOTH_L1_LOSS, /* unreduced */
    SMOOTH_L1_GRAD,
    SMOOTH_L1_GRAD_TARGET,
    SMOOTH_L1_OPERANDS
};

enum {
    SMOOTH_L1_MOST_THREADS = 1024,
    SMOOTH_L1_VECS = 2 /* of each operand, in flight in a thread of the dense kernel */
};

typedef struct smooth_l1_params {
    long long steps;
    long long row_steps; /* in the innermost dimension */
    long long span;      /* steps for each block */
    void *data[SMOOTH_L1_OPERANDS];
    int dtypes[SMOOTH_L1_OPERANDS]; /* 0: absent */
    float beta, inverse_beta;
    float divisor; /* the number of elements for a mean, else 1 */
    int rank;      /* 1 or more */
    scalar_param grad_scale;
    scalar_param upstream; /* if it is the same everywhere; it is then no operand */
    /* Optional: receives each block's sum, or from a lone block the reduced loss. */
    float *sums;
    struct {
        long long size, strides[SMOOTH_L1_OPERANDS]; /* in bytes */
    } dims[VIEW_MAX_INNER + 1];                      /* innermost first */
} smooth_l1_params;

typedef struct smooth_l1_finish_params {
    const float *sums; /* aligned to 16 bytes */
    float *loss;
    int count;
    float divisor;
} smooth_l1_finish_params;

#endif
