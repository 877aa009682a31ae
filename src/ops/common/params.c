#include "ops/common/params.h"

#define SAME_NUMBER(name) ((int)DTYPE_##name == (int)GEOK_##name)
_Static_assert(SAME_NUMBER(F32) && SAME_NUMBER(BF16) && SAME_NUMBER(BOOL) && SAME_NUMBER(I64) &&
                   SAME_NUMBER(U64) && VIEW_MAX_INNER == GEOK_MAX_RANK - 1,
               "params/common.h mirrors geok/tensor.h");

static strided_view view_of(const geok_tensor *tensor, int64_t dims) {
    strided_view view = {.data = tensor->data, .dtype = tensor->dtype};
    long long size = 1; /* of the dimension being merged, whose stride is view.stride */
    for (int64_t d = dims - 1; d >= 0; d--) {
        if (tensor->shape[d] <= 1)
            continue;
        if (size > 1 && tensor->strides[d] != size * view.stride) {
            view.inner[view.inner_count].size = size;
            view.inner[view.inner_count++].stride = view.stride;
            size = 1;
        }
        if (size == 1)
            view.stride = tensor->strides[d];
        size *= tensor->shape[d];
    }
    return view;
}

strided_view geok_row_view(const geok_tensor *tensor) {
    return tensor ? view_of(tensor, tensor->rank - 1) : (strided_view){0};
}

strided_view geok_element_view(const geok_tensor *tensor) {
    return tensor ? view_of(tensor, tensor->rank) : (strided_view){0};
}

bool geok_view_aligned(const strided_view *view, size_t bytes) {
    uint64_t strides = (uint64_t)view->stride;
    for (int i = 0; i < view->inner_count; i++)
        strides |= (uint64_t)view->inner[i].stride;
    return (((uintptr_t)view->data | strides * geok_dtype_size(view->dtype)) & (bytes - 1)) == 0;
}

scalar_param geok_scalar_param(const geok_scalar *scalar, float absent) {
    if (scalar->kind == GEOK_SCALAR_POINTER)
        return (scalar_param){.pointer = scalar->pointer, .dtype = scalar->dtype};
    return (scalar_param){.value =
                              scalar->kind == GEOK_SCALAR_VALUE ? (float)scalar->value : absent};
}
