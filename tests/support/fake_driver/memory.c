/* Streams, memory and pools. */
#include <stdlib.h>
#include <string.h>

#include "support/fake_driver/internal.h"

#define GPU_MEMORY_BYTES (80ULL << 30)

struct CUmemPoolHandle_st {
    int gpu;
};

CUresult fake_check_stream(CUstream stream) {
    if (stream && stream->gpu != fake_context()->gpu)
        return fake_refuse(CUDA_ERROR_INVALID_HANDLE, "the stream is another GPU's");
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags) {
    FAKE_ENTER(FAKE_CONTEXT);
    *stream = flags <= CU_STREAM_NON_BLOCKING ? malloc(sizeof **stream) : NULL;
    if (!*stream)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags");
    (*stream)->gpu = fake_context()->gpu;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    FAKE_ENTER(FAKE_CONTEXT);
    free(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    FAKE_ENTER(FAKE_CONTEXT);
    if (stream && stream == fake_cuda.capturing)
        return fake_refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
    fake_cuda.synchronizations++;
    return fake_check_stream(stream);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    FAKE_ENTER(FAKE_CONTEXT);
    *status = stream && stream == fake_cuda.capturing;
    return fake_check_stream(stream);
}

static void *pointer_to(CUdeviceptr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): the driver's type
}

static CUresult allocate(CUdeviceptr *address, size_t bytes) {
    void *memory = NULL;
    if (bytes == 0)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "no bytes");
    if (bytes > GPU_MEMORY_BYTES || posix_memalign(&memory, 256, bytes) != 0)
        return fake_refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    *address = (uintptr_t)memory;
    fake_cuda.allocations++;
    return CUDA_SUCCESS;
}

static CUresult release(CUdeviceptr address) {
    free(pointer_to(address));
    fake_cuda.allocations--;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    FAKE_ENTER(FAKE_CONTEXT | FAKE_NO_CAPTURE);
    return allocate(address, bytes);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    FAKE_ENTER(FAKE_CONTEXT | FAKE_NO_CAPTURE);
    return release(address);
}

static CUresult copy(void *to, const void *from, size_t bytes, CUstream stream) {
    FAKE_TRY(fake_check_stream(stream));
    memcpy(to, from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    FAKE_ENTER(FAKE_CONTEXT);
    return copy(pointer_to(to), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    FAKE_ENTER(FAKE_CONTEXT);
    return copy(to, pointer_to(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    FAKE_ENTER(FAKE_CONTEXT);
    return copy(pointer_to(to), pointer_to(from), bytes, stream);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    const bool valid = properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                       properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    *pool = valid ? malloc(sizeof **pool) : NULL;
    if (!*pool)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "not a pool of GPU memory");
    (*pool)->gpu = properties->location.id;
    fake_cuda.pools++;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    free(pool);
    fake_cuda.pools--;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    if (!pool || attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || !value)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "unknown attribute");
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
    FAKE_ENTER(FAKE_CONTEXT | FAKE_NO_CAPTURE);
    FAKE_TRY(fake_check_stream(stream));
    if (pool->gpu != fake_context()->gpu)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "the pool is another GPU's");
    return allocate(address, bytes);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    FAKE_ENTER(FAKE_CONTEXT | FAKE_NO_CAPTURE);
    FAKE_TRY(fake_check_stream(stream));
    return release(address);
}
