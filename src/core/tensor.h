/* Arithmetic on shapes and strides. Nothing here reads a tensor's data. */
#ifndef GEOK_CORE_TENSOR_H
#define GEOK_CORE_TENSOR_H

#include <geok/tensor.h>

static inline int64_t geok_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t geok_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t geok_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t geok_round_up(int64_t a, int64_t multiple) {
    return geok_ceil_div(a, multiple) * multiple;
}

static inline bool geok_device_is_gpu(geok_device device) {
    return device >= GEOK_CUDA(0) && device <= GEOK_CUDA(0xffff);
}

static inline int geok_device_ordinal(geok_device device) {
    return device - GEOK_CUDA(0);
}

/* The number of positions in the first `dims` dimensions. */
int64_t geok_tensor_count(const geok_tensor *tensor, int64_t dims);

/* The element offset of the `index`-th of those positions, in row-major order. */
int64_t geok_tensor_offset(const geok_tensor *tensor, int64_t dims, int64_t index);

static inline int64_t geok_tensor_numel(const geok_tensor *tensor) {
    return geok_tensor_count(tensor, tensor->rank);
}

/* A tensor of rank 1 or more, seen as rows along its last dimension. */
static inline int64_t geok_tensor_rows(const geok_tensor *tensor) {
    return geok_tensor_count(tensor, tensor->rank - 1);
}

static inline int64_t geok_tensor_width(const geok_tensor *tensor) {
    return tensor->shape[tensor->rank - 1];
}

static inline int64_t geok_row_offset(const geok_tensor *tensor, int64_t row) {
    return geok_tensor_offset(tensor, tensor->rank - 1, row);
}

static inline int64_t geok_element_offset(const geok_tensor *tensor, int64_t index) {
    return geok_tensor_offset(tensor, tensor->rank, index);
}

/* The memory from a tensor's lowest element to its highest. It starts `before` bytes ahead of
 * `data`, which is 0 unless a stride is negative. */
typedef struct geok_span {
    size_t before;
    size_t bytes;
} geok_span;

geok_span geok_tensor_span(const geok_tensor *tensor);

/* A few words for a message; use as  geok_shape_text(...).text  within one expression. */
typedef struct geok_phrase {
    char text[GEOK_MAX_RANK * 22 + 4];
} geok_phrase;

geok_phrase geok_shape_text(int64_t rank, const int64_t *shape); /* "(3, 4)" */
geok_phrase geok_device_text(geok_device device);                /* "the host", "GPU 1" */

#endif
