#ifndef GEOK_PARAMS_POLICY_LOSS_H
#define GEOK_PARAMS_POLICY_LOSS_H

#include "params/token_logprobs.h"
#include "params/token_terms.h"

typedef struct policy_loss_params {
    scored_rows in;
    token_inputs inputs;
    unsigned tokens;  /* in a sequence */
    int per_sequence; /* whether each sequence is a group of the divisor's */
    row_divisor divisor;
    scalar_param grad_scale;
    strided_view logprobs;
    strided_view entropy, grad; /* either may be absent */
} policy_loss_params;

#endif
