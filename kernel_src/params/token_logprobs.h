#ifndef GEOK_PARAMS_TOKEN_LOGPROBS_H
#define GEOK_PARAMS_TOKEN_LOGPROBS_H

#include "params/rows.h"

/* Rows of logits and the tokens that they score. */
typedef struct scored_rows {
    row_grid grid;
    strided_view logits;
    row_choice choice;
} scored_rows;

typedef struct token_logprobs_params {
    scored_rows in;
    strided_view logprobs;
    strided_view entropy, lse, stats; /* any may be absent */
} token_logprobs_params;

typedef struct token_logprobs_backward_params {
    scored_rows in;
    long long first_column;
    int windowed; /* whether the tokens may lie outside these columns */
    strided_view stats, grad_logits;
    strided_view grad_logprobs, grad_entropy; /* either may be absent */
} token_logprobs_backward_params;

#endif
