#include "api/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/memory.h"

static geok_status copy_error(char **copy) {
    free(*copy);
    *copy = strdup(geok_last_error());
    return *copy ? GEOK_OK : GEOK_OUT_OF_MEMORY();
}

static geok_status set_verdict(geok_survey *survey, geok_status status) {
    survey->status = status;
    if (status != GEOK_OK)
        return copy_error(&survey->reason);
    free(survey->reason);
    survey->reason = NULL;
    return GEOK_OK;
}

/* One usable GPU is enough. Failing that, an old GPU's reason gives way to a supported one's. */
static geok_status survey_gpus(geok_survey *survey) {
    geok_machine *machine = NULL;
    const geok_status opened = geok_machine_get(&machine, &survey->driver_version);
    if (opened != GEOK_OK)
        return set_verdict(survey, opened);
    survey->gpus = calloc((size_t)machine->driver.gpu_count, sizeof *survey->gpus);
    if (!survey->gpus)
        return GEOK_OUT_OF_MEMORY();
    for (int i = 0; i < machine->driver.gpu_count; i++) {
        geok_gpu_note *note = &survey->gpus[survey->gpu_count++];
        note->gpu = &machine->gpus[i];
        const geok_status status = geok_judge_gpu(survey->setup, &survey->selection, note->gpu);
        if (status != GEOK_OK)
            GEOK_TRY(copy_error(&note->problem));
        if (i == 0 || status == GEOK_OK || survey->status == GEOK_ERR_UNSUPPORTED_GPU)
            GEOK_TRY(set_verdict(survey, status));
    }
    return GEOK_OK;
}

static void survey_coverage(geok_survey *survey) {
    geok_audiences *audiences = &survey->audiences;
    survey->already_compiled =
        geok_audiences_find(&survey->setup->config.targets, audiences) == GEOK_OK;
    for (size_t i = 0; i < audiences->count; i++) {
        survey->coverage[i] = geok_cover(survey->setup, &survey->selection, &audiences->items[i]);
        survey->already_compiled &= survey->coverage[i].missing == 0;
    }
}

/* What a first use on the first supported GPU would ask, or else the first named target. */
static geok_audience compiler_audience(const geok_survey *survey) {
    for (size_t i = 0; i < survey->gpu_count; i++)
        if (survey->gpus[i].gpu->gpu.capability >= GEOK_OLDEST_CAPABILITY)
            return geok_audience_of(survey->gpus[i].gpu->gpu.capability, survey->driver_version);
    return survey->audiences.count > 0 ? survey->audiences.items[0] : (geok_audience){0};
}

/* Candidates after the chosen one are not probed, which would load each into the process. */
static geok_status survey_compilers(geok_compilers *compilers, void *user) {
    geok_survey *survey = user;
    const geok_audience audience = compiler_audience(survey);
    const geok_compiler_need need = {audience.targets.count > 0 ? &audience.targets : NULL,
                                     audience.max_major};
    if (geok_compilers_choose(compilers, need, &survey->compiler, NULL) != GEOK_OK) {
        survey->compiler = NULL;
        GEOK_TRY(copy_error(&survey->why_no_compiler));
    }
    survey->candidates = calloc(compilers->count + 1, sizeof *survey->candidates);
    if (!survey->candidates)
        return GEOK_OUT_OF_MEMORY();
    bool tried = true;
    for (size_t i = 0; i < compilers->count; i++) {
        geok_compiler *candidate = &compilers->items[i];
        if (candidate == survey->compiler) {
            tried = false;
            continue;
        }
        geok_candidate_note *note = &survey->candidates[survey->candidate_count++];
        if (tried && geok_compiler_judge(candidate, need) != GEOK_OK)
            GEOK_TRY(copy_error(&note->reason));
        note->id = candidate->id;
        note->path = candidate->path;
        note->origin = candidate->origin;
    }
    return GEOK_OK;
}

/* Whether the folder, or else the nearest one above it that exists, can be written. */
static bool can_write(const char *folder) {
    char *path = strdup(folder);
    bool writable = false;
    while (path) {
        writable = faccessat(AT_FDCWD, *path ? path : "/", W_OK | X_OK, AT_EACCESS) == 0;
        char *slash = strrchr(path, '/');
        if (writable || errno != ENOENT || !slash)
            break;
        *slash = '\0';
    }
    free(path);
    return writable;
}

