/* BNPO and GRPO: clipped policy losses on per-token log-probabilities. exec.h has the rules that
 * all ops share. With lp = logprobs, A = advantages, w = weights and m = mask:
 *
 *     ratio = exp(lp - old_logprobs)
 *     d     = ref_logprobs - lp
 *     kl    = expm1(d) - d
 *     x     = -w * min(ratio * A, clamp(ratio, 1 - epsilon, 1 + epsilon_high) * A) + beta * kl
 *
 *     bnpo  = sum(m * x) / max(sum(m), 1)
 *     grpo  = the mean over sequences of each one's own bnpo; an empty sequence adds 0
 *
 * The gradient is for logprobs, and flows at the very edge of the clip. Every input but the mask is
 * fp32, fp16 or bf16, whatever the others are. All tensors may have any strides. */
#ifndef GEOK_TOKEN_LOSS_H
#define GEOK_TOKEN_LOSS_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

/* Positions in `metrics`. Each is a mean over all counted tokens, and 0 if there are none. */
enum geok_metric {
    GEOK_METRIC_KL = 0,        /* 0 when beta is 0 */
    GEOK_METRIC_CLIP_LOW = 1,  /* ratio < 1 - epsilon and A < 0 */
    GEOK_METRIC_CLIP_HIGH = 2, /* ratio > 1 + epsilon_high and A > 0 */
    GEOK_METRIC_CLIP = 3,      /* either */
    GEOK_METRIC_COUNT = 4
};

typedef struct geok_token_loss_args {
    size_t struct_size;
    const geok_tensor *logprobs; /* (batch, tokens) */
    /* Optional: (batch, tokens). Without it the ratio is 1, and still has its gradient. */
    const geok_tensor *old_logprobs;
    const geok_tensor *ref_logprobs; /* (batch, tokens); needed, and read, only if beta is not 0 */
    const geok_tensor *advantages;   /* (batch), (batch, 1) or (batch, tokens) */
    const geok_tensor *mask;         /* (batch, tokens); optional for BNPO */
    const geok_tensor *weights;      /* optional: (batch), (batch, 1) or (batch, tokens) */
    const geok_tensor *loss;         /* output: one fp32 element */
    const geok_tensor *grad;         /* output: like logprobs */
    const geok_tensor *metrics;      /* optional output: (GEOK_METRIC_COUNT), fp32 */
    double epsilon;                  /* 0 or more; infinity turns that side of the clip off */
    geok_scalar epsilon_high;        /* a value like epsilon, which is its default */
    double beta;                     /* finite */
    /* BNPO only: a value, 0 or more, or a pointer, whose number is taken unchecked. It replaces
     * max(sum(m), 1), as for TRL's dapo and dr_grpo or a token count shared by ranks. If it is 0,
     * so are the loss and the gradient. */
    geok_scalar denominator;
    /* A finite value or a pointer, by default 1. It multiplies the gradient before rounding. */
    geok_scalar grad_scale;
} geok_token_loss_args;

typedef geok_token_loss_args geok_bnpo_loss_args;
typedef geok_token_loss_args geok_grpo_loss_args;

#define GEOK_TOKEN_LOSS_ARGS_INIT                                                                \
    {                                                                                            \
        sizeof(geok_token_loss_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0.2, \
            GEOK_SCALAR_NONE, 0.0, GEOK_SCALAR_NONE, GEOK_SCALAR_NONE                            \
    }
#define GEOK_BNPO_LOSS_ARGS_INIT GEOK_TOKEN_LOSS_ARGS_INIT
#define GEOK_GRPO_LOSS_ARGS_INIT GEOK_TOKEN_LOSS_ARGS_INIT

/* The loss and its gradient. A small call is one kernel; a larger one needs a workspace. */
GEOK_API geok_status geok_bnpo_loss(const geok_bnpo_loss_args *args, const geok_exec *exec);
GEOK_API geok_status geok_grpo_loss(const geok_grpo_loss_args *args, const geok_exec *exec);

/* The loss and the metrics alone. They ignore grad and grad_scale. */
GEOK_API geok_status geok_bnpo_loss_fwd(const geok_bnpo_loss_args *args, const geok_exec *exec);
GEOK_API geok_status geok_grpo_loss_fwd(const geok_grpo_loss_args *args, const geok_exec *exec);

GEOK_END_DECLS

#endif
