/* What an application's recipe may hold. Its key covers only what is in memory, so nothing else may
 * decide what it compiles to; and nvcc hands its options to a shell, so they are plain words. */
#include <string.h>

#include "compiler/includes.h"
#include "compiler/options.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"
#define FROM_MEMORY "pass the file's text in `headers` and #include it by that name"

/* By how they start, after the dashes. */
static const char *const reads_disk[] = {"I",
                                         "include",
                                         "pre-include",
                                         "isystem",
                                         "system-include",
                                         "options-file",
                                         "optf",
                                         "pch",
                                         "use-pch",
                                         "create-pch",
                                         "Xcompiler",
                                         "compiler-options",
                                         "ccbin",
                                         "compiler-bindir",
                                         "libdevice",
                                         "ldir"};

/* By their whole names. */
static const char *const chooses_output[] = {"arch",
                                             "gpu-architecture",
                                             "code",
                                             "gpu-code",
                                             "gencode",
                                             "generate-code",
                                             "ptx",
                                             "cubin",
                                             "fatbin",
                                             "dlto",
                                             "dlink-time-opt",
                                             "optix-ir",
                                             "rdc",
                                             "relocatable-device-code",
                                             "dc",
                                             "device-c",
                                             "o",
                                             "output-file",
                                             "odir",
                                             "output-directory",
                                             "keep",
                                             "keep-dir",
                                             "save-temps",
                                             "time",
                                             "run"};

static bool has_control_character(const char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' && *text != '\t')
            return true;
    return false;
}

static geok_status check_compiler_option(const char *option) {
    const char *name = option + strspn(option, "-");
    const size_t length = strcspn(name, " =");
    bool from_disk = strstr(option, "-options-file") || strstr(option, "-optf");
    for (size_t i = 0; i < GEOK_COUNT(reads_disk); i++)
        from_disk |= strncmp(name, reads_disk[i], strlen(reads_disk[i])) == 0;
    if (from_disk)
        return GEOK_FAIL(
            GEOK_ERR_ARGUMENT,
            "the option \"%.200s\" would read from disk, where a change leaves a stale "
            "kernel in the cache; " FROM_MEMORY,
            option);
    for (size_t i = 0; i < GEOK_COUNT(chooses_output); i++)
        if (strlen(chooses_output[i]) == length && strncmp(name, chooses_output[i], length) == 0)
            return GEOK_FAIL(
                GEOK_ERR_ARGUMENT,
                "the option \"%.200s\" chooses the target or the output, and geok does "
                "that; leave it out",
                option);
    const char *value = name + length + (name[length] != '\0');
    if (name == option || length == 0 || strspn(name, LETTERS DIGITS "-") != length ||
        value[strspn(value, LETTERS DIGITS "-+=.,:")] != '\0')
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "\"%.200s\" is not one compiler option; give each its own string, as in "
                         "\"-DTILE=64\" or \"--maxrregcount=128\"",
                         option);
    return GEOK_OK;
}

static geok_status check_option(const char *option) {
    const char *macro;
    const geok_option_kind kind = geok_option_classify(option, &macro);
    if (kind != GEOK_OPTION_DEFINE && kind != GEOK_OPTION_UNDEFINE)
        return check_compiler_option(option);
    const char *end = macro + strspn(macro, LETTERS DIGITS);
    const bool has_text = kind == GEOK_OPTION_DEFINE && (*end == '=' || *end == '(');
    if (strspn(macro, LETTERS) == 0 || (*end && !has_text) || has_control_character(macro) ||
        macro[strlen(macro) - 1] == '\\' || strstr(macro, " -D"))
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "\"%.200s\" is not one macro on one line; give each its own string, as in "
                         "\"-DTILE=64\"",
                         option);
    return GEOK_OK;
}

/* Whether the first `length` bytes of a file's name lead out of the folder that they start in. */
static bool leaves_folder(const char *name, size_t length) {
    return name[0] == '/' || strncmp(name, "../", 3) == 0 || memmem(name, length, "/../", 4);
}

/* Whether a macro could expand to such a name. */
static bool quotes_a_path(const char *text) {
    return strstr(text, "\"/") || strstr(text, "</") || strstr(text, "../");
}

