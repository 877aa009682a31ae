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

void geok_options_add(geok_strings *arguments, const geok_recipe *recipe,
                      const geok_target *target) {
    bool has_standard = false;
    for (size_t i = 0; i < recipe->option_count; i++) {
        const char *option = recipe->options[i];
        const geok_option_kind kind = geok_option_classify(option, NULL);
        has_standard |= kind == GEOK_OPTION_STANDARD;
        /* Both compilers optimise device code fully unasked, and NVRTC rejects -O3. */
        if (kind == GEOK_OPTION_DEFINE || kind == GEOK_OPTION_UNDEFINE ||
            strcmp(option, "-O3") == 0)
            continue;
        const int name = (int)strcspn(option, " "); /* "-Xptxas -v" becomes "-Xptxas=-v" */
        geok_strings_add(arguments, "%.*s%s%s", name, option, option[name] ? "=" : "",
                         option + name + (option[name] != '\0'));
    }
    if (!has_standard)
        geok_strings_add(arguments, "-std=c++17");
    geok_strings_add(arguments, "-arch=%s", target->name);
}

const char *geok_skip_bom(const char *text) {
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}
