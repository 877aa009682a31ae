/* geok/kernel.h. */
#include <geok/kernel.h>
#include <inttypes.h>

#include "api/device.h"
#include "core/args.h"
#include "core/tensor.h"
#include "jit/load.h"
#include "ops/common/check.h"

static geok_status create(const geok_kernel_args *given, geok_kernel **kernel) {
    if (!kernel)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "kernel is NULL");
    *kernel = NULL;
    geok_kernel_args args;
    GEOK_TRY(geok_read_args("args", &args, sizeof args,
                            GEOK_SIZE_THROUGH(geok_kernel_args, option_count), given));
    const geok_program program = {args.source, args.headers, args.header_count};
    const geok_recipe recipe = {&program, args.entry, args.options, args.option_count};
    return geok_kernel_open(&recipe, kernel);
}

geok_status geok_kernel_create(const geok_kernel_args *args, geok_kernel **kernel) {
    return geok_blame(__func__, create(args, kernel));
}

void geok_kernel_destroy(geok_kernel *kernel) {
    if (kernel)
        geok_kernel_close(kernel);
}

static geok_status check_extent(const char *name, int axis, uint32_t value, uint32_t least,
                                uint32_t most) {
    if (value >= least && value <= most)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                     "%s[%d] is %" PRIu32 ", but must be from %" PRIu32 " to %" PRIu32, name, axis,
                     value, least, most);
}

/* The limits that all GPUs share. Those of one GPU or kernel are checked as it is launched. */
static geok_status describe(const geok_launch_args *args, geok_launch *launch) {
    static const uint32_t most_grid[] = {INT32_MAX, 65535, 65535};
    static const uint32_t most_block[] = {1024, 1024, 64};
    GEOK_TRY(geok_check_flags(args->flags, GEOK_LAUNCH_COOPERATIVE | GEOK_LAUNCH_EARLY));
    if (args->shared_bytes > INT32_MAX)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "shared_bytes is %zu, more than any GPU has",
                         args->shared_bytes);
    *launch = (geok_launch){.shared_bytes = (uint32_t)args->shared_bytes,
                            .early = args->flags & GEOK_LAUNCH_EARLY,
                            .cooperative = args->flags & GEOK_LAUNCH_COOPERATIVE};
    for (int axis = 0; axis < 3; axis++) {
        GEOK_TRY(check_extent("grid", axis, args->grid[axis], 0, most_grid[axis]));
        GEOK_TRY(check_extent("block", axis, args->block[axis], 1, most_block[axis]));
        GEOK_TRY(check_extent("cluster", axis, args->cluster[axis], 0, 16));
        if (args->cluster[axis] > 1 && args->grid[axis] % args->cluster[axis] != 0)
            return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                             "grid[%d] is %" PRIu32 ", but must be a multiple of cluster[%d], "
                             "which is %" PRIu32,
                             axis, args->grid[axis], axis, args->cluster[axis]);
        launch->grid[axis] = args->grid[axis];
        launch->block[axis] = args->block[axis];
        launch->cluster[axis] = args->cluster[axis];
    }
    if (args->grid[1] == 0 || args->grid[2] == 0)
        launch->grid[0] = 0;
    return GEOK_OK;
}

static geok_status run(geok_scope *scope, geok_kernel *kernel, const geok_launch *launch,
                       void **params, size_t *prepare) {
    geok_cuda_function *function = NULL;
    GEOK_TRY(geok_load(scope, kernel, &function));
    if (prepare) {
        *prepare = 0;
        return GEOK_OK;
    }
    GEOK_TRY(geok_blame(kernel->name, geok_cuda_launch(function, launch, scope->stream, params)));
    return scope->check ? geok_blame(kernel->name, geok_jit_synchronize(scope)) : GEOK_OK;
}

static geok_status launch_kernel(geok_kernel *kernel, const geok_launch_args *given,
                                 const geok_exec *given_exec) {
    if (!kernel)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "kernel is NULL");
    geok_launch_args args;
    geok_exec exec;
    geok_launch launch;
    geok_scope scope;
    GEOK_TRY(geok_read_args("args", &args, sizeof args, GEOK_SIZE_THROUGH(geok_launch_args, flags),
                            given));
    GEOK_TRY(geok_read_exec(&exec, given_exec));
    GEOK_TRY(geok_api_check_gpu("device", args.device));
    GEOK_TRY(describe(&args, &launch));
    GEOK_TRY(geok_jit_enter(&scope, geok_device_ordinal(args.device), exec.stream));
    const geok_status status = run(&scope, kernel, &launch, args.params, exec.prepare);
    geok_jit_leave(&scope);
    return status;
}

geok_status geok_kernel_launch(geok_kernel *kernel, const geok_launch_args *args,
                               const geok_exec *exec) {
    return geok_blame(__func__, launch_kernel(kernel, args, exec));
}
