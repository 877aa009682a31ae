/* Gets a kernel's cubin: from a cache, or else from a compiler. */
#ifndef GEOK_JIT_OBTAIN_H
#define GEOK_JIT_OBTAIN_H

#include "jit/kernel.h"
#include "jit/setup.h"

/* Who will load a cubin: a visible GPU, or one of a named target. */
typedef struct geok_audience {
    geok_targets targets; /* those that it runs, best first */
    int max_major;        /* its driver's CUDA major version. 0: any */
} geok_audience;

/* `driver_version` is as 12040, or 0 if the driver is not known. */
geok_audience geok_audience_of(int capability, int driver_version);

static inline geok_compiler_need geok_audience_need(const geok_audience *audience) {
    return (geok_compiler_need){&audience->targets, audience->max_major};
}

/* Looks under each target in turn. After a miss the thread's message tells of the gravest cause. */
geok_cache_outcome geok_obtain_cached(const geok_setup *setup, const geok_kernel *kernel,
                                      const geok_audience *audience, bool peek,
                                      geok_cache_hit *hit);

/* The status of such a miss where nothing can compile, and one message for both. */
geok_status geok_obtain_refuse(geok_cache_outcome outcome, const char *miss,
                               const char *why_no_compiler);

/* Chooses a compiler straight after a miss, or refuses so. If it succeeds, the thread's message is
 * still the miss's. `target` may be NULL. */
geok_status geok_obtain_compiler(geok_setup *setup, const geok_audience *audience,
                                 geok_cache_outcome outcome, const geok_compiler **compiler,
                                 geok_target *target);

/* geok_cache_lock_key(), with a warning where the file system has no locks. */
geok_cache_lock geok_obtain_lock(geok_setup *setup, const geok_cache_key *key, int wait_ms);

/* For a first use. It logs a compile, and only warns of a cache that it cannot use. */
geok_status geok_obtain(const geok_kernel *kernel, const geok_cuda_device *gpu,
                        geok_binary *binary);

#endif
