/* The kernels of BNPO and GRPO, and the choice among them. */
#ifndef GEOK_OPS_TOKENS_VARIANTS_H
#define GEOK_OPS_TOKENS_VARIANTS_H

#include <geok/token_loss.h>

#include "core/tensor.h"
#include "ops/common/catalogue.h"

extern geok_variant geok_token_loss_variants[15];

/* The kernels take a sequence's tokens four at a time. `shape` is (batch, tokens). */
static inline int64_t geok_quad_count(const int64_t shape[2]) {
    return shape[0] * geok_ceil_div(shape[1], 4);
}

/* The fastest loss kernel that can take these checked arguments: the `small` one, or the grid's. */
geok_variant *geok_token_loss_variant(const geok_token_loss_args *args, bool small);

geok_variant *geok_token_count_variant(void);

#endif
