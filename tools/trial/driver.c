#include "trial/driver.h"

#include <dlfcn.h>

#include "core/tensor.h"

struct tool_driver tool_driver;

geok_status tool_driver_status(const char *name, int result) {
    return result == 0 ? GEOK_OK : GEOK_FAIL(GEOK_ERR_CUDA, "%s gave CUDA error %d", name, result);
}

geok_status tool_driver_open(geok_device gpu) {
#define SYMBOL_ROW(name, ...) {#name, (void **)&tool_driver.name},
    const struct {
        const char *name;
        void **field;
    } symbols[] = {TOOL_DRIVER_CALLS(SYMBOL_ROW)};

    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return GEOK_FAIL(GEOK_ERR_NO_DRIVER, "%s", dlerror());
    for (size_t i = 0; i < GEOK_COUNT(symbols); i++) {
        *symbols[i].field = dlsym(library, symbols[i].name);
        if (!*symbols[i].field)
            return GEOK_FAIL(GEOK_ERR_NO_DRIVER, "the driver has no %s", symbols[i].name);
    }
    int device = 0;
    void *context = NULL;
    GEOK_TRY(DRIVER(cuInit, 0));
    GEOK_TRY(DRIVER(cuDeviceGet, &device, geok_device_ordinal(gpu)));
    GEOK_TRY(DRIVER(cuDevicePrimaryCtxRetain, &context, device));
    return DRIVER(cuCtxSetCurrent, context);
}
