/* The log-probability of one token in each row of logits, with the row's entropy and log-sum-exp,
 * in one read. exec.h has the rules that all ops share.
 *
 *     lse      = ln(sum(exp(logits / temperature)))
 *     ln p     = logits / temperature - lse
 *     logprobs = (ln p)[token_ids]
 *     entropy  = -sum(p * ln p)
 *
 * Logits are fp32, fp16 or bf16, and 1 <= V <= 2^30. Their last dimension has stride 1; the others
 * have any strides. A logit of -inf has probability 0. A counted row that holds NaN or +inf, or
 * only -inf, gives NaN.
 *
 * A row is counted unless its mask is 0 or its id is GEOK_IGNORE_TOKEN. One that is not counted is
 * never read, and all its results are 0. Any other id outside [0, V) makes the row's results NaN on
 * a GPU; on the host, and with GEOK_CHECK, the call fails with GEOK_ERR_INDEX. */
#ifndef GEOK_TOKEN_LOGPROBS_H
#define GEOK_TOKEN_LOGPROBS_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

#define GEOK_IGNORE_TOKEN (-100)

/* The last dimension of `stats`, which has stride 1: the row's largest logit M, then
 * ln(sum(exp((logits - M) / temperature))), then the entropy. One fp32 lse would lose the gradient
 * of a confident token and of large logits. */
#define GEOK_TOKEN_STATS 3

typedef struct geok_token_logprobs_args {
    size_t struct_size;
    const geok_tensor *logits;    /* (..., V) */
    const geok_tensor *token_ids; /* (...), int32 or int64 */
    const geok_tensor *mask;      /* optional: (...) */
    const geok_tensor *logprobs;  /* output: (...), fp32 */
    const geok_tensor *entropy;   /* optional output: (...), fp32 */
    const geok_tensor *lse;       /* optional output: (...), fp32 */
    const geok_tensor *stats;     /* optional output, for the backward: (..., 3), fp32 */
    double temperature;           /* positive and finite */
} geok_token_logprobs_args;

#define GEOK_TOKEN_LOGPROBS_ARGS_INIT \
    { sizeof(geok_token_logprobs_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1.0 }

/* A row's results do not depend on the number of rows. Needs no workspace. */
GEOK_API geok_status geok_token_logprobs(const geok_token_logprobs_args *args,
                                         const geok_exec *exec);

typedef struct geok_token_logprobs_backward_args {
    size_t struct_size;
    const geok_tensor *logits; /* these three, and the temperature, are the forward's */
    const geok_tensor *token_ids;
    const geok_tensor *mask;
    const geok_tensor *stats; /* from the forward */
    /* (...), fp32, fp16 or bf16. Either may be absent, and then counts as 0. */
    const geok_tensor *grad_logprobs;
    const geok_tensor *grad_entropy;
    const geok_tensor *grad_logits; /* output: like logits; may be logits */
    double temperature;
    /* Optional, a whole value from 0 to 2^30: logits and grad_logits then hold just V columns of
     * the forward's rows, from this one on, and an id beyond them is no error. */
    geok_scalar first_column;
} geok_token_logprobs_backward_args;

#define GEOK_TOKEN_LOGPROBS_BACKWARD_ARGS_INIT                                                    \
    {                                                                                             \
        sizeof(geok_token_logprobs_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1.0, \
            GEOK_SCALAR_NONE                                                                      \
    }

/* One read and one write. Needs no workspace. */
GEOK_API geok_status geok_token_logprobs_backward(const geok_token_logprobs_backward_args *args,
                                                  const geok_exec *exec);

GEOK_END_DECLS

#endif
