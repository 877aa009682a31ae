#include "cuda/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libcuda.so.1"
#define OLDEST_VERSION 12000
#define INSTALL_HINT                                                                        \
    "Install NVIDIA's driver, or start the container with access to the GPU (--gpus all); " \
    "host tensors need none"

static const char *advice_on(CUresult result) {
    switch (result) {
    case CUDA_ERROR_NOT_INITIALIZED:
        return ". A process that was forked after its parent used CUDA cannot use it: fork first, "
               "or start a new program";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return ". " LIBRARY " does not match the kernel module: reboot after a driver upgrade, or "
               "take the other copy off LD_LIBRARY_PATH";
    case CUDA_ERROR_INVALID_HANDLE:
        return ". Check that the stream exists and belongs to this GPU";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
        return ". A kernel, perhaps an earlier one, reached memory that is not this GPU's: check "
               "each tensor's pointer, device, shape and strides";
    default:
        return "";
    }
}

geok_status geok_driver_fail(const geok_driver *driver, const char *function, CUresult result) {
    const char *name = NULL;
    const char *meaning = NULL;
    driver->cuGetErrorName(result, &name);
    driver->cuGetErrorString(result, &meaning);
    return GEOK_FAIL(result == CUDA_ERROR_OUT_OF_MEMORY ? GEOK_ERR_MEMORY : GEOK_ERR_CUDA,
                     "%s failed with %s (%u): %s%s", function, name ? name : "an error", result,
                     meaning ? meaning : "the driver has no words for it", advice_on(result));
}

/* Returns the name of a function that the library lacks, or NULL. */
static const char *bind_functions(geok_driver *driver, void *library) {
#define REQUIRED(name, parameters) {#name, offsetof(geok_driver, name), true},
#define OPTIONAL(name, parameters) {#name, offsetof(geok_driver, name), false},
    static const struct {
        const char *name;
        size_t offset;
        bool required;
    } functions[] = {GEOK_CUDA_FUNCTIONS(REQUIRED) GEOK_CUDA_OPTIONAL_FUNCTIONS(OPTIONAL)};

    const char *missing = NULL;
    for (size_t i = 0; i < GEOK_COUNT(functions); i++) {
        void *address = dlsym(library, functions[i].name);
        memcpy((char *)driver + functions[i].offset, &address, sizeof address);
        if (!address && functions[i].required)
            missing = functions[i].name;
    }
    return missing;
}

static geok_status refuse_stub(geok_driver *driver) {
    Dl_info info = {0};
    dladdr((void *)driver->cuInit, &info);
    driver->version = 0;
    return GEOK_FAIL(GEOK_ERR_NO_DRIVER,
                     "%s is the CUDA toolkit's stub, not a driver: take its folder off "
                     "LD_LIBRARY_PATH. " INSTALL_HINT,
                     info.dli_fname ? info.dli_fname : LIBRARY);
}

static geok_status refuse_without_gpu(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible)
        return GEOK_FAIL(GEOK_ERR_NO_GPU,
                         "the NVIDIA driver shows no GPU with CUDA_VISIBLE_DEVICES=\"%s\"; unset "
                         "it, or name a GPU that nvidia-smi lists",
                         visible);
    return GEOK_FAIL(GEOK_ERR_NO_GPU, "the NVIDIA driver shows no GPU; check that nvidia-smi lists "
                                      "one, and that the container or job was given it");
}

static geok_status start(geok_driver *driver) {
    const CUresult result = driver->cuInit(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return refuse_stub(driver);
    if (result == CUDA_ERROR_NO_DEVICE)
        return refuse_without_gpu();
    if (geok_driver_status(driver, "cuInit", result) != GEOK_OK)
        return GEOK_FAIL(GEOK_ERR_NO_DRIVER, "the NVIDIA driver does not start: %s",
                         geok_last_error());
    GEOK_TRY(GEOK_CU(driver, cuDeviceGetCount, &driver->gpu_count));
    return driver->gpu_count > 0 ? GEOK_OK : refuse_without_gpu();
}

geok_status geok_driver_open(geok_driver *driver) {
    *driver = (geok_driver){0};
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return GEOK_FAIL(GEOK_ERR_NO_DRIVER, "no NVIDIA driver was found (%s). " INSTALL_HINT,
                         dlerror());
    const char *missing = bind_functions(driver, library);
    if (driver->cuDriverGetVersion &&
        driver->cuDriverGetVersion(&driver->version) == CUDA_ERROR_STUB_LIBRARY)
        return refuse_stub(driver);
    if (driver->version > 0 && driver->version < OLDEST_VERSION)
        return GEOK_FAIL(GEOK_ERR_NO_DRIVER,
                         "the NVIDIA driver supports CUDA %d.%d, but geok needs CUDA 12.0 or "
                         "later: upgrade to driver 525 or newer",
                         driver->version / 1000, driver->version % 1000 / 10);
    if (missing)
        return GEOK_FAIL(GEOK_ERR_NO_DRIVER,
                         LIBRARY " lacks %s, so it is not a CUDA 12 or later driver. " INSTALL_HINT,
                         missing);
    return start(driver);
}

CUstreamCaptureMode geok_driver_relax(const geok_driver *driver) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver->cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void geok_driver_unrelax(const geok_driver *driver, CUstreamCaptureMode mode) {
    driver->cuThreadExchangeStreamCaptureMode(&mode);
}
