/* What RMSNorm's forward and backward share: the weight's rules, and how rows are dealt to teams of
 * threads (see norm_rows). */
#ifndef GEOK_OPS_NORM_TEAMS_H
#define GEOK_OPS_NORM_TEAMS_H

#include "ops/common/check.h"
#include "ops/common/params.h"
#include "params/rmsnorm.h"

/* For a tensor with a value for each column, in `dtype` or fp32. */
geok_status geok_norm_check_columns(const char *name, const geok_tensor *tensor, int32_t dtype,
                                    const geok_tensor *x);

geok_status geok_norm_check_weight(const geok_tensor *x, const geok_tensor *weight, double offset,
                                   uint64_t flags);

/* Vectors of 16 bytes in one of x's rows, counting a last partial one. */
int64_t geok_norm_vectors(const geok_tensor *x);

/* Teams in which each lane has `vectors_per_lane`, or more if that takes over `most_lanes`. The
 * choice depends on the width and dtype alone, and with it the order of a row's sum. */
norm_rows geok_norm_rows(const geok_tensor *x, const geok_tensor *weight, double offset,
                         uint64_t flags, int vectors_per_lane, int most_lanes);

static inline int geok_norm_block_size(const norm_rows *rows) {
    return rows->teams_per_block * rows->lanes;
}

/* Whether the weight and these views of rows like x's, listed up to a NULL, are all made of whole,
 * aligned vectors. */
bool geok_norm_whole_vectors(const norm_rows *rows, const strided_view *const *views);

#endif
