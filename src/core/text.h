/* A string that grows. */
#ifndef GEOK_CORE_TEXT_H
#define GEOK_CORE_TEXT_H

#include "core/error.h"

/* All zero is empty. Running out of memory is remembered, and shows in geok_text_take(). */
typedef struct geok_text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} geok_text;

void geok_text_append(geok_text *text, const char *bytes, size_t count);
GEOK_PRINTF(2) void geok_text_printf(geok_text *text, const char *format, ...);

/* Hands over the string, for free(), and empties `text`. NULL if memory ran out. */
char *geok_text_take(geok_text *text);

/* A new string for free(), or NULL. */
GEOK_PRINTF(1) char *geok_format(const char *format, ...);

#endif
