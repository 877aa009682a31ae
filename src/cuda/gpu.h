/* What launchers know of a GPU, and how they describe a launch. */
#ifndef GEOK_CUDA_GPU_H
#define GEOK_CUDA_GPU_H

#include <geok/base.h>

typedef struct geok_gpu {
    int ordinal;
    int capability; /* 90 for 9.0 */
    int sm_count;
    int threads_per_sm;
    int shared_per_block; /* bytes, with the opt-in */
    int shared_per_sm;    /* bytes; each resident block also takes 1 KiB of them */
} geok_gpu;

/* A dimension left at 0 counts as 1, except grid[0]: a grid of no blocks launches nothing. */
typedef struct geok_launch {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t cluster[3];   /* up to 16 blocks on Hopper */
    uint32_t shared_bytes; /* dynamic; the kernel's limit is raised to match */
    /* From sm_90 on, start before the stream's previous kernel ends (programmatic dependent
     * launch). The kernel must call wait_for_previous_kernel() before it touches global memory. */
    bool early;
    /* All blocks are resident at once, or the launch fails. */
    bool cooperative;
} geok_launch;

#endif
