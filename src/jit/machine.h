/* The driver and the visible GPUs, opened on first use and kept until geok_shutdown(). */
#ifndef GEOK_JIT_MACHINE_H
#define GEOK_JIT_MACHINE_H

#include "cuda/device.h"

typedef struct geok_machine {
    geok_driver driver;
    geok_cuda_device gpus[]; /* driver.gpu_count of them, at least one */
} geok_machine;

/* A failure is not remembered. `driver_version`, if not NULL, is set either way: 0 for no driver.
 */
geok_status geok_machine_get(geok_machine **machine, int *driver_version);

/* One visible GPU, however old. */
geok_status geok_machine_gpu(int ordinal, geok_cuda_device **gpu);

/* Refuses a GPU that is too old for geok's kernels. */
geok_status geok_machine_supports(const geok_cuda_device *gpu);

void geok_machine_close(void);

#endif
