/* The built-in ops and their kernels.
 *
 * Each file src/ops/<name>.c is an op, and defines `const geok_op geok_op_<name>`. The build lists
 * them as GEOK_OPS(X) in op_list.h, so an op without its kernels, self-test or benchmark does not
 * link. */
#ifndef GEOK_OPS_COMMON_CATALOGUE_H
#define GEOK_OPS_COMMON_CATALOGUE_H

#include "core/error.h"
#include "jit/jit.h"
#include "op_list.h"

typedef struct geok_variant_table {
    geok_variant *variants;
    size_t count;
} geok_variant_table;

#define GEOK_VARIANT_TABLE(array) \
    { (array), GEOK_COUNT(array) }

typedef struct geok_op {
    const char *name;
    /* Every kernel that any call of the op can launch. Ops may share a table; unused ones are 0. */
    geok_variant_table tables[4];
} geok_op;

#define GEOK_DECLARE_OP(name) extern const geok_op geok_op_##name;
GEOK_OPS(GEOK_DECLARE_OP)
#undef GEOK_DECLARE_OP

/* The ops in order of name, then NULL. */
extern const geok_op *const geok_catalogue[];

/* A table with a block of rows for each dtype is indexed by this: fp32, fp16, bf16. */
static inline size_t geok_float_index(int32_t dtype) {
    return (size_t)(dtype - GEOK_F32);
}

#endif
