/* What a token's policy loss depends on, besides its log-probability. */
#ifndef GEOK_PARAMS_TOKEN_TERMS_H
#define GEOK_PARAMS_TOKEN_TERMS_H

#include "params/common.h"

/* A (batch, tokens) tensor. One with a value for each sequence has a column stride of 0. */
typedef struct matrix_view {
    void *data;
    long long row_stride, column_stride;
    int dtype; /* 0: the tensor is absent */
} matrix_view;

typedef struct token_inputs {
    matrix_view old, ref, advantages, weights; /* ref is absent if beta is 0 */
    float beta;
    /* The logarithms of the clip's edges, rounded inwards: an fp32 log-ratio is beyond one of them
     * exactly when the true ratio is beyond the edge. */
    float log_low, log_high;
} token_inputs;

#endif
