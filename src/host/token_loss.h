/* BNPO and GRPO on the host. */
#ifndef GEOK_HOST_TOKEN_LOSS_H
#define GEOK_HOST_TOKEN_LOSS_H

#include <geok/token_loss.h>

/* What the counted tokens' losses are averaged over. */
typedef enum geok_token_mean {
    GEOK_MEAN_OF_TOKENS,   /* BNPO */
    GEOK_MEAN_OF_SEQUENCES /* GRPO */
} geok_token_mean;

/* Takes checked arguments, in which logprobs and grad may also be fp64, and grad may be NULL. */
void geok_host_token_loss(const geok_token_loss_args *args, geok_token_mean mean);

#endif
