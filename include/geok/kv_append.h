/* Writes new keys and values into a paged KV cache. exec.h has the rules that all ops share.
 *
 *     k_cache[slots[i] / page_size, slots[i] % page_size] = k[i],  and likewise for v
 *
 * Rows are copied bit for bit, and the rest of the caches is left as it is. k is fp32, fp16 or
 * bf16, of any dim. The last dimension of k, v and the caches has stride 1; the others have any
 * strides.
 *
 * A slot of -1 is skipped, as for the padding of a captured graph. A GPU also skips any other slot
 * outside the cache; on the host, and with GEOK_CHECK=1, that fails with GEOK_ERR_INDEX. A slot
 * that is named twice ends with a mixture of its rows. */
#ifndef GEOK_KV_APPEND_H
#define GEOK_KV_APPEND_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

typedef struct geok_kv_append_args {
    size_t struct_size;
    const geok_tensor *k;       /* (tokens, kv_heads, dim) */
    const geok_tensor *v;       /* like k; optional, together with v_cache */
    const geok_tensor *slots;   /* (tokens), int32 or int64 */
    const geok_tensor *k_cache; /* (pages, page_size, kv_heads, dim), in k's dtype; updated */
    const geok_tensor *v_cache; /* like k_cache; updated */
} geok_kv_append_args;

#define GEOK_KV_APPEND_ARGS_INIT \
    { sizeof(geok_kv_append_args), NULL, NULL, NULL, NULL, NULL }

/* Needs no workspace. */
GEOK_API geok_status geok_kv_append(const geok_kv_append_args *args, const geok_exec *exec);

GEOK_END_DECLS

#endif
