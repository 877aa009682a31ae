/* Pieces of the kernels' parameter structs. Files in params/ are included by both the C launchers
 * and the kernels, so they use built-in types alone. */
#ifndef GEOK_PARAMS_COMMON_H
#define GEOK_PARAMS_COMMON_H

/* geok_dtype's numbers. */
enum {
    DTYPE_F32 = 1,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F64,
    DTYPE_BOOL,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64
};

#define VIEW_MAX_INNER 7

/* Maps a flat index to an element of a strided tensor: to the start of a row, or to any element.
 * Dimensions that follow on from each other are merged, so most tensors have no inner ones. */
typedef struct strided_view {
    void *data;       /* NULL: the tensor is absent or empty */
    long long stride; /* of the outermost dimension, in elements */
    int dtype;
    int inner_count;
    struct {
        long long size, stride;
    } inner[VIEW_MAX_INNER]; /* innermost first */
} strided_view;

/* A view with no inner dimensions, for kernels in which every instruction and parameter counts. */
typedef struct flat_view {
    void *data;
    long long stride;
} flat_view;

/* A number given by value, or one that the kernel reads from `pointer`. */
typedef struct scalar_param {
    const void *pointer;
    float value;
    int dtype;
} scalar_param;

#endif
