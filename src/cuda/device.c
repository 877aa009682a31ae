#include "cuda/device.h"

#include <stdatomic.h>

/* The pool keeps this much across a synchronisation. At the default of 0, the first call after each
 * one would map its scratch memory anew. */
#define POOL_KEPT_BYTES (256ULL << 20)

geok_status geok_cuda_open(geok_cuda_device *device, const geok_driver *driver, int ordinal) {
    *device = (geok_cuda_device){.gpu.ordinal = ordinal, .driver = driver};
    geok_gpu *gpu = &device->gpu;
    int major = 0;
    int minor = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &gpu->sm_count},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &gpu->threads_per_sm},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &gpu->shared_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &gpu->shared_per_sm},
    };
    GEOK_TRY(GEOK_CU(driver, cuDeviceGet, &device->handle, ordinal));
    for (size_t i = 0; i < GEOK_COUNT(wanted); i++)
        GEOK_TRY(GEOK_CU(driver, cuDeviceGetAttribute, wanted[i].value, wanted[i].attribute,
                         device->handle));
    gpu->capability = 10 * major + minor;
    return GEOK_CU(driver, cuDeviceGetName, device->name, (int)sizeof device->name - 1,
                   device->handle);
}

void geok_cuda_close(geok_cuda_device *device) {
    if (device->pool)
        device->driver->cuMemPoolDestroy(device->pool);
    if (device->primary)
        device->driver->cuDevicePrimaryCtxRelease_v2(device->handle);
}

static geok_status retain_primary(geok_cuda_device *device) {
    const geok_driver *driver = device->driver;
    CUcontext context = NULL;
    const CUstreamCaptureMode mode = geok_driver_relax(driver);
    const geok_status status = GEOK_CU(driver, cuDevicePrimaryCtxRetain, &context, device->handle);
    CUcontext none = NULL;
    if (status == GEOK_OK && !atomic_compare_exchange_strong(&device->primary, &none, context))
        driver->cuDevicePrimaryCtxRelease_v2(device->handle);
    geok_driver_unrelax(driver, mode);
    return status;
}

geok_status geok_cuda_enter(geok_cuda_device *device, bool *pushed) {
    const geok_driver *driver = device->driver;
    CUcontext current = NULL;
    CUdevice current_device = -1;
    *pushed = false;
    GEOK_TRY(GEOK_CU(driver, cuCtxGetCurrent, &current));
    if (current && driver->cuCtxGetDevice(&current_device) == CUDA_SUCCESS &&
        current_device == device->handle)
        return GEOK_OK;
    if (!device->primary)
        GEOK_TRY(retain_primary(device));
    GEOK_TRY(GEOK_CU(driver, cuCtxPushCurrent_v2, device->primary));
    *pushed = true;
    return GEOK_OK;
}

void geok_cuda_leave(const geok_cuda_device *device, bool pushed) {
    CUcontext popped = NULL;
    if (pushed)
        device->driver->cuCtxPopCurrent_v2(&popped);
}

geok_status geok_cuda_is_capturing(const geok_cuda_device *device, CUstream stream,
                                   bool *capturing) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = device->driver->cuStreamIsCapturing(stream, &status);
    /* The legacy stream answers so while a stream that it would wait for is being captured. */
    const bool implicitly = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *capturing = implicitly || status != CU_STREAM_CAPTURE_STATUS_NONE;
    return implicitly ? GEOK_OK : geok_driver_status(device->driver, "cuStreamIsCapturing", result);
}

static geok_status make_pool(geok_cuda_device *device) {
    const geok_driver *driver = device->driver;
    const CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->gpu.ordinal},
    };
    CUmemoryPool pool = NULL;
    GEOK_TRY(GEOK_CU(driver, cuMemPoolCreate, &pool, &properties));
    uint64_t kept = POOL_KEPT_BYTES;
    const geok_status status =
        GEOK_CU(driver, cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
    CUmemoryPool none = NULL;
    if (status != GEOK_OK || !atomic_compare_exchange_strong(&device->pool, &none, pool))
        driver->cuMemPoolDestroy(pool);
    return status;
}

/* Both are relaxed, or they would spoil a capture that another thread has begun in global mode. */
geok_status geok_cuda_pool_take(geok_cuda_device *device, size_t bytes, CUstream stream,
                                void **memory) {
    const geok_driver *driver = device->driver;
    CUdeviceptr address = 0;
    const CUstreamCaptureMode mode = geok_driver_relax(driver);
    geok_status status = device->pool ? GEOK_OK : make_pool(device);
    if (status == GEOK_OK)
        status = GEOK_CU(driver, cuMemAllocFromPoolAsync, &address, bytes, device->pool, stream);
    geok_driver_unrelax(driver, mode);
    if (status != GEOK_OK)
        return GEOK_FAIL(status,
                         "GPU %d gave no %zu bytes of scratch memory (%s); pass a workspace in "
                         "geok_exec",
                         device->gpu.ordinal, bytes, geok_last_error());
    *memory = geok_cuda_pointer(address);
    return GEOK_OK;
}

geok_status geok_cuda_pool_return(const geok_cuda_device *device, void *memory, CUstream stream) {
    const geok_driver *driver = device->driver;
    const CUstreamCaptureMode mode = geok_driver_relax(driver);
    const geok_status status = GEOK_CU(driver, cuMemFreeAsync, geok_cuda_address(memory), stream);
    geok_driver_unrelax(driver, mode);
    return status;
}

geok_status geok_cuda_copy(const geok_cuda_device *device, void *to, bool to_host, const void *from,
                           bool from_host, size_t bytes, CUstream stream) {
    const geok_driver *driver = device->driver;
    const CUdeviceptr to_address = geok_cuda_address(to);
    const CUdeviceptr from_address = geok_cuda_address(from);
    if (to_host)
        GEOK_TRY(GEOK_CU(driver, cuMemcpyDtoHAsync_v2, to, from_address, bytes, stream));
    else if (from_host)
        GEOK_TRY(GEOK_CU(driver, cuMemcpyHtoDAsync_v2, to_address, from, bytes, stream));
    else
        return GEOK_CU(driver, cuMemcpyDtoDAsync_v2, to_address, from_address, bytes, stream);
    return GEOK_CU(driver, cuStreamSynchronize, stream);
}
