/* The cases that BNPO and GRPO share. */
#ifndef GEOK_TOOLS_WORKLOADS_TOKEN_LOSS_H
#define GEOK_TOOLS_WORKLOADS_TOKEN_LOSS_H

#include <geok/token_loss.h>

#include "workloads/workload.h"

typedef struct token_loss_case {
    const char *name;
    int64_t batch, tokens;
    int32_t dtype, mask_dtype;
    bool forward, metrics;
} token_loss_case;

/* A call on random data, with old log-probs and beta = 0.04. A tenth of the tokens are clipped and
 * a fifth are masked. The advantages repeat every four sequences. */
geok_token_loss_args *token_loss_build(trial *t, bool grpo, const token_loss_case *c);

void token_loss_build_self_test(trial *t, bool grpo);
const char *token_loss_case_name(size_t index);
geok_status token_loss_prepare_case(trial *t, bool grpo, size_t index, workload_cost *cost);

#endif
