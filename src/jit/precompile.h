/* Fills the cache with a list of kernels, on several threads. */
#ifndef GEOK_JIT_PRECOMPILE_H
#define GEOK_JIT_PRECOMPILE_H

#include <geok/runtime.h>

#include "jit/obtain.h"

/* One target of a precompile, and what builds for it. */
typedef struct geok_order {
    geok_audience audience;
    geok_target target;
    const geok_compiler *compiler; /* NULL: any cached entry that the audience can load will do */
    char *why_no_compiler;
} geok_order;

typedef struct geok_precompile_plan {
    geok_setup *setup;
    geok_kernel *const *kernels;
    size_t kernel_count;
    const geok_order *orders;
    size_t order_count;
    size_t jobs;
    geok_progress_callback progress;
    void *user;
} geok_precompile_plan;

/* Goes on past a kernel that fails, but stops when the cache does. The status and message are the
 * first failure's. `result` is filled either way. */
geok_status geok_precompile_run(const geok_precompile_plan *plan, geok_precompile_result *result);

#endif
