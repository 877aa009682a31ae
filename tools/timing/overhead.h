/* What geok costs the host, measured on RMSNorm at bf16 64 x 2048. */
#ifndef GEOK_TOOLS_OVERHEAD_H
#define GEOK_TOOLS_OVERHEAD_H

#include <geok/geok.h>

/* Host time to queue one call: the mean of 300 in a row, and the median of 15 such runs. */
typedef struct host_times {
    double call_us;
    double bare_launch_us; /* cuLaunchKernel of an empty kernel, timed in turn with it */
} host_times;

geok_status measure_host_times(geok_device gpu, host_times *times);

/* A process's first call, with the context already there, until its result is ready. */
typedef struct first_call {
    double ms;
    bool loaded_nvrtc;
} first_call;

typedef struct first_calls {
    first_call empty_cache; /* with the compiler in the page cache */
    first_call filled_cache;
} first_calls;

/* Each is made by a new copy of this program, on a cache of its own. The copy is started with
 * FIRST_CALL_FLAG, the GPU's number and the cache, and must pass them to make_first_call(). */
#define FIRST_CALL_FLAG "--first-call"
geok_status measure_first_calls(geok_device gpu, first_calls *calls);
geok_status make_first_call(const char *ordinal, const char *cache);

#endif
