/* Attention batches as trials, for the workloads and the tests. */
#ifndef GEOK_TOOLS_ATTENTION_BATCH_H
#define GEOK_TOOLS_ATTENTION_BATCH_H

#include <geok/paged_attention.h>

#include "trial/trial.h"

/* One for each request. */
typedef struct lengths {
    const int *of;
    int count;
} lengths;

#define LENGTHS(...) \
    { (const int[]){__VA_ARGS__}, (int)GEOK_COUNT(((const int[]){__VA_ARGS__})) }

/* A field at 0 takes the headline case's value: bf16, 32 heads on 4, dim 128, page size 1. */
typedef struct batch {
    const char *name;
    lengths q_lens, kv_lens;
    int32_t dtype;
    int heads, kv_heads, dim, page_size;
    int pages;         /* in the caches; 0: as many as are listed. With fewer, pages are shared. */
    int spare_tokens;  /* rows of q after the last request's */
    int spare_indices; /* entries of kv_indices after the last request's; they hold -1 */
    bool scattered;    /* every tensor has random strides */
} batch;

/* Binds geok_paged_attention with random normal data and pages in random order. kv_last_page_len is
 * given if pages hold more than one key. */
geok_paged_attention_args *batch_build(trial *t, batch shape);

/* Rewrites the index tensors for other lengths, which must fit the same tensors. */
void batch_set_lengths(trial *t, const geok_paged_attention_args *args, lengths q_lens,
                       lengths kv_lens);

/* Checks every output of a GPU trial that has run against a plain fp32 kernel, for batches too
 * large for the host path. It applies FlashInfer-Bench's rule, which fails an element whose
 * absolute and relative errors both pass 0.01, and to each row of `out` a bound on the error's
 * norm. The tensors must be contiguous and bf16, with dim 128, page size 1 and default options. */
geok_status batch_referee(trial *t, const geok_paged_attention_args *args);

/* The referee's kernel, to precompile. The caller destroys it. */
geok_status batch_referee_kernel(geok_kernel **kernel);

#endif
