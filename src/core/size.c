#include "core/size.h"

#include <stdio.h>
#include <string.h>

#include "core/error.h"

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

/* How far the unit shifts a count, or -1 if `text` is not a unit and nothing more. */
static int read_unit(const char *text) {
    static const char letters[] = "KkMmGgTt";
    const char *letter = *text ? strchr(letters, *text) : NULL;
    if (letter)
        text += text[1] == 'i' || text[1] == 'I' ? 2 : 1;
    text += *text == 'B' || *text == 'b';
    if (text[strspn(text, BLANKS)] != '\0')
        return -1;
    return letter ? 10 * (int)((letter - letters) / 2 + 1) : 0;
}

geok_status geok_size_parse(const char *text, uint64_t *bytes) {
    const char *whole = text + strspn(text, BLANKS);
    const size_t whole_digits = strspn(whole, DIGITS);
    const char *fraction = whole + whole_digits + (whole[whole_digits] == '.');
    const size_t fraction_digits = strspn(fraction, DIGITS);
    const char *unit = fraction + fraction_digits;
    const int shift = read_unit(unit + strspn(unit, BLANKS));
    if (whole_digits + fraction_digits == 0 || shift < 0 || (shift == 0 && fraction_digits > 0))
        return GEOK_FAIL(GEOK_ERR_CONFIG, "\"%.64s\" is not a size; write one as 500M, 2G or 1.5G",
                         text);

    uint64_t count = 0;
    for (size_t i = 0; i < whole_digits; i++)
        if (__builtin_mul_overflow(count, 10, &count) ||
            __builtin_add_overflow(count, whole[i] - '0', &count) ||
            count > (uint64_t)INT64_MAX >> shift)
            return GEOK_FAIL(GEOK_ERR_CONFIG,
                             "\"%.64s\" is too large a size; the limit is 2^63 - 1 bytes", text);
    uint64_t part = 0; /* Horner's rule from the last digit, which rounds down exactly */
    for (size_t i = fraction_digits; i-- > 0;)
        part = (part + ((uint64_t)(fraction[i] - '0') << shift)) / 10;
    *bytes = (count << shift) + part;
    return GEOK_OK;
}

geok_size_text geok_size_format(uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    geok_size_text size;
    if (bytes < 1024) {
        snprintf(size.text, sizeof size.text, "%u B", (unsigned)bytes);
        return size;
    }
    size_t unit = 0;
    double value = (double)bytes / 1024;
    for (; value >= 1023.95; unit++)
        value /= 1024;
    const unsigned tenths = (unsigned)(value * 10 + 0.5); /* %f would follow the locale */
    snprintf(size.text, sizeof size.text, "%u.%u %s", tenths / 10, tenths % 10, units[unit]);
    return size;
}
