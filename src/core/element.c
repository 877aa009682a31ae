#include "core/element.h"

#include <math.h>
#include <string.h>

#include "core/error.h"

#define PLAIN_DTYPES(X)             \
    X(GEOK_F32, float, "fp32")      \
    X(GEOK_F64, double, "fp64")     \
    X(GEOK_I8, int8_t, "int8")      \
    X(GEOK_I16, int16_t, "int16")   \
    X(GEOK_I32, int32_t, "int32")   \
    X(GEOK_I64, int64_t, "int64")   \
    X(GEOK_U8, uint8_t, "uint8")    \
    X(GEOK_U16, uint16_t, "uint16") \
    X(GEOK_U32, uint32_t, "uint32") \
    X(GEOK_U64, uint64_t, "uint64")

#define DTYPE_ROW(dtype, type, name) [dtype] = {sizeof(type), name},
static const struct {
    size_t size;
    const char *name;
} dtypes[] = {[0] = {0, "unknown"},
              [GEOK_F16] = {2, "fp16"},
              [GEOK_BF16] = {2, "bf16"},
              [GEOK_BOOL] = {1, "bool"},
              PLAIN_DTYPES(DTYPE_ROW)};

size_t geok_dtype_size(int32_t dtype) {
    return (uint32_t)dtype < GEOK_COUNT(dtypes) ? dtypes[dtype].size : 0;
}

const char *geok_dtype_name(int32_t dtype) {
    return dtypes[geok_dtype_size(dtype) ? dtype : 0].name;
}

/* fp16 and bf16 are a sign bit and 15 more, of which `fraction_bits` follow the exponent. */
#define F16_FRACTION 10
#define BF16_FRACTION 7

static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power = 0;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static inline double widen(uint16_t bits, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int field = (bits & 0x7fff) >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    const double sign = 1 - (bits >> 15) * 2;
    if (field == 2 * bias + 1)
        return fraction ? NAN : sign * INFINITY;
    if (field == 0)
        return sign * fraction * power_of_two(1 - bias - fraction_bits);
    return sign * (fraction + (1 << fraction_bits)) * power_of_two(field - bias - fraction_bits);
}

static inline uint16_t narrow(double value, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const int sign = (int)(bits >> 63) << 15;
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (isnan(value))
        return 0x7fff;
    if (exponent > bias)
        return (uint16_t)(sign | (2 * bias + 1) << fraction_bits);
    if (exponent < 1 - bias)
        exponent = 1 - bias;
    /* Counted in last places, the value includes its leading 1, which lifts the exponent field by
     * one. Rounding up to the next power of two, or to infinity, carries in the same way. */
    const long places = lrint(fabs(value) * power_of_two(fraction_bits - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + places));
}

double geok_element_get(const void *data, int32_t dtype, int64_t offset) {
#define GET_CASE(dtype, type, name) \
    case dtype:                     \
        return (double)((const type *)data)[offset];
    switch (dtype) {
        PLAIN_DTYPES(GET_CASE)
    case GEOK_F16:
        return widen(((const uint16_t *)data)[offset], F16_FRACTION);
    case GEOK_BF16:
        return widen(((const uint16_t *)data)[offset], BF16_FRACTION);
    default:
        return ((const uint8_t *)data)[offset] != 0;
    }
}

void geok_element_set(void *data, int32_t dtype, int64_t offset, double value) {
#define SET_CASE(dtype, type, name)           \
    case dtype:                               \
        ((type *)data)[offset] = (type)value; \
        break;
    switch (dtype) {
        PLAIN_DTYPES(SET_CASE)
    case GEOK_F16:
        ((uint16_t *)data)[offset] = narrow(value, F16_FRACTION);
        break;
    case GEOK_BF16:
        ((uint16_t *)data)[offset] = narrow(value, BF16_FRACTION);
        break;
    default:
        ((uint8_t *)data)[offset] = value != 0;
    }
}

double geok_round_to(int32_t dtype, double value) {
    if (dtype == GEOK_F16)
        return widen(narrow(value, F16_FRACTION), F16_FRACTION);
    if (dtype == GEOK_BF16)
        return widen(narrow(value, BF16_FRACTION), BF16_FRACTION);
    return dtype == GEOK_F32 ? (float)value : value;
}

double geok_scalar_get(const geok_scalar *scalar, double absent) {
    if (scalar->kind == GEOK_SCALAR_POINTER)
        return geok_element_get(scalar->pointer, scalar->dtype, 0);
    return scalar->kind == GEOK_SCALAR_VALUE ? scalar->value : absent;
}
