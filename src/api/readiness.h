/* What the caches hold and which GPUs can work. Nothing here compiles or writes. */
#ifndef GEOK_API_READINESS_H
#define GEOK_API_READINESS_H

#include "api/selection.h"
#include "jit/machine.h"
#include "jit/obtain.h"

typedef struct geok_coverage {
    geok_target target;
    size_t total;
    size_t cached;
    geok_op_set missing;
    char *problem; /* the gravest cause of a miss other than absence, for free(), or NULL */
} geok_coverage;

/* Counts the selected kernels that have a valid entry which the audience can load. */
geok_coverage geok_cover(const geok_setup *setup, const geok_selection *selection,
                         const geok_audience *audience);

/* Fails unless the GPU is supported, and has every selected kernel cached or else a compiler. */
geok_status geok_judge_gpu(geok_setup *setup, const geok_selection *selection,
                           const geok_cuda_device *gpu);

#endif
