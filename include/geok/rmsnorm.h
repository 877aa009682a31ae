/* RMSNorm over the last dimension. exec.h has the rules that all ops share.
 *
 *     s    = x + residual                    in fp32; just x without a residual
 *     rstd = 1 / sqrt(mean(s * s) + eps)
 *     out  = s * rstd * (weight + weight_offset)
 *
 * x is fp32, fp16 or bf16, of any width. The last dimension of every tensor but rstd has stride 1;
 * the others have any strides. */
#ifndef GEOK_RMSNORM_H
#define GEOK_RMSNORM_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

/* Llama's order: round s * rstd to x's dtype before multiplying by the weight. */
#define GEOK_RMSNORM_ROUND_BEFORE_WEIGHT 1U

typedef struct geok_rmsnorm_args {
    size_t struct_size;
    const geok_tensor *x;      /* (..., width) */
    const geok_tensor *weight; /* optional: (width), in x's dtype or fp32 */
    const geok_tensor *out;    /* like x; may be x */
    /* Optional: like x. It is overwritten with s, unless residual_out is given. */
    const geok_tensor *residual;
    const geok_tensor *residual_out; /* optional: like x, receives s; may be residual */
    const geok_tensor *rstd;         /* optional output: (...), fp32 */
    double eps;                      /* finite and not negative */
    double weight_offset;            /* Gemma's is 1; needs a weight */
    uint64_t flags;
} geok_rmsnorm_args;

#define GEOK_RMSNORM_ARGS_INIT \
    { sizeof(geok_rmsnorm_args), NULL, NULL, NULL, NULL, NULL, NULL, 1e-6, 0.0, 0 }

/* A row's result depends on neither the number of rows nor the row's address. Needs no workspace.
 */
GEOK_API geok_status geok_rmsnorm(const geok_rmsnorm_args *args, const geok_exec *exec);

typedef struct geok_rmsnorm_backward_args {
    size_t struct_size;
    const geok_tensor *x;        /* the forward's x; after a fused residual, the s that it stored */
    const geok_tensor *weight;   /* optional, as in the forward */
    const geok_tensor *rstd;     /* (...), fp32, from the forward */
    const geok_tensor *grad_out; /* like x */
    /* Optional: like x, the gradient that reaches the stored s from its other uses. */
    const geok_tensor *grad_residual;
    /* Like x, the gradient of both x and the residual; may be grad_out. */
    const geok_tensor *grad_x;
    /* Optional: (width), in the weight's dtype or fp32. It is summed in fp32 and rounded once. */
    const geok_tensor *grad_weight;
    double weight_offset;
    uint64_t flags; /* the forward's */
} geok_rmsnorm_backward_args;

#define GEOK_RMSNORM_BACKWARD_ARGS_INIT \
    { sizeof(geok_rmsnorm_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0.0, 0 }

/* Needs a workspace for grad_weight: a few fp32 rows for each multiprocessor. */
GEOK_API geok_status geok_rmsnorm_backward(const geok_rmsnorm_backward_args *args,
                                           const geok_exec *exec);

GEOK_END_DECLS

#endif
