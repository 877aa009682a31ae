#include "compiler/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool has_name(const char *option, const char *name, const char **rest) {
    const size_t length = strlen(name);
    if (strncmp(option, name, length) != 0)
        return false;
    if (rest)
        *rest = option + length + strspn(option + length, " =");
    return true;
}

geok_option_kind geok_option_classify(const char *option, const char **value) {
    if (has_name(option, "-D", value) || has_name(option, "--define-macro", value))
        return GEOK_OPTION_DEFINE;
    if (has_name(option, "-U", value) || has_name(option, "--undefine-macro", value))
        return GEOK_OPTION_UNDEFINE;
    if (has_name(option, "-std", NULL) || has_name(option, "--std", NULL))
        return GEOK_OPTION_STANDARD;
    return GEOK_OPTION_OTHER;
}

void geok_strings_add(geok_strings *strings, const char *format, ...) {
    char **items = reallocarray(strings->items, strings->count + 2, sizeof *items);
    if (!items) {
        strings->failed = true;
        return;
    }
    strings->items = items;
    va_list args;
    va_start(args, format);
    const bool made = vasprintf(&items[strings->count], format, args) >= 0;
    va_end(args);
    strings->failed |= !made;
    strings->count += made;
    items[strings->count] = NULL;
}

void geok_strings_free(geok_strings *strings) {
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (geok_strings){0};
}

static bool is_one_of(const char *option, const char *const *names) {
    for (; *names; names++)
        if (strcmp(option + strspn(option, "-"), *names) == 0)
            return true;
    return false;
}

void geok_options_add(geok_strings *arguments, const geok_job *job) {
    /* NVRTC rejects two of nvcc's usual options. -O is for host code, and the way to call a plain
     * constexpr function is -default-device, which it may be given only once. */
    static const char *const host_only[] = {"O0", "O1", "O2", "O3", NULL};
    static const char *const relaxing[] = {"expt-relaxed-constexpr", "default-device",
                                           "device-as-default-execution-space", NULL};
    const bool nvrtc = geok_is_nvrtc(job->compiler);
    bool has_standard = false, relaxed = false;
    for (size_t i = 0; i < job->recipe->option_count; i++) {
        const char *option = job->recipe->options[i];
        const geok_option_kind kind = geok_option_classify(option, NULL);
        const bool relaxes = nvrtc && is_one_of(option, relaxing);
        has_standard |= kind == GEOK_OPTION_STANDARD;
        relaxed |= relaxes;
        if (kind == GEOK_OPTION_DEFINE || kind == GEOK_OPTION_UNDEFINE || relaxes ||
            (nvrtc && is_one_of(option, host_only)))
            continue;
        const int name = (int)strcspn(option, " "); /* "-Xptxas -v" becomes "-Xptxas=-v" */
        geok_strings_add(arguments, "%.*s%s%s", name, option, option[name] ? "=" : "",
                         option + name + (option[name] != '\0'));
    }
    if (relaxed)
        geok_strings_add(arguments, "-default-device");
    if (!has_standard)
        geok_strings_add(arguments, "-std=c++17");
    geok_strings_add(arguments, "-arch=%s", job->target->name);
}
