/* Smooth L1 loss, as PyTorch's. exec.h has the rules that all ops share. With d = input - target:
 *
 *     loss = 0.5 * d * d / beta    where |d| < beta
 *            |d| - 0.5 * beta      elsewhere
 *
 * input and target are each fp32, fp16 or bf16, and broadcast against each other without a copy.
 * "The shape" below is the one they broadcast to. All tensors may have any strides. An output of
 * that shape may be the very same view as input, target or upstream. */
#ifndef GEOK_SMOOTH_L1_LOSS_H
#define GEOK_SMOOTH_L1_LOSS_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

/* ATen's numbers. The mean of no elements is NaN, and their sum 0. */
typedef enum geok_reduction {
    GEOK_REDUCTION_NONE = 0,
    GEOK_REDUCTION_MEAN = 1,
    GEOK_REDUCTION_SUM = 2
} geok_reduction;

typedef struct geok_smooth_l1_loss_args {
    size_t struct_size;
    const geok_tensor *input;
    const geok_tensor *target;
    /* Output: one fp32 element. Unreduced, it has the shape, in the inputs' dtype if they share one
     * and else in fp32. The fused entry may leave it out, as a backward pass does. */
    const geok_tensor *loss;
    /* Outputs of the shape, each in its input's dtype or, to be summed over broadcast dimensions
     * later, in fp32. The fused entry needs at least one of them. */
    const geok_tensor *grad;
    const geok_tensor *grad_target;
    /* Optional, and for an unreduced loss only: the gradient that reaches it, by default 1. It is
     * fp32, fp16 or bf16, and broadcasts to the shape. */
    const geok_tensor *upstream;
    int64_t reduction; /* a geok_reduction */
    double beta;       /* 0 or more; 0 gives the L1 loss */
    /* A finite value or a pointer, by default 1. It multiplies the gradients before rounding. */
    geok_scalar grad_scale;
} geok_smooth_l1_loss_args;

#define GEOK_SMOOTH_L1_LOSS_ARGS_INIT                                                              \
    {                                                                                              \
        sizeof(geok_smooth_l1_loss_args), NULL, NULL, NULL, NULL, NULL, NULL, GEOK_REDUCTION_MEAN, \
            1.0, GEOK_SCALAR_NONE                                                                  \
    }

/* The loss and its gradients. A large mean or sum needs a workspace. */
GEOK_API geok_status geok_smooth_l1_loss(const geok_smooth_l1_loss_args *args,
                                         const geok_exec *exec);

/* The loss alone. It ignores grad, grad_target, upstream and grad_scale. */
GEOK_API geok_status geok_smooth_l1_loss_fwd(const geok_smooth_l1_loss_args *args,
                                             const geok_exec *exec);

GEOK_END_DECLS

#endif
