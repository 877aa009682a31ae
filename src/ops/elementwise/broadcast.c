#include "ops/elementwise/broadcast.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/tensor.h"

/* Dimensions line up from the last; a missing one has size 1. */
static int64_t size_at(const geok_tensor *tensor, int64_t rank, int64_t d) {
    const int64_t own = d - (rank - tensor->rank);
    return own < 0 ? 1 : tensor->shape[own];
}

geok_status geok_broadcast_shape(const char *a_name, const geok_tensor *a, const char *b_name,
                                 const geok_tensor *b, geok_tensor *joint) {
    joint->rank = geok_max(a->rank, b->rank);
    double count = 1;
    for (int64_t d = 0; d < joint->rank; d++) {
        const int64_t in_a = size_at(a, joint->rank, d);
        const int64_t in_b = size_at(b, joint->rank, d);
        if (in_a != in_b && in_a != 1 && in_b != 1)
            return GEOK_FAIL(GEOK_ERR_SHAPE,
                             "%s has shape %s and %s has shape %s, which do not broadcast: from "
                             "the last on, sizes must be equal or 1",
                             a_name, geok_shape_text(a->rank, a->shape).text, b_name,
                             geok_shape_text(b->rank, b->shape).text);
        joint->shape[d] = in_a == 1 ? in_b : in_a;
        count *= (double)geok_max(joint->shape[d], 1);
    }
    if (count > 0x1p56)
        return GEOK_FAIL(GEOK_ERR_SHAPE,
                         "%s and %s broadcast to shape %s, which passes the limit of 2^56 elements",
                         a_name, b_name, geok_shape_text(joint->rank, joint->shape).text);
    return GEOK_OK;
}

geok_status geok_expand(const char *name, const geok_tensor *tensor, const geok_tensor *joint,
                        geok_tensor *view) {
    bool fits = tensor->rank <= joint->rank;
    *view = *tensor;
    view->rank = joint->rank;
    for (int64_t d = 0; fits && d < joint->rank; d++) {
        const int64_t size = size_at(tensor, joint->rank, d);
        fits = size == 1 || size == joint->shape[d];
        view->shape[d] = joint->shape[d];
        view->strides[d] = size == 1 ? 0 : tensor->strides[d - (joint->rank - tensor->rank)];
    }
    if (fits)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has shape %s, but must broadcast to shape %s", name,
                     geok_shape_text(tensor->rank, tensor->shape).text,
                     geok_shape_text(joint->rank, joint->shape).text);
}

static int64_t total_stride(const geok_tensor *const *tensors, size_t count, int dim) {
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += tensors[i] ? llabs(tensors[i]->strides[dim]) : 0;
    return total;
}

/* Puts the dimensions longer than 1 in `order`, smallest strides first, and returns how many. */
static int sort_dims(const geok_tensor *const *tensors, size_t count, int *order) {
    int sorted = 0;
    for (int dim = (int)tensors[0]->rank - 1; dim >= 0; dim--) {
        if (tensors[0]->shape[dim] == 1)
            continue;
        const int64_t stride = total_stride(tensors, count, dim);
        int at = sorted++;
        for (; at > 0 && total_stride(tensors, count, order[at - 1]) > stride; at--)
            order[at] = order[at - 1];
        order[at] = dim;
    }
    return sorted;
}

static bool follows_on(const geok_tensor *const *tensors, size_t count, int inner, int64_t size,
                       int outer) {
    for (size_t i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->strides[outer] != size * tensors[i]->strides[inner])
            return false;
    return true;
}

geok_walk geok_plan_walk(const geok_tensor *const *tensors, size_t count) {
    const int64_t elements = geok_tensor_numel(tensors[0]);
    if (elements <= 1)
        return (geok_walk){1, {{elements, -1}}};
    int order[GEOK_MAX_RANK] = {0};
    const int dims = sort_dims(tensors, count, order);
    geok_walk walk = {1, {{tensors[0]->shape[order[0]], order[0]}}};
    for (int i = 1; i < dims; i++) {
        const int64_t size = tensors[0]->shape[order[i]];
        const int last = walk.rank - 1;
        if (follows_on(tensors, count, walk.dims[last].dim, walk.dims[last].size, order[i])) {
            walk.dims[last].size *= size;
        } else {
            walk.dims[walk.rank].size = size;
            walk.dims[walk.rank++].dim = order[i];
        }
    }
    return walk;
}
