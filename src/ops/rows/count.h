/* Counting on the GPU the rows that a loss is averaged over. */
#ifndef GEOK_OPS_ROWS_COUNT_H
#define GEOK_OPS_ROWS_COUNT_H

#include "ops/common/call.h"
#include "params/rows.h"

extern geok_variant geok_count_rows_variants[1];

/* The count of `groups` runs of `group_rows` rows each. The caller fills in the pointers. */
count_rows_params geok_row_count(const row_choice *choice, int64_t groups, int64_t group_rows);

/* Of its `counts`; a multiple of 16. */
size_t geok_row_count_bytes(const count_rows_params *count);

/* The kernel after it may be launched `early`. */
geok_status geok_count_rows(geok_call *call, const count_rows_params *count);

#endif
