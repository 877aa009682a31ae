#include <math.h>

#include "core/element.h"
#include "support/suite.h"

static uint16_t bits_of(int32_t dtype, double value) {
    uint16_t bits = 0;
    geok_element_set(&bits, dtype, 0, value);
    return bits;
}

static double value_of(int32_t dtype, unsigned bits) {
    return geok_element_get(&(uint16_t){(uint16_t)bits}, dtype, 0);
}

static const struct {
    int32_t dtype;
    uint16_t bits;
    double value;
} known[] = {
    {GEOK_F16, 0x3c00, 1},          {GEOK_F16, 0xc000, -2},        {GEOK_F16, 0x7bff, 65504},
    {GEOK_F16, 0x0001, 0x1p-24},    {GEOK_F16, 0x7c00, INFINITY},  {GEOK_F16, 0x8000, -0.0},
    {GEOK_BF16, 0x3f80, 1},         {GEOK_BF16, 0x4049, 3.140625}, {GEOK_BF16, 0x0001, 0x1p-133},
    {GEOK_BF16, 0xff80, -INFINITY},
};

START_TEST(knows_the_formats) {
    ck_assert(value_of(known[_i].dtype, known[_i].bits) == known[_i].value);
    ck_assert_uint_eq(bits_of(known[_i].dtype, known[_i].value), known[_i].bits);
}
END_TEST

/* A value a hair off the midpoint would be rounded twice, and wrongly, by way of fp32. */
START_TEST(rounds_once_to_nearest_even) {
    const int32_t dtype = _i ? GEOK_BF16 : GEOK_F16;
    const unsigned infinity = bits_of(dtype, INFINITY);
    for (unsigned bits = 0; bits < infinity; bits++) {
        const double low = value_of(dtype, bits);
        const double high =
            bits + 1 < infinity ? value_of(dtype, bits + 1) : 2 * low - value_of(dtype, bits - 1);
        const double middle = (low + high) / 2;
        if (bits_of(dtype, -low) != (bits | 0x8000) || bits_of(dtype, middle) != bits + bits % 2 ||
            bits_of(dtype, nextafter(middle, 0)) != bits ||
            bits_of(dtype, nextafter(middle, INFINITY)) != bits + 1)
            ck_abort_msg("wrong next to 0x%04x", bits);
    }
    ck_assert_uint_eq(bits_of(dtype, 1e300), infinity);
    ck_assert_uint_eq(bits_of(dtype, 1e-300), 0);
    ck_assert_double_nan(geok_round_to(dtype, NAN));
}
END_TEST

START_TEST(reads_scalars) {
    const int8_t count = -3;
    const geok_scalar none = GEOK_SCALAR_NONE;
    const geok_scalar zero = geok_scalar_value(0);
    const geok_scalar pointer = geok_scalar_pointer(&count, GEOK_I8);
    ck_assert_double_eq(geok_scalar_get(&none, 7), 7);
    ck_assert_double_eq(geok_scalar_get(&zero, 7), 0);
    ck_assert_double_eq(geok_scalar_get(&pointer, 7), -3);
}
END_TEST

TEST_SUITE(core, element) {
    ADD_LOOP(knows_the_formats, ON_HOST, GEOK_COUNT(known));
    ADD_LOOP(rounds_once_to_nearest_even, ON_HOST, 2);
    ADD_TEST(reads_scalars, ON_HOST);
}
