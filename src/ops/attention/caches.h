/* What attention and the KV append share: the caches' shapes, and how kernels address rows. An
 * optional tensor that is absent passes the checks, and has NULL data. */
#ifndef GEOK_OPS_ATTENTION_CACHES_H
#define GEOK_OPS_ATTENTION_CACHES_H

#include "ops/common/check.h"
#include "params/paged_rows.h"

/* Checks two caches against each other, and against the dtype and head dim of `rows`, of rank 3. */
geok_status geok_check_caches(const geok_tensor *k_cache, const geok_tensor *v_cache,
                              const char *rows_name, const geok_tensor *rows);

/* Whether each row of the tensor starts on a multiple of 16 bytes. */
bool geok_rows_aligned(const geok_tensor *tensor);

/* Of a tensor whose first dimensions are (tokens, heads), and of a cache. */
token_rows geok_token_rows(const geok_tensor *tensor);
cache_rows geok_cache_rows(const geok_tensor *cache);

#endif
