/* The public functions of BNPO and GRPO, which differ only in what they average over. */
#ifndef GEOK_OPS_TOKENS_ENTRY_H
#define GEOK_OPS_TOKENS_ENTRY_H

#include "host/token_loss.h"

/* `function` is the name that errors start with; a `fused` one also gives the gradient. */
geok_status geok_call_token_loss(const char *function, geok_token_mean mean, bool fused,
                                 const geok_token_loss_args *args, const geok_exec *exec);

#endif
