/* Token log-probs and their gradient on the host. */
#ifndef GEOK_HOST_TOKEN_LOGPROBS_H
#define GEOK_HOST_TOKEN_LOGPROBS_H

#include <geok/token_logprobs.h>

/* Both take checked arguments, whose ids are in range. */
void geok_host_token_logprobs(const geok_token_logprobs_args *args);
void geok_host_token_logprobs_backward(const geok_token_logprobs_backward_args *args);

#endif
