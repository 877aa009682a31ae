#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[GEOK_ERROR_MAX];

void geok_set_error(const char *format, ...) {
    char text[GEOK_ERROR_MAX];
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (length >= GEOK_ERROR_MAX) {
        size_t end = sizeof text - sizeof "...";
        while (end > 0 && (text[end] & 0xc0) == 0x80) /* not inside a UTF-8 character */
            end--;
        memcpy(text + end, "...", sizeof "...");
    }
    snprintf(message, sizeof message, "%s", length < 0 ? format : text);
}

const char *geok_last_error(void) {
    return message;
}

const char *geok_status_string(geok_status status) {
    switch (status) {
#define STATUS_CASE(name, number, text) \
    case name:                          \
        return text;
        GEOK_STATUS_MAP(STATUS_CASE)
#undef STATUS_CASE
    }
    return "unknown status";
}
