#include "core/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Bytes in the well-formed UTF-8 character at `s`, or 0. The ranges are those of RFC 3629. */
static size_t character_size(const unsigned char *s) {
    if (s[0] < 0x80)
        return 1;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return 0;
    const size_t size = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    const unsigned low = s[0] == 0xe0 ? 0xa0 : s[0] == 0xf0 ? 0x90 : 0x80;
    const unsigned high = s[0] == 0xed ? 0x9f : s[0] == 0xf4 ? 0x8f : 0xbf;
    if (s[1] < low || s[1] > high)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((s[i] & 0xc0) != 0x80)
            return 0;
    return size;
}

static void append_quoted(geok_text *text, const char *string) {
    geok_text_append(text, "\"", 1);
    while (*string) {
        const unsigned char first = (unsigned char)*string;
        const size_t size = character_size((const unsigned char *)string);
        if (first == '"' || first == '\\')
            geok_text_printf(text, "\\%c", first);
        else if (first == '\n')
            geok_text_printf(text, "\\n");
        else if (first < 0x20 || size == 0)
            geok_text_printf(text, "\\u%04x", size ? first : 0xfffd);
        else
            geok_text_append(text, string, size);
        string += size ? size : 1;
    }
    geok_text_append(text, "\"", 1);
}

static void begin_value(geok_json *json, const char *key) {
    if (json->depth > 0)
        geok_text_printf(&json->text, "%s\n%*s", json->after_value ? "," : "", 2 * json->depth, "");
    if (key) {
        append_quoted(&json->text, key);
        geok_text_append(&json->text, ": ", 2);
    }
    json->after_value = true;
}

void geok_json_open(geok_json *json, const char *key, char bracket) {
    begin_value(json, key);
    geok_text_append(&json->text, &bracket, 1);
    json->depth++;
    json->after_value = false;
}

void geok_json_close(geok_json *json, char bracket) {
    json->depth--;
    if (json->after_value)
        geok_text_printf(&json->text, "\n%*s", 2 * json->depth, "");
    geok_text_printf(&json->text, "%c%s", bracket, json->depth == 0 ? "\n" : "");
    json->after_value = true;
}

void geok_json_string(geok_json *json, const char *key, const char *value) {
    begin_value(json, key);
    if (value)
        append_quoted(&json->text, value);
    else
        geok_text_printf(&json->text, "null");
}

void geok_json_integer(geok_json *json, const char *key, int64_t value) {
    begin_value(json, key);
    geok_text_printf(&json->text, "%" PRId64, value);
}

void geok_json_number(geok_json *json, const char *key, double value) {
    if (!isfinite(value)) {
        geok_json_string(json, key, NULL);
        return;
    }
    char digits[32];
    snprintf(digits, sizeof digits, "%.6g", value);
    const size_t whole = strspn(digits, "+-e0123456789");
    const char *fraction = digits + whole + strcspn(digits + whole, "0123456789");
    begin_value(json, key);
    geok_text_printf(&json->text, "%.*s%s%s", (int)whole, digits, *fraction ? "." : "", fraction);
}

void geok_json_bool(geok_json *json, const char *key, bool value) {
    begin_value(json, key);
    geok_text_printf(&json->text, "%s", value ? "true" : "false");
}
