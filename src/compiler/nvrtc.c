/* NVRTC: loading it, and compiling with it. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/backend.h"
#include "compiler/includes.h"
#include "compiler/nvrtc_api.h"
#include "compiler/options.h"
#include "compiler/shield.h"

#define MAX_ARCHS 128

static geok_status bind_functions(void *library, geok_nvrtc *api) {
#define SYMBOL_ROW(result, name, ...) {#name, &api->name},
    const struct {
        const char *name;
        void *slot;
    } symbols[] = {GEOK_NVRTC_FUNCTIONS(SYMBOL_ROW)};
    for (size_t i = 0; i < GEOK_COUNT(symbols); i++) {
        const void *function = dlsym(library, symbols[i].name);
        if (!function)
            return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "it is not NVRTC 12.4 or later: it has no %s",
                             symbols[i].name);
        memcpy(symbols[i].slot, &function, sizeof function);
    }
    return GEOK_OK;
}

/* NVRTC asks for its builtins by name when it first compiles, and has no RUNPATH to find them by.
 */
static geok_status load_builtins(const geok_compiler *compiler) {
    char name[64], beside[PATH_MAX];
    snprintf(name, sizeof name, "libnvrtc-builtins%s.so.%d.%d",
             strstr(compiler->path, "libnvrtc.alt.") ? ".alt" : "", compiler->id.major,
             compiler->id.minor);
    const char *slash = strrchr(compiler->path, '/');
    snprintf(beside, sizeof beside, "%.*s%s", slash ? (int)(slash + 1 - compiler->path) : 0,
             compiler->path, name);
    if (!dlopen(beside, RTLD_NOW | RTLD_LOCAL) && !dlopen(name, RTLD_NOW | RTLD_LOCAL))
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER,
                         "its %s is neither beside it nor on the loader's path", name);
    return GEOK_OK;
}

static geok_status read_targets(geok_compiler *compiler) {
    int count = 0, archs[MAX_ARCHS];
    if (compiler->nvrtc->nvrtcGetNumSupportedArchs(&count) != NVRTC_SUCCESS || count > MAX_ARCHS ||
        compiler->nvrtc->nvrtcGetSupportedArchs(archs) != NVRTC_SUCCESS)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "it does not list its targets");
    for (int i = 0; i < count; i++)
        if (archs[i] >= GEOK_OLDEST_CAPABILITY)
            geok_targets_add(&compiler->targets, archs[i]);
    return GEOK_OK;
}

static geok_status load(geok_compiler *compiler) {
    void *library = dlopen(compiler->path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "it does not load: %s", dlerror());
    geok_nvrtc *api = compiler->nvrtc = calloc(1, sizeof *api);
    if (!api)
        return GEOK_FAIL(GEOK_ERR_MEMORY, "there is no memory to load it");
    GEOK_TRY(bind_functions(library, api));
    if (api->nvrtcVersion(&compiler->id.major, &compiler->id.minor) != NVRTC_SUCCESS ||
        compiler->id.major == 0)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "it tells no version, like a toolkit's stub");
    GEOK_TRY(read_targets(compiler));
    return load_builtins(compiler);
}

geok_status geok_nvrtc_probe(geok_compiler *compiler) {
    geok_shield_enter();
    const geok_status status = load(compiler);
    geok_shield_leave();
    GEOK_TRY(status);
    geok_toolkit_find_headers(compiler);
    return GEOK_OK;
}

static geok_strings make_options(const geok_job *job) {
    const geok_compiler *compiler = job->compiler;
    geok_strings options = {0};
    geok_options_add(&options, job);
    for (size_t i = 0; i < job->recipe->option_count; i++) {
        const char *macro;
        const geok_option_kind kind = geok_option_classify(job->recipe->options[i], &macro);
        if (kind == GEOK_OPTION_DEFINE || kind == GEOK_OPTION_UNDEFINE)
            geok_strings_add(&options, "-%c%s", kind == GEOK_OPTION_DEFINE ? 'D' : 'U', macro);
    }
    geok_strings_add(&options, "--no-source-include");
    geok_strings_add(&options, "--modify-stack-limit=false");
    /* From 12.9 its own cache calls cuInit, which would break a later fork. */
    if (compiler->id.major > 12 || compiler->id.minor >= 9)
        geok_strings_add(&options, "--no-cache");
    if (compiler->include) {
        geok_strings_add(&options, "-I%s", compiler->include);
        geok_strings_add(&options, "-I%s/cccl", compiler->include);
    }
    return options;
}

