/* The arguments that every policy loss has, whether it starts from log-probs or from logits. */
#ifndef GEOK_OPS_TOKENS_OPTIONS_H
#define GEOK_OPS_TOKENS_OPTIONS_H

#include "host/token_loss.h"
#include "ops/common/call.h"
#include "params/token_terms.h"

/* Follows geok_check_operands(), and checks all that it does not: the numbers, and the shapes of
 * the tensors against `shape`, which is (batch, tokens). It ignores logprobs and grad, and does not
 * ask for a mask. */
geok_status geok_check_token_options(const geok_call *call, const geok_token_loss_args *args,
                                     const int64_t shape[2], geok_token_mean mean);

/* Of a checked tensor of shape (batch), (batch, 1) or (batch, tokens), or of NULL. */
matrix_view geok_matrix_view(const geok_tensor *tensor);

token_inputs geok_token_inputs(const geok_token_loss_args *args);

#endif
