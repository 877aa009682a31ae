/* nvcc: asking what it is, and compiling with it.
 *
 * nvcc runs its stages through a shell, so the recipe's macros and names go into files and not onto
 * its command line. It cannot tell an entry's mangled name either. So the source ends with a
 * variable that points at the entry, which also instantiates a template; the name is read from that
 * variable's line in the PTX, and the PTX is assembled without it. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/backend.h"
#include "compiler/includes.h"
#include "compiler/options.h"
#include "compiler/spawn.h"
#include "core/file.h"

#define MARKER "geok_entry_marker"

static geok_status ask(const geok_compiler *compiler, const char *question, char **answer) {
    geok_text output = {0};
    const bool ran =
        geok_spawn((char *const[]){compiler->path, (char *)question, NULL}, NULL, &output);
    *answer = geok_text_take(&output);
    if (ran && *answer)
        return GEOK_OK;
    const char *why = *answer ? *answer : "out of memory";
    geok_set_error("`nvcc %s` failed: %.*s", question, (int)strcspn(why, "\n"), why);
    free(*answer);
    return GEOK_ERR_NO_COMPILER;
}

geok_status geok_nvcc_probe(geok_compiler *compiler) {
    char *answer, *end;
    GEOK_TRY(ask(compiler, "--version", &answer));
    const char *release = strstr(answer, ", release ");
    if (release) {
        compiler->id.major = (int)strtol(release + strlen(", release "), &end, 10);
        compiler->id.minor = *end == '.' ? (int)strtol(end + 1, NULL, 10) : 0;
    }
    free(answer);
    if (compiler->id.major <= 0)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "it is not nvcc: --version names no release");
    GEOK_TRY(ask(compiler, "--list-gpu-code", &answer));
    for (const char *code = strstr(answer, "sm_"); code; code = strstr(end, "sm_")) {
        const long capability = strtol(code + 3, &end, 10);
        if (capability >= GEOK_OLDEST_CAPABILITY && capability < 1000)
            geok_targets_add(&compiler->targets, (int)capability);
    }
    free(answer);
    geok_toolkit_find_headers(compiler);
    return GEOK_OK;
}

static bool log_errno(geok_job *job, const char *verb, const char *path) {
    geok_text_printf(&job->log, "cannot %s %s: %s", verb, path, geok_errno_text());
    return false;
}

/* Errors are then reported under the file's own name and line. */
static void append_file(geok_text *text, const geok_program *program, const geok_source *file) {
    geok_text_printf(text, "#line 1 \"");
    for (const char *c = file->name; *c; c++)
        geok_text_printf(text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    geok_text_printf(text, "\"\n");
    geok_append_resolved(text, program, file);
    geok_text_printf(text, "\n\n");
}

/* Empties `text` into the file. */
static bool save(geok_job *job, const char *folder, const char *prefix, const char *name,
                 geok_text *text) {
    char *path = geok_format("%s/%s%s", folder, prefix, name), *content = geok_text_take(text);
    const bool saved = (path && content && geok_make_parents(path, 0700) &&
                        geok_write_file(path, content, strlen(content))) ||
                       log_errno(job, "write a copy of", name);
    free(content);
    free(path);
    return saved;
}

static bool write_sources(geok_job *job, const char *folder) {
    const geok_recipe *recipe = job->recipe;
    geok_text text = {0};
    for (size_t i = 0; i < recipe->program->header_count; i++) {
        append_file(&text, recipe->program, &recipe->program->headers[i]);
        if (!save(job, folder, "include/", recipe->program->headers[i].name, &text))
            return false;
    }
    for (size_t i = 0; i < recipe->option_count; i++) {
        const char *macro = "";
        const geok_option_kind kind = geok_option_classify(recipe->options[i], &macro);
        const int name = (int)strcspn(macro, "=");
        if (kind == GEOK_OPTION_DEFINE)
            geok_text_printf(&text, "#define %.*s %s\n", name, macro,
                             macro[name] ? macro + name + 1 : "1");
        else if (kind == GEOK_OPTION_UNDEFINE)
            geok_text_printf(&text, "#undef %s\n", macro);
    }
    append_file(&text, recipe->program, &recipe->program->source);
    geok_text_printf(&text, "#line 1 \"entry\"\n__device__ void *" MARKER " = (void *)&%s;\n",
                     recipe->entry + (recipe->entry[0] == '&'));
    return save(job, folder, "", "geok-kernel.cu", &text);
}

/* Turns geok-kernel.<from> into geok-kernel.<to>, and gives that file's bytes or NULL. */
static char *run_stage(geok_job *job, const char *folder, const char *from, const char *to,
                       size_t *size) {
    geok_strings command = {0};
    geok_strings_add(&command, "%s", job->compiler->path);
    geok_options_add(&command, job);
    geok_strings_add(&command, "-%s", to);
    geok_strings_add(&command, "-I%s/include", folder);
    geok_strings_add(&command, "%s/geok-kernel.%s", folder, from);
    geok_strings_add(&command, "-o");
    geok_strings_add(&command, "%s/geok-kernel.%s", folder, to);
    char *made = NULL;
    if (command.failed)
        job->status = GEOK_ERR_MEMORY;
    else if (geok_spawn(command.items, folder, &job->log) &&
             !(made = geok_read_file(command.items[command.count - 1], size)))
        log_errno(job, "read nvcc's", to);
    geok_strings_free(&command);
    return made;
}

/* Reads  .global .align 8 .u64 MARKER = <symbol>;  and blanks it. */
static bool take_symbol(geok_job *job, char *ptx) {
    char *marker = strstr(ptx, " " MARKER " = ");
    char *end = marker ? strchr(marker, ';') : NULL;
    if (end) {
        const char *symbol = marker + strlen(" " MARKER " = ");
        job->binary.symbol = strndup(symbol, (size_t)(end - symbol));
        while (marker > ptx && marker[-1] != '\n')
            marker--;
        memset(marker, ' ', (size_t)(end + 1 - marker));
    }
    char *declaration = job->binary.symbol ? geok_format(".entry %s(", job->binary.symbol) : NULL;
    const bool is_kernel = declaration && strstr(ptx, declaration);
    free(declaration);
    if (!is_kernel)
        geok_text_printf(&job->log, "%s is not a __global__ function", job->recipe->entry);
    return is_kernel;
}

static bool build(geok_job *job, const char *folder) {
    char *ptx = write_sources(job, folder) ? run_stage(job, folder, "cu", "ptx", NULL) : NULL;
    geok_text text = {0};
    const bool named = ptx && take_symbol(job, ptx);
    if (named)
        geok_text_append(&text, ptx, strlen(ptx));
    free(ptx);
    if (named && save(job, folder, "", "geok-kernel.ptx", &text))
        job->binary.cubin = run_stage(job, folder, "ptx", "cubin", &job->binary.size);
    return job->binary.cubin != NULL;
}

/* The folder's name does reach nvcc's shell, so a TMPDIR that a shell would act on is passed over.
 */
static bool make_folder(char folder[PATH_MAX]) {
    const char *places[] = {secure_getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < GEOK_COUNT(places); i++)
        if (places[i] && places[i][0] == '/' && !strpbrk(places[i], "\"'`$\\,;&|<>()*?[ \t\n") &&
            snprintf(folder, PATH_MAX, "%s/geok-nvcc-XXXXXX", places[i]) < PATH_MAX &&
            mkdtemp(folder))
            return true;
    return false;
}

void geok_nvcc_compile(geok_job *job) {
    char folder[PATH_MAX];
    const bool made =
        make_folder(folder) || log_errno(job, "make a folder for nvcc in", "TMPDIR or /tmp");
    if (!(made && build(job, folder)) && job->status == GEOK_OK)
        job->status = GEOK_ERR_COMPILE;
    if (made)
        geok_remove_tree(folder);
}