static void add_text(geok_strings *texts, const geok_program *files, const geok_source *file) {
    geok_text text = {0};
    geok_append_resolved(&text, files, file);
    char *resolved = geok_text_take(&text);
    texts->failed |= !resolved;
    if (resolved)
        geok_strings_add(texts, "%s", resolved);
    free(resolved);
}

static nvrtcResult create_program(const geok_job *job, nvrtcProgram *program) {
    const geok_program *files = job->recipe->program;
    geok_strings texts = {0}, names = {0};
    add_text(&texts, files, &files->source);
    for (size_t i = 0; i < files->header_count; i++) {
        add_text(&texts, files, &files->headers[i]);
        geok_strings_add(&names, "%s", files->headers[i].name);
    }
    nvrtcResult result = NVRTC_ERROR_OUT_OF_MEMORY;
    if (!texts.failed && !names.failed)
        result = job->compiler->nvrtc->nvrtcCreateProgram(
            program, texts.items[0], files->source.name, (int)names.count,
            (const char *const *)texts.items + 1, (const char *const *)names.items);
    geok_strings_free(&names);
    geok_strings_free(&texts);
    return result;
}

static void take_log(geok_job *job, nvrtcProgram program) {
    const geok_nvrtc *api = job->compiler->nvrtc;
    size_t size = 0;
    char *log =
        api->nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS ? calloc(1, size + 1) : NULL;
    if (log && api->nvrtcGetProgramLog(program, log) == NVRTC_SUCCESS)
        geok_text_append(&job->log, log, strlen(log));
    free(log);
}

static nvrtcResult take_binary(geok_job *job, nvrtcProgram program) {
    const geok_nvrtc *api = job->compiler->nvrtc;
    const char *symbol;
    nvrtcResult result = api->nvrtcGetLoweredName(program, job->recipe->entry, &symbol);
    if (result == NVRTC_SUCCESS)
        result = api->nvrtcGetCUBINSize(program, &job->binary.size);
    if (result != NVRTC_SUCCESS)
        return result;
    job->binary.symbol = strdup(symbol);
    job->binary.cubin = malloc(job->binary.size + 1);
    if (!job->binary.symbol || !job->binary.cubin)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    return api->nvrtcGetCUBIN(program, job->binary.cubin);
}

static void compile(void *argument) {
    geok_job *job = argument;
    const geok_nvrtc *api = job->compiler->nvrtc;
    geok_strings options = make_options(job);
    nvrtcProgram program = NULL;
    nvrtcResult result = options.failed ? NVRTC_ERROR_OUT_OF_MEMORY : create_program(job, &program);
    if (result == NVRTC_SUCCESS)
        result = api->nvrtcAddNameExpression(program, job->recipe->entry);
    if (result == NVRTC_SUCCESS) {
        result = api->nvrtcCompileProgram(program, (int)options.count,
                                          (const char *const *)options.items);
        take_log(job, program);
    }
    if (result == NVRTC_SUCCESS)
        result = take_binary(job, program);
    if (program)
        api->nvrtcDestroyProgram(&program);
    geok_strings_free(&options);
    if (result == NVRTC_SUCCESS)
        return;
    if (job->log.length == 0)
        geok_text_printf(&job->log, "%s", api->nvrtcGetErrorString(result));
    job->status = result == NVRTC_ERROR_OUT_OF_MEMORY ? GEOK_ERR_MEMORY : GEOK_ERR_COMPILE;
}

void geok_nvrtc_compile(geok_job *job) {
    geok_shielded(compile, job);
}
