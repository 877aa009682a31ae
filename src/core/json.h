/* Writes indented JSON. Each value takes its key, which is NULL in an array and at the top. */
#ifndef GEOK_CORE_JSON_H
#define GEOK_CORE_JSON_H

#include "core/text.h"

/* Start from all zero, and finish with geok_text_take(&json.text). */
typedef struct geok_json {
    geok_text text;
    int depth;
    bool after_value;
} geok_json;

/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void geok_json_open(geok_json *json, const char *key, char bracket);
void geok_json_close(geok_json *json, char bracket);

/* NULL becomes null, and a byte that is not UTF-8 becomes U+FFFD. */
void geok_json_string(geok_json *json, const char *key, const char *value);
void geok_json_integer(geok_json *json, const char *key, int64_t value);
/* Six significant digits, in any locale. NaN and infinities become null. */
void geok_json_number(geok_json *json, const char *key, double value);
void geok_json_bool(geok_json *json, const char *key, bool value);

#endif
