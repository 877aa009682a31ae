#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(geok_text *text, size_t count) {
    if (text->failed)
        return false;
    if (text->length + count < text->capacity)
        return true;
    const size_t capacity = 2 * text->length + count + 1;
    char *data = realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void geok_text_append(geok_text *text, const char *bytes, size_t count) {
    if (!make_room(text, count))
        return;
    memcpy(text->data + text->length, bytes, count);
    text->length += count;
    text->data[text->length] = '\0';
}

static void append_formatted(geok_text *text, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    const int count = vsnprintf(NULL, 0, format, again);
    va_end(again);
    text->failed |= count < 0;
    if (!make_room(text, (size_t)count))
        return;
    vsnprintf(text->data + text->length, (size_t)count + 1, format, args);
    text->length += (size_t)count;
}

void geok_text_printf(geok_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    append_formatted(text, format, args);
    va_end(args);
}

char *geok_text_take(geok_text *text) {
    geok_text_append(text, "", 0);
    char *string = text->failed ? NULL : text->data;
    if (!string)
        free(text->data);
    *text = (geok_text){0};
    return string;
}

char *geok_format(const char *format, ...) {
    geok_text text = {0};
    va_list args;
    va_start(args, format);
    append_formatted(&text, format, args);
    va_end(args);
    return geok_text_take(&text);
}
