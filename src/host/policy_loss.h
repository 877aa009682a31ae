/* The policy loss from logits on the host. */
#ifndef GEOK_HOST_POLICY_LOSS_H
#define GEOK_HOST_POLICY_LOSS_H

#include <geok/policy_loss.h>

#include "host/token_loss.h"

/* The options of the loss, without logprobs and grad. */
geok_token_loss_args geok_policy_options(const geok_policy_loss_args *args);

static inline geok_token_mean geok_policy_mean(const geok_policy_loss_args *args) {
    return args->loss_type == GEOK_LOSS_GRPO ? GEOK_MEAN_OF_SEQUENCES : GEOK_MEAN_OF_TOKENS;
}

/* Takes checked arguments, whose ids are in range and whose grad may be NULL. */
geok_status geok_host_policy_loss(const geok_policy_loss_args *args);

#endif
