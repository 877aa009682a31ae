/* A recipe's options, in the form that both compilers are given. */
#ifndef GEOK_COMPILER_OPTIONS_H
#define GEOK_COMPILER_OPTIONS_H

#include "compiler/backend.h"

typedef enum geok_option_kind {
    GEOK_OPTION_DEFINE,   /* its value is "NAME" or "NAME=text" */
    GEOK_OPTION_UNDEFINE, /* its value is "NAME" */
    GEOK_OPTION_STANDARD,
    GEOK_OPTION_OTHER
} geok_option_kind;

/* `value`, unless NULL, receives what follows a macro option's name. */
geok_option_kind geok_option_classify(const char *option, const char **value);

/* A list of strings that it owns, with a NULL after the last. All zero is empty. */
typedef struct geok_strings {
    char **items;
    size_t count;
    bool failed; /* memory ran out */
} geok_strings;

GEOK_PRINTF(2) void geok_strings_add(geok_strings *strings, const char *format, ...);
void geok_strings_free(geok_strings *strings);

/* Adds the target, the language standard, and the recipe's options other than its macros. */
void geok_options_add(geok_strings *arguments, const geok_job *job);

#endif
