/* geok_precompile() and geok_preload(). */
#include <geok/runtime.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/audiences.h"
#include "api/device.h"
#include "api/selection.h"
#include "core/args.h"
#include "core/memory.h"
#include "core/tensor.h"
#include "jit/load.h"
#include "jit/precompile.h"

#define OLDEST_CUDA_MAJOR 12

/* All that a precompile holds. It is too large for a small stack. */
typedef struct request {
    geok_precompile_options options;
    geok_selection selection;
    geok_setup *setup;
    geok_audiences audiences;
    geok_order orders[GEOK_MAX_TARGETS];
    size_t order_count;
} request;

static geok_status read_options(const geok_precompile_options *given,
                                geok_precompile_options *options) {
    if (!given)
        return GEOK_OK;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the last field is a pointer
    const size_t oldest_size = GEOK_SIZE_THROUGH(geok_precompile_options, result);
    GEOK_TRY(geok_read_args("options", options, sizeof *options, oldest_size, given));
    geok_precompile_result *result = options->result;
    if (result && result->struct_size < GEOK_SIZE_THROUGH(geok_precompile_result, min_driver)) {
        options->result = NULL;
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "result->struct_size is %zu; start from GEOK_PRECOMPILE_RESULT_INIT",
                         result->struct_size);
    }
    if (options->jobs < 0)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "jobs is %" PRId32 ", but must be 0 or more",
                         options->jobs);
    if (options->cuda_major != 0 &&
        (options->cuda_major < OLDEST_CUDA_MAJOR || options->cuda_major > 99))
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "cuda_major is %" PRId32 ", but must be a CUDA major version from %d on, "
                         "or 0",
                         options->cuda_major, OLDEST_CUDA_MAJOR);
    return GEOK_OK;
}

/* A named target is built as named. A visible GPU that is newer than the compiler gets the best
 * target that it can run. Where nothing can compile, the cache may still have it all. */
static geok_status add_order(request *r, const geok_audience *audience, bool named) {
    geok_order *order = &r->orders[r->order_count];
    *order = (geok_order){.audience = *audience, .target = audience->targets.items[0]};
    const int limit = r->options.cuda_major;
    if (limit != 0 && (audience->max_major == 0 || limit < audience->max_major))
        order->audience.max_major = limit;
    geok_audience buyer = order->audience;
    if (named)
        buyer.targets.count = 1;
    const geok_compiler *compiler = NULL;
    geok_target target = order->target;
    const geok_status status =
        geok_setup_choose(r->setup, geok_audience_need(&buyer), &compiler, &target);
    if (status == GEOK_ERR_NO_COMPILER) {
        order->why_no_compiler = strdup(geok_last_error());
        r->order_count++;
        return order->why_no_compiler ? GEOK_OK : GEOK_OUT_OF_MEMORY();
    }
    GEOK_TRY(status);
    order->compiler = compiler;
    order->target = target;
    for (size_t i = 0; i < r->order_count; i++)
        if (r->orders[i].compiler == compiler &&
            r->orders[i].target.capability == target.capability)
            return GEOK_OK;
    r->order_count++;
    return GEOK_OK;
}

static geok_status place_orders(request *r) {
    geok_targets named = r->setup->config.targets;
    if (r->options.targets && geok_config_targets(r->options.targets, &named) != GEOK_OK)
        return geok_blame("targets", GEOK_ERR_ARGUMENT);
    const geok_status status = geok_audiences_find(&named, &r->audiences);
    if (status != GEOK_OK)
        return GEOK_FAIL(status,
                         "no target is named, and there is no GPU to build for. Name one, as in "
                         "`geok_precompile --arch sm_90a`, GEOK_ARCH=sm_90a or options.targets = "
                         "\"sm_90a\". As for the GPU: %s",
                         geok_last_error());
    for (size_t i = 0; i < r->audiences.count; i++)
        GEOK_TRY(add_order(r, &r->audiences.items[i], named.count > 0));
    return GEOK_OK;
}

/* uv_available_parallelism() needs libuv 1.44, and Ubuntu 22.04 and RHEL 9 have older ones. */
static size_t usable_processors(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (size_t)CPU_COUNT(&allowed);
    return (size_t)geok_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

static geok_status precompile(request *r, const geok_precompile_options *given,
                              geok_precompile_result *result) {
    GEOK_TRY(read_options(given, &r->options));
    GEOK_TRY(geok_select(r->options.ops, &r->selection));
    GEOK_TRY(geok_setup_acquire(&r->setup));
    GEOK_TRY(place_orders(r));
    const geok_precompile_plan plan = {
        .setup = r->setup,
        .kernels = r->selection.kernels,
        .kernel_count = r->selection.count,
        .orders = r->orders,
        .order_count = r->order_count,
        .jobs = r->options.jobs > 0 ? (size_t)r->options.jobs : usable_processors(),
        .progress = r->options.progress,
        .user = r->options.user,
    };
    return geok_precompile_run(&plan, result);
}

geok_status geok_precompile(const geok_precompile_options *options) {
    request *r = calloc(1, sizeof *r);
    if (!r)
        return geok_blame(__func__, GEOK_OUT_OF_MEMORY());
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    const geok_status status = precompile(r, options, &result);
    if (r->options.result) {
        result.struct_size = r->options.result->struct_size;
        memcpy(r->options.result, &result,
               result.struct_size < sizeof result ? result.struct_size : sizeof result);
    }
    for (size_t i = 0; i < r->order_count; i++)
        free(r->orders[i].why_no_compiler);
    geok_setup_release(r->setup);
    geok_selection_free(&r->selection);
    free(r);
    return geok_blame(__func__, status);
}

static geok_status load_all(const geok_selection *selection, int ordinal) {
    geok_scope scope;
    GEOK_TRY(geok_jit_enter(&scope, ordinal, NULL));
    geok_status status = GEOK_OK;
    for (size_t i = 0; i < selection->count && status == GEOK_OK; i++) {
        geok_cuda_function *function = NULL;
        if (geok_kernel_is_for(selection->kernels[i], scope.gpu->capability))
            status = geok_load(&scope, selection->kernels[i], &function);
    }
    geok_jit_leave(&scope);
    return status;
}

geok_status geok_preload(geok_device device, const char *ops) {
    geok_selection selection;
    geok_status status = geok_select(ops, &selection);
    if (status == GEOK_OK)
        status = geok_api_check_device("device", device);
    if (status == GEOK_OK && device != GEOK_HOST)
        status = load_all(&selection, geok_device_ordinal(device));
    geok_selection_free(&selection);
    return geok_blame(__func__, status);
}
