/* A size that parses is what strtod makes of its number times its unit, and prints as about itself.
 */
#include <math.h>

#include "core/size.h"
#include "fuzz/fuzz.h"

static double value_of(const char *text) {
    static const char units[] = "kmgt";
    const char *unit = strpbrk(text, "KkMmGgTt");
    const int power = unit ? (int)(strchr(units, *unit | 0x20) - units) + 1 : 0;
    return ldexp(strtod(text, NULL), 10 * power);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    uint64_t bytes = UINT64_MAX;
    if (geok_size_parse(text, &bytes) == GEOK_OK) {
        const double value = (double)bytes;
        require(bytes <= INT64_MAX && fabs(value - value_of(text)) <= 1 + value * 1e-15);
        require(bytes >> 49 ||
                fabs(value - value_of(geok_size_format(bytes).text)) <= value * 0.05);
    } else {
        require(bytes == UINT64_MAX);
    }
    free(text);
    return 0;
}
