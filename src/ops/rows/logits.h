/* The arguments that ops on rows of logits have in common. */
#ifndef GEOK_OPS_ROWS_LOGITS_H
#define GEOK_OPS_ROWS_LOGITS_H

#include "ops/common/check.h"
#include "params/token_logprobs.h"

/* Follows geok_check_operands(). */
geok_status geok_check_logits(const char *name, const geok_tensor *logits, double temperature);

/* Checks a tensor of GEOK_TOKEN_STATS values for each row; NULL passes. */
geok_status geok_check_stats(const geok_tensor *stats, const geok_tensor *logits);

/* Under GEOK_CHECK, fails unless every counted id of these GPU tensors is in [0, vocabulary). */
geok_status geok_check_device_ids(geok_call *call, const geok_tensor *token_ids,
                                  const geok_tensor *mask, int64_t vocabulary);

scored_rows geok_scored_rows(const row_grid *grid, const geok_tensor *logits,
                             const geok_tensor *token_ids, const geok_tensor *mask);

#endif
