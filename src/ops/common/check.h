/* Checks of an op's arguments. Each failure names the argument, its value and the rule. */
#ifndef GEOK_OPS_COMMON_CHECK_H
#define GEOK_OPS_COMMON_CHECK_H

#include "ops/common/call.h"

/* Sets of dtypes. */
#define GEOK_ONLY(dtype) (1U << (dtype))
#define GEOK_HALVES (GEOK_ONLY(GEOK_F16) | GEOK_ONLY(GEOK_BF16))
#define GEOK_FLOATS (GEOK_ONLY(GEOK_F32) | GEOK_HALVES)
#define GEOK_INDICES (GEOK_ONLY(GEOK_I32) | GEOK_ONLY(GEOK_I64))
#define GEOK_ANY_DTYPE (~0U)

enum geok_operand_role {
    GEOK_OPTIONAL = 1,   /* may be NULL */
    GEOK_WRITTEN = 2,    /* must overlap neither itself nor another operand */
    GEOK_ROWS = 4,       /* has a last dimension, whose stride is 1 */
    GEOK_LIKE_FIRST = 8, /* has the shape and dtype of the first operand */
    GEOK_PER_ROW = 16    /* has the shape of the first operand less its last dimension */
};

#define GEOK_MAX_OPERANDS 16

typedef struct geok_operand {
    const char *name;
    const geok_tensor *tensor;
    unsigned dtypes;
    unsigned role;
    /* An input of which this output may be the very same view. Other inputs may be that view too,
     * so the op reads all its inputs at a position before it writes there. */
    const geok_tensor *may_be;
} geok_operand;

/* The one tensor check: presence, rank, sizes, dtype, device, pointer, strides and overlap. The
 * first operand is never optional, and sets call->device. Afterwards no count or byte offset within
 * an operand overflows 63 bits. */
geok_status geok_check_operands(geok_call *call, const geok_operand *operands, size_t count);

/* The following take tensors that passed that check; a NULL tensor passes. `why` finishes the
 * sentence "... but must have shape (3, 4), ": "one value for each column of x". */
geok_status geok_check_shape(const char *name, const geok_tensor *tensor, int64_t rank,
                             const int64_t *shape, const char *why);
/* `layout` names the dimensions: "(batch, tokens)". */
geok_status geok_check_rank(const char *name, const geok_tensor *tensor, int64_t rank,
                            const char *layout);
geok_status geok_check_dtype(const char *name, const geok_tensor *tensor, unsigned dtypes);
/* Exactly one element, at any rank. */
geok_status geok_check_single(const char *name, const geok_tensor *tensor);

/* No range holds NaN. Kernels compute in fp32, so each is judged on the value rounded to fp32. */
typedef enum geok_range {
    GEOK_FINITE,
    GEOK_NOT_NEGATIVE, /* finite too */
    GEOK_POSITIVE,     /* finite too, and so is its reciprocal */
    GEOK_ZERO_TO_INFINITY,
    GEOK_ANY_NUMBER
} geok_range;

geok_status geok_check_number(const char *name, double value, geok_range range);

/* A scalar that is absent, a value in `range`, or a pointer where that is allowed. */
geok_status geok_check_scalar(const geok_call *call, const char *name, const geok_scalar *scalar,
                              geok_range range, bool may_point);

geok_status geok_check_flags(uint64_t flags, uint64_t known);

#endif
