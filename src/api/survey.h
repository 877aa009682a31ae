/* The facts that geok_diagnostics() reports, and the two ways of writing them. */
#ifndef GEOK_API_SURVEY_H
#define GEOK_API_SURVEY_H

#include "api/audiences.h"
#include "api/readiness.h"
#include "core/json.h"

typedef struct geok_gpu_note {
    const geok_cuda_device *gpu;
    char *problem; /* NULL: it is usable */
} geok_gpu_note;

/* A candidate compiler that was not chosen. */
typedef struct geok_candidate_note {
    geok_compiler_id id;
    const char *path;
    const char *origin;
    char *reason; /* NULL: it was not tried, since an earlier one serves */
} geok_candidate_note;

typedef struct geok_cache_note {
    const char *path;
    bool is_layer;
    bool writable;
    geok_cache_usage usage;
    char *problem;
} geok_cache_note;

typedef struct geok_survey {
    geok_status status; /* GEOK_OK: usable */
    char *reason;       /* NULL if usable */
    char *next_step;    /* NULL: nothing is missing, or `reason` says what to do */

    int driver_version; /* 0: there is none */
    geok_gpu_note *gpus;
    size_t gpu_count;

    geok_setup *setup; /* NULL: a setting is bad, and the rest is empty */
    const geok_compiler *compiler;
    char *why_no_compiler;
    geok_candidate_note *candidates;
    size_t candidate_count;

    geok_cache_note *caches; /* the writable one, if there is one, then the layers */
    size_t cache_count;

    geok_selection selection;
    geok_audiences audiences;
    geok_coverage coverage[GEOK_MAX_TARGETS]; /* for each audience */
    bool already_compiled;
} geok_survey;

/* Fails only for a bad list of ops or for want of memory, and then gives NULL. */
geok_status geok_survey_take(const char *ops, geok_survey **survey);
void geok_survey_free(geok_survey *survey);

void geok_survey_write_text(const geok_survey *survey, geok_text *text);

/* Adds members to an open object. */
void geok_survey_write_json(const geok_survey *survey, geok_json *json);

#endif
