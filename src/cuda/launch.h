/* Loading a cubin and launching its kernel. All but geok_cuda_unload() are for a thread that has
 * entered the GPU. Threads may share a geok_cuda_function, and nothing here locks. */
#ifndef GEOK_CUDA_LAUNCH_H
#define GEOK_CUDA_LAUNCH_H

#include "cuda/device.h"

#define GEOK_OCCUPANCY_MEMOS 32

/* A loaded cubin. It belongs to no context, and serves every GPU that can run it. */
typedef struct geok_cuda_module {
    CUlibrary library;
    CUkernel kernel;
} geok_cuda_module;

/* A module's kernel on one GPU, with what the driver has been told or asked about it. */
typedef struct geok_cuda_function {
    const geok_cuda_device *device;
    CUkernel kernel;
    int max_threads;
    int static_shared;
    _Atomic uint32_t shared_limit; /* dynamic bytes that a launch may ask for now */
    _Atomic bool large_clusters;   /* clusters of more than 8 blocks are allowed */
    _Atomic size_t parameter_size; /* of the first parameter, once it has been checked */
    _Atomic uint64_t occupancy[GEOK_OCCUPANCY_MEMOS];
    _Atomic unsigned occupancy_count;
} geok_cuda_function;

/* The driver keeps its own copy of `cubin`, and trusts it to be whole. */
geok_status geok_cuda_load(const geok_driver *driver, const void *cubin, const char *symbol,
                           geok_cuda_module *module);
void geok_cuda_unload(const geok_driver *driver, const geok_cuda_module *module);

/* Brings the code onto the GPU now, which the driver would leave to the first launch. */
geok_status geok_cuda_place(const geok_cuda_device *device, const geok_cuda_module *module,
                            geok_cuda_function *function);

/* Refuses a kernel whose first parameter is not of `size` bytes, if the driver can tell. */
geok_status geok_cuda_check_parameter(geok_cuda_function *function, size_t size);

/* `parameters` holds a pointer to each. The kernel's limits are raised as the launch needs. */
geok_status geok_cuda_launch(geok_cuda_function *function, const geok_launch *launch,
                             CUstream stream, void **parameters);

/* How many blocks of this shape the whole GPU holds at once. Recent answers are remembered. */
geok_status geok_cuda_resident_blocks(geok_cuda_function *function, const geok_launch *launch,
                                      int *blocks);

#endif
