/* A survey for a person. */
#include <string.h>

#include "api/survey.h"
#include "core/size.h"

#define LABEL "%-10s"

static void write_gpus(const geok_survey *survey, geok_text *text) {
    if (survey->driver_version > 0)
        geok_text_printf(text, LABEL "CUDA %d.%d\n", "driver", survey->driver_version / 1000,
                         survey->driver_version % 1000 / 10);
    else
        geok_text_printf(text, LABEL "none\n", "driver");
    if (survey->gpu_count == 0)
        geok_text_printf(text, LABEL "none\n", "GPUs");
    for (size_t i = 0; i < survey->gpu_count; i++) {
        const geok_gpu_note *note = &survey->gpus[i];
        geok_text_printf(text, "GPU %-6zu%s, %s%s\n", i, note->gpu->name,
                         geok_target_of(note->gpu->gpu.capability).name,
                         note->problem ? ": not usable" : "");
        if (note->problem && !(survey->reason && strcmp(note->problem, survey->reason) == 0))
            geok_text_printf(text, LABEL "%s\n", "", note->problem);
    }
}

static void write_compilers(const geok_survey *survey, geok_text *text) {
    const geok_compiler *compiler = survey->compiler;
    if (compiler)
        geok_text_printf(text, LABEL "%s %d.%d, %s (%s)\n", "compiler", compiler->id.kind,
                         compiler->id.major, compiler->id.minor, compiler->path, compiler->origin);
    else if (survey->reason && strstr(survey->reason, survey->why_no_compiler))
        geok_text_printf(text, LABEL "none\n", "compiler");
    else
        geok_text_printf(text, LABEL "none: %s\n", "compiler", survey->why_no_compiler);
    /* Without a compiler, the message has each candidate's reason already. */
    for (size_t i = 0; compiler && i < survey->candidate_count; i++) {
        const geok_candidate_note *note = &survey->candidates[i];
        geok_text_printf(text, LABEL "passed over %s (%s): %s\n", "", note->path, note->origin,
                         note->reason ? note->reason : "not needed");
    }
}

static void write_caches(const geok_survey *survey, geok_text *text) {
    const geok_cache *cache = &survey->setup->cache;
    if (!cache->dir)
        geok_text_printf(text, LABEL "none: set GEOK_CACHE_DIR or HOME\n", "cache");
    for (size_t i = 0; i < survey->cache_count; i++) {
        const geok_cache_note *note = &survey->caches[i];
        const char *label = note->is_layer ? "layer" : "cache";
        if (note->problem) {
            geok_text_printf(text, LABEL "%s\n", label, note->problem);
            continue;
        }
        geok_text_printf(text, LABEL "%s: %zu %s, %s", label, note->path, note->usage.entries,
                         note->usage.entries == 1 ? "entry" : "entries",
                         geok_size_format(note->usage.bytes).text);
        if (note->writable)
            geok_text_printf(text, " of %s\n", geok_size_format(cache->max_size).text);
        else
            geok_text_printf(text, ", read-only\n");
    }
}

static void write_coverage(const geok_coverage *coverage, geok_text *text) {
    geok_text_printf(text, LABEL "%s: %zu of %zu kernels", "compiled", coverage->target.name,
                     coverage->cached, coverage->total);
    const char *joint = "; incomplete: ";
    for (int bit = 0; coverage->cached > 0 && bit <= GEOK_OWN_BIT; bit++) {
        if (coverage->missing >> bit & 1) {
            geok_text_printf(text, "%s%s", joint, geok_op_set_name(bit));
            joint = ", ";
        }
    }
    geok_text_printf(text, "\n");
    if (coverage->problem)
        geok_text_printf(text, LABEL "%s\n", "", coverage->problem);
}

void geok_survey_write_text(const geok_survey *survey, geok_text *text) {
    if (survey->reason)
        geok_text_printf(text, "geok %s is not usable on a GPU: %s\n", geok_version(),
                         survey->reason);
    else
        geok_text_printf(text, "geok %s is usable\n", geok_version());
    if (!survey->setup)
        return;
    geok_text_printf(text, "\n");
    write_gpus(survey, text);
    write_compilers(survey, text);
    write_caches(survey, text);
    if (survey->audiences.count == 0)
        geok_text_printf(text, LABEL "no target to check: GEOK_ARCH names one\n", "compiled");
    for (size_t i = 0; i < survey->audiences.count; i++)
        write_coverage(&survey->coverage[i], text);
    if (survey->next_step)
        geok_text_printf(text, LABEL "%s\n", "next", survey->next_step);
}
