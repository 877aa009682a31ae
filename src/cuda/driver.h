/* Opens the NVIDIA driver at run time, and words its errors. */
#ifndef GEOK_CUDA_DRIVER_H
#define GEOK_CUDA_DRIVER_H

#include "core/error.h"
#include "cuda/abi.h"

typedef struct geok_driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declarator
#define GEOK_CUDA_FIELD(name, parameters) CUresult(*name) parameters;
    GEOK_CUDA_FUNCTIONS(GEOK_CUDA_FIELD)
    GEOK_CUDA_OPTIONAL_FUNCTIONS(GEOK_CUDA_FIELD)
#undef GEOK_CUDA_FIELD
    int version; /* the newest CUDA that it supports, as 12040 for 12.4 */
    int gpu_count;
} geok_driver;

/* Loads libcuda.so.1 for good and calls cuInit. It succeeds only if there is a GPU; after a failure
 * `version` is the driver's, or 0 if there is none. */
geok_status geok_driver_open(geok_driver *driver);

/* Sets the message for a driver function's failure, and gives its status. */
__attribute__((cold)) geok_status geok_driver_fail(const geok_driver *driver, const char *function,
                                                   CUresult result);

static inline geok_status geok_driver_status(const geok_driver *driver, const char *function,
                                             CUresult result) {
    return result == CUDA_SUCCESS ? GEOK_OK : geok_driver_fail(driver, function, result);
}

/* Calls the driver and yields a status:  GEOK_TRY(GEOK_CU(driver, cuMemFree_v2, address)); */
#define GEOK_CU(driver, function, ...) \
    geok_driver_status(driver, #function, (driver)->function(__VA_ARGS__))

/* Lets this thread load kernels and allocate while a stream is being captured, and then gives it
 * back the capture mode that it had. */
CUstreamCaptureMode geok_driver_relax(const geok_driver *driver);
void geok_driver_unrelax(const geok_driver *driver, CUstreamCaptureMode mode);

#endif
