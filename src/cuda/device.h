/* One GPU: its properties, its context and its memory. Threads may share a geok_cuda_device. */
#ifndef GEOK_CUDA_DEVICE_H
#define GEOK_CUDA_DEVICE_H

#include "cuda/driver.h"
#include "cuda/gpu.h"

typedef struct geok_cuda_device {
    geok_gpu gpu;
    char name[128];
    const geok_driver *driver;
    CUdevice handle;
    _Atomic CUcontext primary; /* retained when a thread first comes without a context */
    _Atomic CUmemoryPool pool; /* made when an op first comes without a workspace */
} geok_cuda_device;

/* Reads the GPU's properties. It makes no context. */
geok_status geok_cuda_open(geok_cuda_device *device, const geok_driver *driver, int ordinal);
void geok_cuda_close(geok_cuda_device *device);

/* Keeps the thread's context if it is on this GPU, and else pushes the primary one. */
geok_status geok_cuda_enter(geok_cuda_device *device, bool *pushed);
void geok_cuda_leave(const geok_cuda_device *device, bool pushed);

/* The rest are for a thread that has entered. */

geok_status geok_cuda_is_capturing(const geok_cuda_device *device, CUstream stream,
                                   bool *capturing);

geok_status geok_cuda_pool_take(geok_cuda_device *device, size_t bytes, CUstream stream,
                                void **memory);
geok_status geok_cuda_pool_return(const geok_cuda_device *device, void *memory, CUstream stream);

/* Queues a copy with at least one end on a GPU. If the other is the host's, it waits for it. */
geok_status geok_cuda_copy(const geok_cuda_device *device, void *to, bool to_host, const void *from,
                           bool from_host, size_t bytes, CUstream stream);

static inline CUdeviceptr geok_cuda_address(const void *pointer) {
    return (uintptr_t)pointer;
}

static inline void *geok_cuda_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): the driver's type
}

#endif
