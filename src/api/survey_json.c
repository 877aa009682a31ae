/* A survey for a program. A released key keeps its name and type; docs/runtime.md lists them. */
#include <stdio.h>

#include "api/survey.h"

static void write_gpus(const geok_survey *survey, geok_json *json) {
    geok_json_open(json, "gpus", '[');
    for (size_t i = 0; i < survey->gpu_count; i++) {
        const geok_gpu_note *note = &survey->gpus[i];
        geok_json_open(json, NULL, '{');
        geok_json_integer(json, "index", (int64_t)i);
        geok_json_string(json, "name", note->gpu->name);
        geok_json_string(json, "target", geok_target_of(note->gpu->gpu.capability).name);
        geok_json_bool(json, "usable", !note->problem);
        geok_json_string(json, "reason", note->problem);
        geok_json_close(json, '}');
    }
    geok_json_close(json, ']');
}

static void write_identity(const geok_compiler_id *id, const char *path, const char *origin,
                           geok_json *json) {
    char version[32];
    snprintf(version, sizeof version, "%d.%d", id->major, id->minor);
    geok_json_string(json, "kind", id->kind);
    geok_json_string(json, "version", id->major > 0 ? version : NULL);
    geok_json_string(json, "path", path);
    geok_json_string(json, "origin", origin);
}

static void write_compilers(const geok_survey *survey, geok_json *json) {
    const geok_compiler *compiler = survey->compiler;
    if (compiler) {
        geok_json_open(json, "compiler", '{');
        write_identity(&compiler->id, compiler->path, compiler->origin, json);
        geok_json_close(json, '}');
    } else {
        geok_json_string(json, "compiler", NULL);
    }
    geok_json_string(json, "why_no_compiler", survey->why_no_compiler);
    geok_json_open(json, "passed_over", '[');
    for (size_t i = 0; i < survey->candidate_count; i++) {
        const geok_candidate_note *note = &survey->candidates[i];
        geok_json_open(json, NULL, '{');
        write_identity(&note->id, note->path, note->origin, json);
        geok_json_string(json, "reason", note->reason ? note->reason : "not needed");
        geok_json_close(json, '}');
    }
    geok_json_close(json, ']');
}

static void write_caches(const geok_survey *survey, geok_json *json) {
    const geok_cache *cache = survey->setup ? &survey->setup->cache : NULL;
    geok_json_string(json, "cache_dir", cache ? cache->dir : NULL);
    geok_json_integer(json, "cache_max_size", cache ? (int64_t)cache->max_size : 0);
    geok_json_open(json, "caches", '[');
    for (size_t i = 0; i < survey->cache_count; i++) {
        const geok_cache_note *note = &survey->caches[i];
        geok_json_open(json, NULL, '{');
        geok_json_string(json, "path", note->path);
        geok_json_bool(json, "writable", note->writable);
        geok_json_integer(json, "entries", (int64_t)note->usage.entries);
        geok_json_integer(json, "bytes", (int64_t)note->usage.bytes);
        geok_json_string(json, "problem", note->problem);
        geok_json_close(json, '}');
    }
    geok_json_close(json, ']');
}

static void write_coverage(const geok_coverage *coverage, geok_json *json) {
    geok_json_open(json, NULL, '{');
    geok_json_string(json, "target", coverage->target.name);
    geok_json_integer(json, "total", (int64_t)coverage->total);
    geok_json_integer(json, "cached", (int64_t)coverage->cached);
    geok_json_open(json, "incomplete_ops", '[');
    for (int bit = 0; bit <= GEOK_OWN_BIT; bit++)
        if (coverage->missing >> bit & 1)
            geok_json_string(json, NULL, geok_op_set_name(bit));
    geok_json_close(json, ']');
    geok_json_string(json, "problem", coverage->problem);
    geok_json_close(json, '}');
}

void geok_survey_write_json(const geok_survey *survey, geok_json *json) {
    geok_json_string(json, "version", geok_version());
    geok_json_bool(json, "usable", survey->status == GEOK_OK);
    geok_json_integer(json, "status", survey->status);
    geok_json_string(json, "reason", survey->reason);
    geok_json_string(json, "next_step", survey->next_step);
    geok_json_bool(json, "already_compiled", survey->already_compiled);
    geok_json_string(json, "cuda_home", survey->compiler ? survey->compiler->home : NULL);
    geok_json_integer(json, "driver", survey->driver_version);
    write_gpus(survey, json);
    write_compilers(survey, json);
    write_caches(survey, json);
    geok_json_open(json, "targets", '[');
    for (size_t i = 0; i < survey->audiences.count; i++)
        write_coverage(&survey->coverage[i], json);
    geok_json_close(json, ']');
}
