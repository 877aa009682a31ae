/* GPU time of one call: the median of 15 between CUDA events. Before each, a spin kernel keeps the
 * queue ahead of the host and a 128 MiB read flushes L2. */
#ifndef GEOK_TOOLS_STOPWATCH_H
#define GEOK_TOOLS_STOPWATCH_H

#include <geok/geok.h>

typedef struct stopwatch stopwatch;

/* Queues the work to be timed on `stream`. */
typedef geok_status (*stopwatch_work)(void *user, geok_stream stream);

geok_status stopwatch_new(geok_device gpu, stopwatch **watch);
void stopwatch_free(stopwatch *watch);

geok_status stopwatch_time(stopwatch *watch, stopwatch_work work, void *user, double *microseconds);

/* What the GPU can do, by the same method. */
typedef struct gpu_ceilings {
    double empty_kernel_us;
    double copy_bytes_per_us; /* read plus written */
    double read_bytes_per_us;
} gpu_ceilings;

geok_status stopwatch_ceilings(stopwatch *watch, gpu_ceilings *ceilings);

#endif
