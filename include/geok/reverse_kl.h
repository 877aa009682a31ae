/* Reverse KL divergence between two sets of logits, for distillation. exec.h has the rules that all
 * ops share.
 *
 *     p    = softmax(student / temperature),   q = softmax(teacher / temperature)
 *     KL   = sum(p * (ln p - ln q))                      for each row, and not clamped at 0
 *     loss = sum(KL over counted rows) / max(number of counted rows, 1)
 *     grad = grad_scale * d loss / d student
 *
 * Logits are fp32, fp16 or bf16, and 1 <= V <= 2^30. Their last dimension has stride 1; the others
 * have any strides. A row that is not counted is never read.
 *
 * A student logit of -inf adds nothing. A finite one against a teacher's -inf makes the row's KL
 * +inf, and its gradient is then not finite. A counted row that holds NaN or +inf, or only -inf,
 * gives NaN. */
#ifndef GEOK_REVERSE_KL_H
#define GEOK_REVERSE_KL_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

typedef struct geok_reverse_kl_args {
    size_t struct_size;
    const geok_tensor *student;  /* (..., V) */
    const geok_tensor *teacher;  /* (..., V); fastest in the student's dtype */
    const geok_tensor *mask;     /* optional: (...) */
    const geok_tensor *loss;     /* output: one fp32 element */
    const geok_tensor *token_kl; /* optional output: (...), fp32; 0 where not counted */
    const geok_tensor *grad;     /* output: like student; may be student */
    double temperature;          /* positive and finite */
    /* Optional, a value or a pointer: replaces the loss's divisor. 0 makes loss and grad 0. */
    geok_scalar denominator;
    geok_scalar grad_scale; /* optional, a value or a pointer; applied before rounding */
} geok_reverse_kl_args;

#define GEOK_REVERSE_KL_ARGS_INIT                                                                \
    {                                                                                            \
        sizeof(geok_reverse_kl_args), NULL, NULL, NULL, NULL, NULL, NULL, 1.0, GEOK_SCALAR_NONE, \
            GEOK_SCALAR_NONE                                                                     \
    }

/* The loss and its gradient. Needs a workspace of a few bytes for each row. */
GEOK_API geok_status geok_reverse_kl(const geok_reverse_kl_args *args, const geok_exec *exec);

/* The loss alone: grad and grad_scale are ignored. */
GEOK_API geok_status geok_reverse_kl_fwd(const geok_reverse_kl_args *args, const geok_exec *exec);

GEOK_END_DECLS

#endif
