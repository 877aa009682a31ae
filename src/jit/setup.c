#include "jit/setup.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/memory.h"

static geok_status start_setup(geok_state *state) {
    geok_setup *setup = calloc(1, sizeof *setup);
    if (!setup)
        return GEOK_OUT_OF_MEMORY();
    geok_config *config = &setup->config;
    const geok_status status = geok_config_read(state->overrides, config);
    if (status != GEOK_OK) {
        free(setup);
        return status;
    }
    const bool dir_is_default = !config->cache_dir;
    if (dir_is_default)
        config->cache_dir = geok_cache_default_dir();
    setup->cache = (geok_cache){
        .dir = config->cache_dir,
        .dir_is_default = dir_is_default,
        .layers = (const char *const *)config->cache_layers,
        .layer_count = config->cache_layer_count,
        .max_size = config->cache_max_size ? config->cache_max_size : GEOK_CACHE_DEFAULT_MAX_SIZE,
        .trust = config->cache_trust,
    };
    setup->users = 1; /* the state's */
    state->setup = setup;
    geok_log_set_level(config->log_level);
    state->switches = GEOK_SWITCHES_READ | (config->portable ? GEOK_SWITCH_PORTABLE : 0) |
                      (config->check ? GEOK_SWITCH_CHECK : 0);
    return GEOK_OK;
}

geok_status geok_setup_acquire(geok_setup **setup) {
    geok_state *state = geok_state_lock();
    const geok_status status = state->setup ? GEOK_OK : start_setup(state);
    *setup = state->setup;
    if (*setup)
        (*setup)->users++;
    geok_state_unlock();
    return status;
}

void geok_setup_release(geok_setup *setup) {
    if (!setup)
        return;
    geok_state_lock();
    const bool last = --setup->users == 0;
    geok_state_unlock();
    if (!last)
        return;
    if (setup->compilers_whole)
        geok_compilers_free(&setup->compilers);
    geok_config_free(&setup->config);
    free(setup);
}

/* Takes over `value`. The next call that needs the settings reads them all again. */
static void replace_override(size_t index, char *value) {
    geok_state *state = geok_state_lock();
    geok_setup *outdated = state->setup;
    free(state->overrides[index]);
    state->overrides[index] = value;
    state->setup = NULL;
    state->switches = 0;
    geok_state_unlock();
    geok_setup_release(outdated);
}

geok_status geok_setup_override(const char *name, const char *value) {
    size_t index = 0;
    GEOK_TRY(geok_config_check(name, value, &index));
    char *copy = value ? strdup(value) : NULL;
    if (value && !copy)
        return GEOK_OUT_OF_MEMORY();
    replace_override(index, copy);
    return GEOK_OK;
}

void geok_setup_reset(void) {
    for (size_t i = 0; i < GEOK_SETTING_COUNT; i++)
        replace_override(i, NULL);
}

static geok_status list_compilers(geok_setup *setup) {
    static const geok_compiler_mode modes[] = {
        [GEOK_USE_ANY] = GEOK_COMPILER_AUTO,
        [GEOK_USE_NVRTC] = GEOK_COMPILER_NVRTC,
        [GEOK_USE_NVCC] = GEOK_COMPILER_NVCC,
        [GEOK_USE_NONE] = GEOK_COMPILER_NONE,
    };
    const geok_config *config = &setup->config;
    const geok_compiler_settings settings = {modes[config->compiler], config->nvrtc, config->nvcc};
    return geok_compilers_find(&settings, &setup->compilers);
}

/* A list that is not whole was never made, or a fork caught another thread changing it. Either way
 * a new one takes its place. */
geok_status geok_setup_with_compilers(geok_setup *setup,
                                      geok_status (*work)(geok_compilers *compilers, void *user),
                                      void *user) {
    geok_claim claim;
    geok_claim_take(&claim, &setup->compilers);
    geok_status status = setup->compilers_whole ? GEOK_OK : list_compilers(setup);
    if (status == GEOK_OK) {
        setup->compilers_whole = false;
        status = work(&setup->compilers, user);
        setup->compilers_whole = true;
    }
    geok_claim_drop(&claim);
    return status;
}

typedef struct choice {
    geok_compiler_need need;
    const geok_compiler **compiler;
    geok_target *target;
} choice;

static geok_status choose(geok_compilers *compilers, void *user) {
    const choice *wanted = user;
    return geok_compilers_choose(compilers, wanted->need, wanted->compiler, wanted->target);
}

geok_status geok_setup_choose(geok_setup *setup, geok_compiler_need need,
                              const geok_compiler **compiler, geok_target *target) {
    return geok_setup_with_compilers(setup, choose, &(choice){need, compiler, target});
}
