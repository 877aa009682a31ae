#include "jit/load.h"

#include <stdlib.h>

#include "core/memory.h"
#include "jit/obtain.h"

_Static_assert(offsetof(geok_cuda_device, gpu) == 0, "geok_scope_device() casts between the two");

static geok_cuda_function *find(const geok_kernel *kernel, const geok_cuda_device *gpu) {
    for (geok_placement *at = kernel->placements; at; at = at->next)
        if (at->function.device == gpu)
            return &at->function;
    return NULL;
}

static geok_status get_module(const geok_kernel *kernel, const geok_cuda_device *gpu,
                              geok_placement *placement) {
    for (const geok_placement *other = kernel->placements; other; other = other->next) {
        if (other->function.device->gpu.capability == gpu->gpu.capability) {
            placement->module = other->module;
            return GEOK_OK;
        }
    }
    geok_binary binary = {0};
    GEOK_TRY(geok_obtain(kernel, gpu, &binary));
    const geok_status status =
        geok_cuda_load(gpu->driver, binary.cubin, binary.symbol, &placement->module);
    geok_binary_free(&binary);
    placement->owns_module = status == GEOK_OK;
    return geok_blame(kernel->name, status);
}

static geok_status place(geok_kernel *kernel, const geok_cuda_device *gpu) {
    if (!geok_kernel_is_for(kernel, gpu->gpu.capability))
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "%s runs on sm_90a alone, but GPU %d is sm_%d",
                         kernel->name, gpu->gpu.ordinal, gpu->gpu.capability);
    geok_placement *placement = calloc(1, sizeof *placement);
    if (!placement)
        return GEOK_OUT_OF_MEMORY();
    geok_status status = get_module(kernel, gpu, placement);
    if (status == GEOK_OK)
        status = geok_blame(kernel->name,
                            geok_cuda_place(gpu, &placement->module, &placement->function));
    if (status != GEOK_OK) {
        if (placement->owns_module)
            geok_cuda_unload(gpu->driver, &placement->module);
        free(placement);
        return status;
    }
    placement->next = kernel->placements;
    kernel->placements = placement;
    return GEOK_OK;
}

/* Threads that want the same kernel wait here for the first. */
__attribute__((cold)) static geok_status place_once(geok_kernel *kernel,
                                                    const geok_cuda_device *gpu) {
    geok_claim claim;
    geok_claim_take(&claim, kernel);
    const CUstreamCaptureMode mode = geok_driver_relax(gpu->driver);
    const geok_status status = find(kernel, gpu) ? GEOK_OK : place(kernel, gpu);
    geok_driver_unrelax(gpu->driver, mode);
    geok_claim_drop(&claim);
    return status;
}

geok_status geok_load(const geok_scope *scope, geok_kernel *kernel, geok_cuda_function **function) {
    const geok_cuda_device *gpu = geok_scope_device(scope);
    *function = find(kernel, gpu);
    if (*function)
        return GEOK_OK;
    GEOK_TRY(place_once(kernel, gpu));
    *function = find(kernel, gpu);
    return GEOK_OK;
}
