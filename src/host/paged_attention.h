/* Paged attention on host tensors, in double. The arguments have been validated: sm_scale and
 * window_left hold values, the latter GEOK_ATTENTION_NO_WINDOW or less. */
#ifndef GEOK_HOST_PAGED_ATTENTION_H
#define GEOK_HOST_PAGED_ATTENTION_H

#include <geok/paged_attention.h>

#include "params/paged_attention.h"

#define GEOK_ATTENTION_MAX_DIM 256
/* Wider than any request. */
#define GEOK_ATTENTION_NO_WINDOW ATTENTION_LIMIT

/* Checks every index that counts. Only the four index tensors need to be on the host. */
geok_status geok_host_attention_check(const geok_paged_attention_args *args);

geok_status geok_host_paged_attention(const geok_paged_attention_args *args);

#endif
