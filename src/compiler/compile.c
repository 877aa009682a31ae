#include <stdlib.h>

#include "compiler/backend.h"

static void explain(const geok_job *job, const char *log) {
    const geok_compiler *compiler = job->compiler;
    const char *hint = "";
    if (!compiler->include && strstr(log, "open source file"))
        hint = " (no toolkit headers of its major version were found; for those, set CUDA_HOME)";
    size_t length = strnlen(log, GEOK_ERROR_MAX);
    while (length > 0 && log[length - 1] == '\n')
        length--;
    geok_set_error("%s %d.%d could not compile %.200s of %.200s for %s%s:\n%.*s",
                   geok_compiler_title(compiler), compiler->id.major, compiler->id.minor,
                   job->recipe->entry, job->recipe->program->source.name, job->target->name, hint,
                   (int)length, log);
}

geok_status geok_compile(const geok_compiler *compiler, const geok_recipe *recipe,
                         const geok_target *target, geok_binary *binary, char **log) {
    geok_job job = {
        .compiler = compiler, .recipe = recipe, .target = target, .binary.compiler = compiler->id};
    if (geok_is_nvrtc(compiler))
        geok_nvrtc_compile(&job);
    else
        geok_nvcc_compile(&job);
    if (job.status == GEOK_OK && job.binary.size == 0) {
        geok_text_printf(&job.log, "one of the options made it give no cubin");
        job.status = GEOK_ERR_COMPILE;
    }
    char *text = geok_text_take(&job.log);
    if (job.status != GEOK_OK) {
        explain(&job, text ? text : "out of memory");
        geok_binary_free(&job.binary);
    }
    *binary = job.binary;
    if (log)
        *log = text;
    else
        free(text);
    return job.status;
}
