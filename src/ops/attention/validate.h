#ifndef GEOK_OPS_ATTENTION_VALIDATE_H
#define GEOK_OPS_ATTENTION_VALIDATE_H

#include "host/paged_attention.h"
#include "ops/common/call.h"

/* Checks a geok_paged_attention_args, and gives sm_scale and window_left their values. */
geok_status geok_attention_validate(geok_call *call, void *raw);

/* For GEOK_CHECK: the host path's check of the indices, on copies of them. */
geok_status geok_attention_check_indices(geok_call *call, const geok_paged_attention_args *args);

#endif
