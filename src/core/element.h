/* Reading and writing single elements of any dtype in host memory. */
#ifndef GEOK_CORE_ELEMENT_H
#define GEOK_CORE_ELEMENT_H

#include <geok/tensor.h>

/* data[offset] as a double: exact, but for 64-bit integers beyond 2^53. */
double geok_element_get(const void *data, int32_t dtype, int64_t offset);

/* Rounds once, to nearest even. For an integer dtype the value must fit. */
void geok_element_set(void *data, int32_t dtype, int64_t offset, double value);

/* What `value` becomes when it is stored in a floating-point dtype. */
double geok_round_to(int32_t dtype, double value);

/* The number in a scalar whose pointer, if any, is to host memory; `absent` if it holds none. */
double geok_scalar_get(const geok_scalar *scalar, double absent);

static inline double geok_get(const geok_tensor *tensor, int64_t offset) {
    return geok_element_get(tensor->data, tensor->dtype, offset);
}

static inline void geok_set(const geok_tensor *tensor, int64_t offset, double value) {
    geok_element_set(tensor->data, tensor->dtype, offset, value);
}

#endif
