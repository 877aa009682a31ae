#include "api/readiness.h"

#include <geok/runtime.h>
#include <stdlib.h>
#include <string.h>

#include "api/audiences.h"
#include "core/memory.h"

static geok_cache_outcome peek(const geok_setup *setup, const geok_kernel *kernel,
                               const geok_audience *audience) {
    geok_cache_hit hit = {0};
    const geok_cache_outcome outcome = geok_obtain_cached(setup, kernel, audience, true, &hit);
    geok_binary_free(&hit.binary);
    return outcome;
}

geok_coverage geok_cover(const geok_setup *setup, const geok_selection *selection,
                         const geok_audience *audience) {
    geok_coverage coverage = {.target = audience->targets.items[0]};
    geok_cache_outcome gravest = GEOK_CACHE_ABSENT;
    for (size_t i = 0; i < selection->count; i++) {
        if (!geok_kernel_is_for(selection->kernels[i], coverage.target.capability))
            continue;
        const geok_cache_outcome outcome = peek(setup, selection->kernels[i], audience);
        coverage.total++;
        coverage.cached += outcome == GEOK_CACHE_HIT;
        coverage.missing |= outcome == GEOK_CACHE_HIT ? 0 : selection->ops[i];
        if (outcome > gravest) {
            gravest = outcome;
            free(coverage.problem);
            coverage.problem = strdup(geok_last_error());
        }
    }
    return coverage;
}

/* A hit if there is none. Otherwise the thread's message tells of it. */
static geok_cache_outcome first_miss(const geok_setup *setup, const geok_selection *selection,
                                     const geok_audience *audience) {
    geok_cache_outcome outcome = GEOK_CACHE_HIT;
    for (size_t i = 0; i < selection->count && outcome == GEOK_CACHE_HIT; i++)
        if (geok_kernel_is_for(selection->kernels[i], audience->targets.items[0].capability))
            outcome = peek(setup, selection->kernels[i], audience);
    return outcome;
}

/* The cache comes first, so that a process with a complete one never loads a compiler. */
geok_status geok_judge_gpu(geok_setup *setup, const geok_selection *selection,
                           const geok_cuda_device *gpu) {
    GEOK_TRY(geok_machine_supports(gpu));
    const geok_audience audience = geok_audience_of(gpu->gpu.capability, gpu->driver->version);
    const geok_cache_outcome outcome = first_miss(setup, selection, &audience);
    if (outcome == GEOK_CACHE_HIT)
        return GEOK_OK;
    const geok_compiler *compiler = NULL;
    return geok_obtain_compiler(setup, &audience, outcome, &compiler, NULL);
}

static geok_status any_gpu_works(geok_setup *setup, const geok_selection *selection) {
    geok_machine *machine = NULL;
    GEOK_TRY(geok_machine_get(&machine, NULL));
    geok_status status = GEOK_ERR_UNSUPPORTED_GPU;
    /* An old GPU's reason does not replace that of a supported one. */
    for (int i = 0; i < machine->driver.gpu_count && status != GEOK_OK; i++)
        if (status == GEOK_ERR_UNSUPPORTED_GPU ||
            machine->gpus[i].gpu.capability >= GEOK_OLDEST_CAPABILITY)
            status = geok_judge_gpu(setup, selection, &machine->gpus[i]);
    return status;
}

static geok_status all_are_cached(geok_setup *setup, const geok_selection *selection) {
    geok_audiences *audiences = malloc(sizeof *audiences);
    if (!audiences)
        return GEOK_OUT_OF_MEMORY();
    geok_status status = geok_audiences_find(&setup->config.targets, audiences);
    for (size_t i = 0; i < audiences->count && status == GEOK_OK; i++)
        if (first_miss(setup, selection, &audiences->items[i]) != GEOK_CACHE_HIT)
            status = GEOK_ERR_CACHE;
    free(audiences);
    return status;
}

static bool ask(const char *function,
                geok_status (*question)(geok_setup *setup, const geok_selection *selection)) {
    geok_selection selection;
    geok_setup *setup = NULL;
    geok_status status = geok_select(NULL, &selection);
    if (status == GEOK_OK)
        status = geok_setup_acquire(&setup);
    if (status == GEOK_OK)
        status = question(setup, &selection);
    geok_setup_release(setup);
    geok_selection_free(&selection);
    return geok_blame(function, status) == GEOK_OK;
}

bool geok_is_available(void) {
    return ask(__func__, any_gpu_works);
}

bool geok_is_compiled(void) {
    return ask(__func__, all_are_cached);
}
