/* BNPO or GRPO straight from logits: token_logprobs.h's log-probabilities, token_loss.h's loss on
 * them, and the gradient for the logits. Those headers give the formulas, the options and the rules
 * for logits and ids; exec.h has the rules that all ops share.
 *
 * A token is counted unless its mask is 0 or its id is GEOK_IGNORE_TOKEN. */
#ifndef GEOK_POLICY_LOSS_H
#define GEOK_POLICY_LOSS_H

#include "token_logprobs.h"
#include "token_loss.h"

GEOK_BEGIN_DECLS

typedef enum geok_loss_type {
    GEOK_LOSS_BNPO = 0,
    GEOK_LOSS_GRPO = 1
} geok_loss_type;

typedef struct geok_policy_loss_args {
    size_t struct_size;
    const geok_tensor *logits;       /* (batch, tokens, V), such as a view of logits[:, :-1] */
    const geok_tensor *token_ids;    /* (batch, tokens), int32 or int64 */
    const geok_tensor *old_logprobs; /* optional: (batch, tokens) */
    const geok_tensor *ref_logprobs; /* (batch, tokens); needed, and read, only if beta is not 0 */
    const geok_tensor *advantages;   /* (batch), (batch, 1) or (batch, tokens) */
    const geok_tensor *mask;         /* (batch, tokens); optional for BNPO */
    const geok_tensor *weights;      /* optional: (batch), (batch, 1) or (batch, tokens) */
    const geok_tensor *loss;         /* output: one fp32 element */
    const geok_tensor *grad;         /* output: like logits; may be logits */
    const geok_tensor *metrics;      /* optional output: (GEOK_METRIC_COUNT), fp32 */
    const geok_tensor *logprobs;     /* optional output: (batch, tokens), fp32 */
    const geok_tensor *entropy;      /* optional output: (batch, tokens), fp32 */
    int64_t loss_type;               /* a geok_loss_type */
    double temperature;              /* positive and finite */
    double epsilon;                  /* this and the rest are as in geok_token_loss_args */
    geok_scalar epsilon_high;
    double beta;
    geok_scalar denominator;
    geok_scalar grad_scale;
} geok_policy_loss_args;

#define GEOK_POLICY_LOSS_ARGS_INIT                                                                 \
    {                                                                                              \
        sizeof(geok_policy_loss_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, \
            NULL, NULL, GEOK_LOSS_BNPO, 1.0, 0.2, GEOK_SCALAR_NONE, 0.0, GEOK_SCALAR_NONE,         \
            GEOK_SCALAR_NONE                                                                       \
    }

/* The loss and its gradient. Needs a workspace of a few bytes for each token. */
GEOK_API geok_status geok_policy_loss(const geok_policy_loss_args *args, const geok_exec *exec);

/* All but the gradient: grad and grad_scale are ignored. */
GEOK_API geok_status geok_policy_loss_fwd(const geok_policy_loss_args *args, const geok_exec *exec);

GEOK_END_DECLS

#endif
