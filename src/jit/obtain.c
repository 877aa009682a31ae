#include "jit/obtain.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/memory.h"

geok_audience geok_audience_of(int capability, int driver_version) {
    geok_audience audience = {.max_major = driver_version / 1000};
    geok_targets_runnable(capability, &audience.targets);
    return audience;
}

geok_cache_outcome geok_obtain_cached(const geok_setup *setup, const geok_kernel *kernel,
                                      const geok_audience *audience, bool peek,
                                      geok_cache_hit *hit) {
    const geok_sha256 seed = geok_cache_seed(&kernel->recipe);
    const geok_cache_query query = {.max_major = audience->max_major, .peek = peek};
    geok_cache_outcome gravest = GEOK_CACHE_ABSENT;
    char *cause = NULL;
    for (size_t i = 0; i < audience->targets.count; i++) {
        const geok_cache_key key = geok_cache_key_for(&seed, audience->targets.items[i].name);
        const geok_cache_outcome outcome = geok_cache_find(&setup->cache, &key, query, hit);
        if (outcome == GEOK_CACHE_HIT) {
            free(cause);
            return outcome;
        }
        if (outcome > gravest) {
            gravest = outcome;
            free(cause);
            cause = strdup(geok_last_error());
        }
    }
    const char *target = audience->targets.items[0].name;
    if (cause)
        geok_set_error("%s for %s cannot be taken from the cache: %s", kernel->name, target, cause);
    else
        geok_set_error("%s is not cached for %s (`geok_precompile --arch %s` fills a cache, where "
                       "there is a compiler for it)",
                       kernel->name, target, target);
    free(cause);
    return gravest;
}

geok_status geok_obtain_refuse(geok_cache_outcome outcome, const char *miss,
                               const char *why_no_compiler) {
    return GEOK_FAIL(outcome >= GEOK_CACHE_DAMAGED ? GEOK_ERR_CACHE : GEOK_ERR_NO_COMPILER,
                     "%s; and it cannot be compiled: %s", miss, why_no_compiler);
}

geok_status geok_obtain_compiler(geok_setup *setup, const geok_audience *audience,
                                 geok_cache_outcome outcome, const geok_compiler **compiler,
                                 geok_target *target) {
    char *miss = strdup(geok_last_error());
    if (!miss)
        return GEOK_OUT_OF_MEMORY();
    geok_status status = geok_setup_choose(setup, geok_audience_need(audience), compiler, target);
    if (status == GEOK_ERR_NO_COMPILER)
        status = geok_obtain_refuse(outcome, miss, geok_last_error());
    else if (status == GEOK_OK)
        geok_set_error("%s", miss);
    free(miss);
    return status;
}

/* However many kernels a broken cache fails, the user hears of it once. */
static void warn_once(geok_setup *setup, const char *cause, const char *effect) {
    const geok_log_level level =
        atomic_exchange(&setup->warned, true) ? GEOK_LOG_DEBUG : GEOK_LOG_WARNING;
    geok_log(level, "%s. %s", cause, effect);
}

geok_cache_lock geok_obtain_lock(geok_setup *setup, const geok_cache_key *key, int wait_ms) {
    const geok_cache_lock lock = geok_cache_lock_key(&setup->cache, key, wait_ms);
    if (lock.unsupported)
        warn_once(
            setup, geok_last_error(),
            "Processes that start together each compile; run geok_precompile first to avoid that");
    return lock;
}

typedef struct first_use {
    geok_setup *setup;
    const geok_kernel *kernel;
    const geok_cuda_device *gpu;
    geok_audience audience;
    const geok_compiler *compiler;
    geok_target target;
} first_use;

static geok_status compile_and_store(const first_use *use, const geok_cache_key *key,
                                     geok_binary *binary) {
    const geok_cache *cache = &use->setup->cache;
    const geok_compiler_id *id = &use->compiler->id;
    const char *name = use->kernel->name;
    geok_log(GEOK_LOG_INFO, "compiling %s for GPU %d (%s, %s) with %s %d.%d; cache: %s", name,
             use->gpu->gpu.ordinal, use->gpu->name, use->target.name, id->kind, id->major,
             id->minor, cache->dir ? cache->dir : "none");
    GEOK_TRY(geok_blame(
        name, geok_compile(use->compiler, &use->kernel->recipe, &use->target, binary, NULL)));
    if (geok_cache_store(cache, key, name, use->target.name, binary, NULL) != GEOK_OK)
        warn_once(use->setup, geok_last_error(),
                  "Kernels run from memory, and each process compiles them anew");
    return GEOK_OK;
}

static geok_status build(const first_use *use, geok_binary *binary) {
    const geok_cache *cache = &use->setup->cache;
    const geok_sha256 seed = geok_cache_seed(&use->kernel->recipe);
    const geok_cache_key key = geok_cache_key_for(&seed, use->target.name);
    geok_cache_lock lock = geok_obtain_lock(use->setup, &key, 0);
    if (lock.busy) {
        geok_log(GEOK_LOG_INFO, "waiting up to %d s for another process to build %s in %s",
                 GEOK_CACHE_LOCK_WAIT_MS / 1000, use->kernel->name, cache->dir);
        geok_cache_unlock(&lock);
        lock = geok_obtain_lock(use->setup, &key, GEOK_CACHE_LOCK_WAIT_MS);
    }
    const geok_cache_query query = {.max_major = use->audience.max_major};
    geok_cache_hit hit = {0};
    geok_status status = GEOK_OK;
    if (geok_cache_find(cache, &key, query, &hit) == GEOK_CACHE_HIT)
        *binary = hit.binary;
    else
        status = compile_and_store(use, &key, binary);
    geok_cache_unlock(&lock);
    return status;
}

static geok_status find_or_build(first_use *use, geok_binary *binary) {
    geok_cache_hit hit = {0};
    const geok_cache_outcome outcome =
        geok_obtain_cached(use->setup, use->kernel, &use->audience, false, &hit);
    if (outcome == GEOK_CACHE_HIT) {
        geok_log(GEOK_LOG_DEBUG, "found %s in the cache, built by %s %d.%d", use->kernel->name,
                 hit.binary.compiler.kind, hit.binary.compiler.major, hit.binary.compiler.minor);
        *binary = hit.binary;
        return GEOK_OK;
    }
    GEOK_TRY(
        geok_obtain_compiler(use->setup, &use->audience, outcome, &use->compiler, &use->target));
    if (outcome == GEOK_CACHE_DAMAGED)
        geok_log(GEOK_LOG_WARNING, "%s. It is being rebuilt", geok_last_error());
    else if (outcome > GEOK_CACHE_DAMAGED)
        warn_once(use->setup, geok_last_error(), "Kernels are compiled instead");
    return build(use, binary);
}

geok_status geok_obtain(const geok_kernel *kernel, const geok_cuda_device *gpu,
                        geok_binary *binary) {
    first_use use = {.kernel = kernel,
                     .gpu = gpu,
                     .audience = geok_audience_of(gpu->gpu.capability, gpu->driver->version)};
    GEOK_TRY(geok_setup_acquire(&use.setup));
    const geok_status status = find_or_build(&use, binary);
    geok_setup_release(use.setup);
    return status;
}
