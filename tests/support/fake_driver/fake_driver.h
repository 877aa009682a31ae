/* A libcuda.so.1 for tests. It reads real cubins and refuses what NVIDIA's driver would, but it
 * runs no kernel, and its GPU memory is the heap's. It is set up from the environment as it loads:
 *
 *     FAKE_CUDA_GPUS     the GPUs' capabilities, such as "90,80"; empty for none. Default "90".
 *     FAKE_CUDA_VERSION  the driver's CUDA version. Default 13000.
 *     FAKE_CUDA_FAIL     a function that fails, and its error: "cuInit=803".
 *
 * A test in the same process may change those, and see what was called, through `fake_cuda`. */
#ifndef GEOK_TESTS_FAKE_DRIVER_H
#define GEOK_TESTS_FAKE_DRIVER_H

#include <stdatomic.h>
#include <stdbool.h>

#define FAKE_MAX_GPUS 8

typedef struct fake_launch {
    char symbol[128];
    int cubin_arch; /* 90 for sm_90a */
    int gpu;
    void *context;
    void *stream;
    unsigned grid[3];
    unsigned block[3];
    unsigned cluster[3];
    unsigned shared_bytes;
    bool extended; /* through cuLaunchKernelEx */
    bool early;
    bool cooperative;
} fake_launch;

typedef struct fake_driver {
    int gpu_count;
    int capabilities[FAKE_MAX_GPUS];
    int version;
    char failing[64];
    unsigned failure;
    /* While this stream is being captured, loading and allocating need the relaxed mode. */
    void *capturing;

    atomic_int calls; /* of any function */
    atomic_int inits;
    atomic_int loads;
    atomic_int launches;
    atomic_int attributes_set;
    atomic_int occupancy_queries;
    atomic_int synchronizations;
    /* Made and not yet released. */
    atomic_int libraries;
    atomic_int retained_contexts;
    atomic_int pools;
    atomic_int allocations;

    fake_launch last;
    char refusal[256]; /* why the latest refused call was refused */

    /* The thread's current context, and a new one such as an application might make. */
    void *(*current_context)(void);
    void *(*push_new_context)(int gpu);
} fake_driver;

#endif
