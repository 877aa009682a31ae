#include "jit/jit.h"

#include "jit/load.h"
#include "jit/machine.h"
#include "jit/setup.h"

/* Another thread's geok_configure() may outdate the switches again at any time. */
static geok_status read_switches(unsigned *switches) {
    while ((*switches = geok_state_peek()->switches) == 0) {
        geok_setup *setup = NULL;
        GEOK_TRY(geok_setup_acquire(&setup));
        geok_setup_release(setup);
    }
    return GEOK_OK;
}

static geok_status refuse_capture(const geok_scope *scope) {
    bool capturing = false;
    GEOK_TRY(geok_cuda_is_capturing(geok_scope_device(scope), scope->stream, &capturing));
    if (capturing)
        return GEOK_FAIL(GEOK_ERR_CONFIG,
                         "GEOK_CHECK is on and synchronises, which cannot be done while the stream "
                         "is being captured; turn GEOK_CHECK off for the capture");
    return GEOK_OK;
}

geok_status geok_jit_enter(geok_scope *scope, int ordinal, geok_stream stream) {
    unsigned switches = 0;
    geok_cuda_device *device = NULL;
    GEOK_TRY(read_switches(&switches));
    GEOK_TRY(geok_machine_gpu(ordinal, &device));
    GEOK_TRY(geok_machine_supports(device));
    *scope = (geok_scope){
        .gpu = &device->gpu,
        .stream = stream,
        .hopper =
            device->gpu.capability == GEOK_HOPPER_CAPABILITY && !(switches & GEOK_SWITCH_PORTABLE),
        .check = switches & GEOK_SWITCH_CHECK,
    };
    GEOK_TRY(geok_cuda_enter(device, &scope->pushed));
    const geok_status status = scope->check ? refuse_capture(scope) : GEOK_OK;
    if (status != GEOK_OK)
        geok_jit_leave(scope);
    return status;
}

void geok_jit_leave(geok_scope *scope) {
    geok_cuda_leave(geok_scope_device(scope), scope->pushed);
    scope->pushed = false;
}

static geok_status load_variant(const geok_scope *scope, geok_variant *variant,
                                geok_cuda_function **function) {
    geok_kernel *kernel = variant->kernel;
    if (!kernel)
        GEOK_TRY(geok_kernel_of(variant, &kernel));
    return geok_load(scope, kernel, function);
}

geok_status geok_jit_load(geok_scope *scope, geok_variant *variant) {
    geok_cuda_function *function = NULL;
    return load_variant(scope, variant, &function);
}

geok_status geok_jit_launch(geok_scope *scope, geok_variant *variant, const geok_launch *launch,
                            const void *params, size_t size) {
    geok_cuda_function *function = NULL;
    void *parameters[] = {(void *)params};
    GEOK_TRY(load_variant(scope, variant, &function));
    GEOK_TRY(geok_blame(variant->name, geok_cuda_check_parameter(function, size)));
    return geok_blame(variant->name, geok_cuda_launch(function, launch, scope->stream, parameters));
}

geok_status geok_jit_resident_blocks(geok_scope *scope, geok_variant *variant,
                                     const geok_launch *launch, int *blocks) {
    geok_cuda_function *function = NULL;
    GEOK_TRY(load_variant(scope, variant, &function));
    return geok_blame(variant->name, geok_cuda_resident_blocks(function, launch, blocks));
}

geok_status geok_jit_scratch_take(geok_scope *scope, size_t bytes, void **memory) {
    return geok_cuda_pool_take(geok_scope_device(scope), bytes, scope->stream, memory);
}

geok_status geok_jit_scratch_return(geok_scope *scope, void *memory) {
    return geok_cuda_pool_return(geok_scope_device(scope), memory, scope->stream);
}

geok_status geok_jit_synchronize(geok_scope *scope) {
    return GEOK_CU(geok_scope_device(scope)->driver, cuStreamSynchronize, scope->stream);
}

geok_status geok_jit_download(geok_scope *scope, void *host, const void *device, size_t bytes) {
    return geok_cuda_copy(geok_scope_device(scope), host, true, device, false, bytes,
                          scope->stream);
}
