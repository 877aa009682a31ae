/* Tensors and optional numbers. Both are plain values that own nothing and never grow. */
#ifndef GEOK_TENSOR_H
#define GEOK_TENSOR_H

#include "base.h"

GEOK_BEGIN_DECLS

#define GEOK_MAX_RANK 8

/* Ops compute on the first three. The others are for masks, indices and scalars. */
typedef enum geok_dtype {
    GEOK_F32 = 1,
    GEOK_F16 = 2,
    GEOK_BF16 = 3,
    GEOK_F64 = 4,
    GEOK_BOOL = 5, /* one byte */
    GEOK_I8 = 6,
    GEOK_I16 = 7,
    GEOK_I32 = 8,
    GEOK_I64 = 9,
    GEOK_U8 = 10,
    GEOK_U16 = 11,
    GEOK_U32 = 12,
    GEOK_U64 = 13
} geok_dtype;

/* Where memory lives: GEOK_HOST, or GEOK_CUDA(i) for the i-th visible GPU. */
typedef int32_t geok_device;
#define GEOK_HOST ((geok_device)0)
#define GEOK_CUDA(index) ((geok_device)(0x10000 + (index)))

/* A view of memory. Element (i, j, ...) is at data + i * strides[0] + j * strides[1] + ..., counted
 * in elements. Strides may be negative, and zero in an input. `data` need only be aligned to one
 * element, and may be NULL when the tensor is empty. Rank 0 is a single element. */
typedef struct geok_tensor {
    void *data;
    int32_t dtype; /* a geok_dtype */
    geok_device device;
    int64_t rank;
    int64_t shape[GEOK_MAX_RANK];
    int64_t strides[GEOK_MAX_RANK];
} geok_tensor;

/* Bytes in one element, or 0 if `dtype` is not a geok_dtype. */
GEOK_API size_t geok_dtype_size(int32_t dtype);

/* "fp32", "bf16", "int64" and so on, or "unknown". */
GEOK_API const char *geok_dtype_name(int32_t dtype);

/* Making a view reads nothing, so GCC need not warn of an output that is not yet initialised. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__CUDACC__)
#define GEOK_VIEWS_ONLY __attribute__((access(none, 1)))
#else
#define GEOK_VIEWS_ONLY
#endif

/* A contiguous, row-major view. A bad rank or shape is reported by the op that is given it. */
GEOK_VIEWS_ONLY
GEOK_API geok_tensor geok_tensor_nd(const void *data, geok_dtype dtype, geok_device device,
                                    int64_t rank, const int64_t *shape);

GEOK_VIEWS_ONLY
static inline geok_tensor geok_tensor_0d(const void *data, geok_dtype dtype, geok_device device) {
    return geok_tensor_nd(data, dtype, device, 0, NULL);
}

GEOK_VIEWS_ONLY
static inline geok_tensor geok_tensor_1d(const void *data, geok_dtype dtype, geok_device device,
                                         int64_t n0) {
    return geok_tensor_nd(data, dtype, device, 1, &n0);
}

GEOK_VIEWS_ONLY
static inline geok_tensor geok_tensor_2d(const void *data, geok_dtype dtype, geok_device device,
                                         int64_t n0, int64_t n1) {
    const int64_t shape[] = {n0, n1};
    return geok_tensor_nd(data, dtype, device, 2, shape);
}

GEOK_VIEWS_ONLY
static inline geok_tensor geok_tensor_3d(const void *data, geok_dtype dtype, geok_device device,
                                         int64_t n0, int64_t n1, int64_t n2) {
    const int64_t shape[] = {n0, n1, n2};
    return geok_tensor_nd(data, dtype, device, 3, shape);
}

GEOK_VIEWS_ONLY
static inline geok_tensor geok_tensor_4d(const void *data, geok_dtype dtype, geok_device device,
                                         int64_t n0, int64_t n1, int64_t n2, int64_t n3) {
    const int64_t shape[] = {n0, n1, n2, n3};
    return geok_tensor_nd(data, dtype, device, 4, shape);
}

typedef enum geok_scalar_kind {
    GEOK_SCALAR_ABSENT = 0,
    GEOK_SCALAR_VALUE = 1,
    GEOK_SCALAR_POINTER = 2
} geok_scalar_kind;

/* An optional number. All zero means absent; make the others with the two functions below. */
typedef struct geok_scalar {
    int32_t kind;  /* a geok_scalar_kind */
    int32_t dtype; /* of *pointer */
    double value;
    const void *pointer;
} geok_scalar;

#define GEOK_SCALAR_NONE \
    { GEOK_SCALAR_ABSENT, 0, 0.0, NULL }

static inline geok_scalar geok_scalar_value(double value) {
    const geok_scalar scalar = {GEOK_SCALAR_VALUE, 0, value, NULL};
    return scalar;
}

/* One element of any dtype, on the same device as the call's tensors. A GPU reads it in stream
 * order, so the host never waits for it and a captured graph sees its new value. */
static inline geok_scalar geok_scalar_pointer(const void *pointer, geok_dtype dtype) {
    const geok_scalar scalar = {GEOK_SCALAR_POINTER, (int32_t)dtype, 0.0, pointer};
    return scalar;
}

GEOK_END_DECLS

#endif
