/* Attention of a ragged batch of queries over a paged KV cache, with grouped query heads. Prefill,
 * decode and any mix of them are the same call, with no planning step. exec.h has the rules that
 * all ops share.
 *
 * Request b has the rows qo_indptr[b] to qo_indptr[b + 1] of q, and the keys in the pages
 * kv_indices[kv_indptr[b]] to kv_indices[kv_indptr[b + 1]], ends excluded. Query head h reads KV
 * head h / (heads / kv_heads). With s[j] = sm_scale * q . k[j] over the keys that a query sees,
 *
 *     out = sum of softmax(s)[j] * v[j]
 *     lse = log2(sum of exp(s[j]))
 *
 * The last query is aligned with the last key: query i stands at p = i + kv_len - q_len. It sees
 * key j if j <= p and, with a window, j >= p - window_left. A row that sees no key, and a row of
 * no request, gets out 0 and lse -inf.
 *
 * q is fp16 or bf16, and dim is 64, 128 or 256. The last dimension of q, out and the caches has
 * stride 1, and on a GPU each of their rows is aligned to 16 bytes. Other strides are free, so q
 * may be a slice of a fused QKV and a cache a transposed view of the (pages, kv_heads, page_size,
 * dim) layout.
 *
 * Unlisted pages, and slots past a last page's length, never matter. A V that is not finite may
 * spoil the rows of the requests that list it. An index out of range (a page, a last page's length,
 * an indptr that decreases or passes its tensor's end) makes the rows that it affects NaN on a GPU;
 * on the host, and with GEOK_CHECK=1, the call fails with GEOK_ERR_INDEX. */
#ifndef GEOK_PAGED_ATTENTION_H
#define GEOK_PAGED_ATTENTION_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

/* Queries also see the keys after them. A window still applies. */
#define GEOK_ATTENTION_NOT_CAUSAL 1U
/* lse is a natural logarithm. */
#define GEOK_ATTENTION_NATURAL_LSE 2U

typedef struct geok_paged_attention_args {
    size_t struct_size;
    const geok_tensor *q;          /* (total_q, heads, dim) */
    const geok_tensor *k_cache;    /* (pages, page_size, kv_heads, dim), in q's dtype */
    const geok_tensor *v_cache;    /* like k_cache */
    const geok_tensor *qo_indptr;  /* (batch + 1), int32 */
    const geok_tensor *kv_indptr;  /* (batch + 1), int32 */
    const geok_tensor *kv_indices; /* (n), int32; entries past kv_indptr[batch] never matter */
    /* Optional: (batch), int32, from 1 to page_size. Absent means full pages. It is ignored for a
     * request with no pages. */
    const geok_tensor *kv_last_page_len;
    const geok_tensor *out;  /* like q */
    const geok_tensor *lse;  /* optional output: (total_q, heads), fp32 */
    geok_scalar sm_scale;    /* a finite value; absent means 1 / sqrt(dim) */
    geok_scalar window_left; /* a whole value, 0 or more; absent or -1 means no window */
    uint64_t flags;
} geok_paged_attention_args;

#define GEOK_PAGED_ATTENTION_ARGS_INIT                                                           \
    {                                                                                            \
        sizeof(geok_paged_attention_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, \
            GEOK_SCALAR_NONE, GEOK_SCALAR_NONE, 0                                                \
    }

/* The host never reads the lengths, so a captured graph stays right when they change. Needs a
 * workspace, which does not grow with the number of keys. */
GEOK_API geok_status geok_paged_attention(const geok_paged_attention_args *args,
                                          const geok_exec *exec);

GEOK_END_DECLS

#endif