/* Both compilers open an absolute path whatever their options say. */
static geok_status check_includes(const geok_program *program, const geok_source *file,
                                  bool *computed) {
    for (geok_include at = geok_includes_of(file); geok_include_next(&at);) {
        *computed |= !at.name;
        if (at.name && leaves_folder(at.name, at.length) &&
            !geok_include_resolve(program, file, &at))
            return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                             "%.200s(%zu): #include \"%.*s\" would read from disk; " FROM_MEMORY,
                             file->name, at.line, at.length < 200 ? (int)at.length : 200, at.name);
    }
    return GEOK_OK;
}

static const geok_source *file_at(const geok_program *program, size_t index) {
    return index == 0 ? &program->source : &program->headers[index - 1];
}

static geok_status check_disk_use(const geok_recipe *recipe) {
    const geok_program *program = recipe->program;
    bool computed = false, has_path = false;
    for (size_t i = 0; i <= program->header_count; i++)
        GEOK_TRY(check_includes(program, file_at(program, i), &computed));
    for (size_t i = 0; computed && i <= program->header_count; i++)
        has_path |= quotes_a_path(file_at(program, i)->text);
    for (size_t i = 0; computed && i < recipe->option_count; i++)
        has_path |= quotes_a_path(recipe->options[i]);
    if (has_path)
        return GEOK_FAIL(
            GEOK_ERR_ARGUMENT,
            "an #include of a macro could read from disk, since the source or an option "
            "holds an absolute path or \"../\"; " FROM_MEMORY);
    return GEOK_OK;
}

/* Counts a string against the limit, without reading far past it. */
static geok_status charge(const char *text, size_t *total) {
    *total += strnlen(text, GEOK_MAX_SOURCE_BYTES - *total + 1);
    if (*total > GEOK_MAX_SOURCE_BYTES)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "the source, headers and options are past the limit of %zu MiB in all",
                         GEOK_MAX_SOURCE_BYTES >> 20);
    return GEOK_OK;
}

static geok_status check_name(const char *what, const char *name, size_t *total) {
    if (!name || !*name)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is NULL or empty", what);
    if (strnlen(name, GEOK_MAX_NAME_BYTES + 1) > GEOK_MAX_NAME_BYTES)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "%s is past the limit of %d bytes", what,
                         GEOK_MAX_NAME_BYTES);
    if (has_control_character(name))
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s holds a line break or another control character",
                         what);
    return charge(name, total);
}

static geok_status check_file(const geok_program *program, size_t index, size_t *total) {
    const geok_source *file = file_at(program, index);
    GEOK_TRY(check_name(index == 0 ? "source.name" : "a header's name", file->name, total));
    if (!file->text)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "the text of %.200s is NULL", file->name);
    if (index > 0 && leaves_folder(file->name, strlen(file->name)))
        return GEOK_FAIL(
            GEOK_ERR_ARGUMENT,
            "the header name \"%.200s\" is absolute or holds \"..\"; use a name such as "
            "\"common/math.cuh\"",
            file->name);
    for (size_t other = 0; other < index; other++)
        if (strcmp(file_at(program, other)->name, file->name) == 0)
            return GEOK_FAIL(GEOK_ERR_ARGUMENT, "two files are named \"%.200s\"", file->name);
    return charge(file->text, total);
}

geok_status geok_recipe_check(const geok_recipe *recipe) {
    const geok_program *program = recipe->program;
    if (program->header_count > GEOK_MAX_HEADERS || recipe->option_count > GEOK_MAX_OPTIONS)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "header_count is %zu and option_count %zu; the limits are %d and %d",
                         program->header_count, recipe->option_count, GEOK_MAX_HEADERS,
                         GEOK_MAX_OPTIONS);
    if (program->header_count > 0 && !program->headers)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "headers is NULL, but header_count is %zu",
                         program->header_count);
    if (recipe->option_count > 0 && !recipe->options)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "options is NULL, but option_count is %zu",
                         recipe->option_count);
    size_t total = 0;
    GEOK_TRY(check_name("entry", recipe->entry, &total));
    for (size_t i = 0; i <= program->header_count; i++)
        GEOK_TRY(check_file(program, i, &total));
    for (size_t i = 0; i < recipe->option_count; i++) {
        if (!recipe->options[i])
            return GEOK_FAIL(GEOK_ERR_ARGUMENT, "options[%zu] is NULL", i);
        GEOK_TRY(charge(recipe->options[i], &total));
        GEOK_TRY(check_option(recipe->options[i]));
    }
    return check_disk_use(recipe);
}