static geok_status survey_cache(geok_survey *survey, const char *path, bool is_layer) {
    geok_cache_note *note = &survey->caches[survey->cache_count++];
    *note = (geok_cache_note){.path = path, .is_layer = is_layer};
    if (geok_cache_measure(&survey->setup->cache, path, &note->usage) != GEOK_OK)
        return copy_error(&note->problem);
    note->writable = !is_layer && can_write(path);
    if (!is_layer || access(path, F_OK) == 0)
        return GEOK_OK;
    geok_set_error("GEOK_CACHE_PATH names %s, which does not exist", path);
    return copy_error(&note->problem);
}

static geok_status survey_caches(geok_survey *survey) {
    const geok_cache *cache = &survey->setup->cache;
    survey->caches = calloc(cache->layer_count + 1, sizeof *survey->caches);
    if (!survey->caches)
        return GEOK_OUT_OF_MEMORY();
    if (cache->dir)
        GEOK_TRY(survey_cache(survey, cache->dir, false));
    for (size_t i = 0; i < cache->layer_count; i++)
        GEOK_TRY(survey_cache(survey, cache->layers[i], true));
    return GEOK_OK;
}

static char *advise_shipping(const geok_audience *audience, const char *only) {
    char cuda[32] = "";
    if (audience->max_major > 0)
        snprintf(cuda, sizeof cuda, " --cuda %d", audience->max_major);
    return geok_format(
        "where there is a compiler, run `geok_precompile --arch %s%s --cache-dir DIR`%s; "
        "then copy DIR here and set GEOK_CACHE_PATH to it",
        audience->targets.items[0].name, cuda, only);
}

static char *advise(const geok_survey *survey, const char *ops) {
    const char *only = ops ? " with the same --only" : "";
    if (survey->already_compiled)
        return NULL;
    if (survey->audiences.count == 0)
        return survey->compiler ? geok_format("to fill a cache for another machine, run "
                                              "`geok_precompile --arch sm_90a` with its target")
                                : NULL;
    size_t lacking = 0;
    while (survey->coverage[lacking].missing == 0)
        lacking++;
    if (!survey->compiler)
        return advise_shipping(&survey->audiences.items[lacking], only);
    if (survey->cache_count == 0 || !survey->caches[0].writable)
        return geok_format("set GEOK_CACHE_DIR (or --cache-dir) to a folder that you can write, or "
                           "every process will compile its kernels anew");
    return geok_format(
        "run `geok_precompile`%s, or each missing kernel is compiled on its first use", only);
}

static geok_status gather(geok_survey *survey, const char *ops) {
    GEOK_TRY(geok_select(ops, &survey->selection));
    const geok_status settings = geok_setup_acquire(&survey->setup);
    if (settings != GEOK_OK)
        return set_verdict(survey, settings);
    GEOK_TRY(survey_gpus(survey));
    survey_coverage(survey);
    GEOK_TRY(geok_setup_with_compilers(survey->setup, survey_compilers, survey));
    GEOK_TRY(survey_caches(survey));
    survey->next_step = advise(survey, ops);
    return GEOK_OK;
}

geok_status geok_survey_take(const char *ops, geok_survey **survey) {
    *survey = calloc(1, sizeof **survey);
    const geok_status status = *survey ? gather(*survey, ops) : GEOK_OUT_OF_MEMORY();
    if (status != GEOK_OK) {
        geok_survey_free(*survey);
        *survey = NULL;
    }
    return status;
}

void geok_survey_free(geok_survey *survey) {
    if (!survey)
        return;
    for (size_t i = 0; i < survey->gpu_count; i++)
        free(survey->gpus[i].problem);
    for (size_t i = 0; i < survey->candidate_count; i++)
        free(survey->candidates[i].reason);
    for (size_t i = 0; i < survey->cache_count; i++)
        free(survey->caches[i].problem);
    for (size_t i = 0; i < survey->audiences.count; i++)
        free(survey->coverage[i].problem);
    free(survey->gpus);
    free(survey->candidates);
    free(survey->caches);
    free(survey->reason);
    free(survey->next_step);
    free(survey->why_no_compiler);
    geok_selection_free(&survey->selection);
    geok_setup_release(survey->setup);
    free(survey);
}
