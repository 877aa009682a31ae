/* The part of the CUDA Driver API that geok uses, so that it builds without a toolkit.
 * tests/cuda/test_abi.c compares every line with the toolkit's cuda.h. */
#ifndef GEOK_CUDA_ABI_H
#define GEOK_CUDA_ABI_H

#include <stddef.h>

/* Beside cuda.h, the names below get a prefix and the functions are declared with its types. */
#ifndef CU_NAME
#define CU_NAME(name) name

typedef unsigned int CUresult;
typedef unsigned int CUdevice_attribute, CUfunction_attribute, CUmemPool_attribute;
typedef unsigned int CUjit_option, CUlibraryOption, CUstreamCaptureMode, CUstreamCaptureStatus;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUlib_st *CUlibrary;
typedef struct CUkern_st *CUkernel;
typedef struct CUfunc_st *CUfunction;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
#endif

#define GEOK_CUDA_CONSTANTS(X)                                      \
    X(CUDA_SUCCESS, 0)                                              \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                  \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                  \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                                \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                  \
    X(CUDA_ERROR_NO_DEVICE, 100)                                    \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                              \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                            \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                               \
    X(CUDA_ERROR_NOT_FOUND, 500)                                    \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                              \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)                      \
    X(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, 720)                 \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                       \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                   \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                      \
    X(CUDA_ERROR_INVALID_CLUSTER_SIZE, 912)                         \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                 \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)       \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)             \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)             \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)    \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                   \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                       \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)           \
    X(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14)      \
    X(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                           \
    X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                     \
    X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)     \
    X(CU_STREAM_NON_BLOCKING, 1)                                    \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                             \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                            \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                             \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                               \
    X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)

enum {
#define GEOK_CUDA_ENUMERATOR(name, value) CU_NAME(name) = (value),
    GEOK_CUDA_CONSTANTS(GEOK_CUDA_ENUMERATOR)
#undef GEOK_CUDA_ENUMERATOR
};

typedef struct {
    unsigned int id;
    union {
        _Alignas(8) char pad[64];
        int cooperative;
        int programmaticStreamSerializationAllowed;
        struct {
            unsigned int x, y, z;
        } clusterDim;
    } value;
} CU_NAME(CUlaunchAttribute);

typedef struct {
    unsigned int gridDimX, gridDimY, gridDimZ;
    unsigned int blockDimX, blockDimY, blockDimZ;
    unsigned int sharedMemBytes;
    CUstream hStream;
    CUlaunchAttribute *attrs;
    unsigned int numAttrs;
} CU_NAME(CUlaunchConfig);

typedef struct {
    unsigned int allocType;
    unsigned int handleTypes;
    struct {
        unsigned int type;
        int id;
    } location;
    void *win32SecurityAttributes;
    unsigned char zero[64];
} CU_NAME(CUmemPoolProps);

/* Each function goes by the symbol that the driver exports. A symbol's signature never changes (a
 * new one gets a new suffix), so this pins its version. Every CUDA 12.0 driver has all of these. */
// clang-format off
#define GEOK_CUDA_FUNCTIONS(X)                                                                     \
    X(cuInit, (unsigned int))                                                                      \
    X(cuDriverGetVersion, (int *))                                                                 \
    X(cuGetErrorName, (CUresult, const char **))                                                   \
    X(cuGetErrorString, (CUresult, const char **))                                                 \
    X(cuDeviceGetCount, (int *))                                                                   \
    X(cuDeviceGet, (CUdevice *, int))                                                              \
    X(cuDeviceGetName, (char *, int, CUdevice))                                                    \
    X(cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice))                                 \
    X(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))                                           \
    X(cuDevicePrimaryCtxRelease_v2, (CUdevice))                                                    \
    X(cuCtxGetCurrent, (CUcontext *))                                                              \
    X(cuCtxGetDevice, (CUdevice *))                                                                \
    X(cuCtxPushCurrent_v2, (CUcontext))                                                            \
    X(cuCtxPopCurrent_v2, (CUcontext *))                                                           \
    X(cuStreamCreate, (CUstream *, unsigned int))                                                  \
    X(cuStreamDestroy_v2, (CUstream))                                                              \
    X(cuStreamSynchronize, (CUstream))                                                             \
    X(cuStreamIsCapturing, (CUstream, CUstreamCaptureStatus *))                                    \
    X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *))                                  \
    X(cuMemAlloc_v2, (CUdeviceptr *, size_t))                                                      \
    X(cuMemFree_v2, (CUdeviceptr))                                                                 \
    X(cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream))                         \
    X(cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream))                               \
    X(cuMemcpyDtoDAsync_v2, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                          \
    X(cuMemPoolCreate, (CUmemoryPool *, const CUmemPoolProps *))                                   \
    X(cuMemPoolDestroy, (CUmemoryPool))                                                            \
    X(cuMemPoolSetAttribute, (CUmemoryPool, CUmemPool_attribute, void *))                          \
    X(cuMemAllocFromPoolAsync, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))                    \
    X(cuMemFreeAsync, (CUdeviceptr, CUstream))                                                     \
    X(cuLibraryLoadData, (CUlibrary *, const void *, CUjit_option *, void **, unsigned int,        \
                          CUlibraryOption *, void **, unsigned int))                               \
    X(cuLibraryUnload, (CUlibrary))                                                                \
    X(cuLibraryGetKernel, (CUkernel *, CUlibrary, const char *))                                   \
    X(cuKernelGetFunction, (CUfunction *, CUkernel))                                               \
    X(cuKernelGetAttribute, (int *, CUfunction_attribute, CUkernel, CUdevice))                     \
    X(cuKernelSetAttribute, (CUfunction_attribute, int, CUkernel, CUdevice))                       \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *, CUfunction, int, size_t))               \
    X(cuOccupancyMaxActiveClusters, (int *, CUfunction, const CUlaunchConfig *))                   \
    X(cuLaunchKernel, (CUfunction, unsigned int, unsigned int, unsigned int, unsigned int,         \
                       unsigned int, unsigned int, unsigned int, CUstream, void **, void **))      \
    X(cuLaunchKernelEx, (const CUlaunchConfig *, CUfunction, void **, void **))

/* From CUDA 12.4 on; NULL with an older driver. */
#define GEOK_CUDA_OPTIONAL_FUNCTIONS(X)                                                            \
    X(cuKernelGetParamInfo, (CUkernel, size_t, size_t *, size_t *))
// clang-format on

#endif
