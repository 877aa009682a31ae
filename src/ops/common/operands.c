/* The check of all of a call's tensors: each on its own, then against the others. */
#include "ops/common/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Far beyond any memory, and small enough that sums of byte offsets cannot overflow. */
#define MOST_ELEMENTS ((int64_t)1 << 56)

/* The addresses that a tensor spans, and whether it uses every one of them. */
typedef struct footprint {
    uintptr_t begin, end;
    bool dense;
} footprint;

static geok_status check_sizes(const char *name, const geok_tensor *t) {
    if (t->rank < 0 || t->rank > GEOK_MAX_RANK)
        return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has rank %" PRId64 ", but must have rank 0 to %d",
                         name, t->rank, GEOK_MAX_RANK);
    int64_t count = 1;
    for (int64_t d = 0; d < t->rank; d++) {
        if (t->shape[d] < 0)
            return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has shape %s, but sizes cannot be negative", name,
                             geok_shape_text(t->rank, t->shape).text);
        const int64_t size = geok_max(t->shape[d], 1);
        int64_t reach = 0;
        if (__builtin_mul_overflow(count, size, &count) || count > MOST_ELEMENTS ||
            __builtin_mul_overflow(size, t->strides[d], &reach) || reach > MOST_ELEMENTS ||
            reach < -MOST_ELEMENTS)
            return GEOK_FAIL(
                GEOK_ERR_SHAPE,
                "%s has shape %s and strides %s, which pass the limit of 2^56 elements", name,
                geok_shape_text(t->rank, t->shape).text, geok_shape_text(t->rank, t->strides).text);
    }
    return GEOK_OK;
}

static geok_status check_device(const geok_operand *operand, const geok_operand *first) {
    const geok_device device = operand->tensor->device;
    if (device != GEOK_HOST && !geok_device_is_gpu(device))
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is on %s; use GEOK_HOST or GEOK_CUDA(index)",
                         operand->name, geok_device_text(device).text);
    if (device != first->tensor->device)
        return GEOK_FAIL(GEOK_ERR_DEVICE_MISMATCH,
                         "%s is on %s, but %s is on %s; move them to one device", operand->name,
                         geok_device_text(device).text, first->name,
                         geok_device_text(first->tensor->device).text);
    return GEOK_OK;
}

static geok_status check_against_first(const geok_operand *operand, const geok_operand *first) {
    const geok_tensor *model = first->tensor;
    if (operand->role & GEOK_LIKE_FIRST) {
        if (operand->tensor->dtype != model->dtype)
            return GEOK_FAIL(GEOK_ERR_DTYPE, "%s is %s, but must be %s like %s", operand->name,
                             geok_dtype_name(operand->tensor->dtype), geok_dtype_name(model->dtype),
                             first->name);
        if (geok_check_shape(operand->name, operand->tensor, model->rank, model->shape, "like"))
            return GEOK_FAIL(GEOK_ERR_SHAPE, "%s %s", geok_last_error(), first->name);
    }
    if ((operand->role & GEOK_PER_ROW) &&
        geok_check_shape(operand->name, operand->tensor, model->rank - 1, model->shape,
                         "one value for each row of"))
        return GEOK_FAIL(GEOK_ERR_SHAPE, "%s %s", geok_last_error(), first->name);
    return GEOK_OK;
}

static geok_status check_rows(const char *name, const geok_tensor *t) {
    if (t->rank == 0)
        return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has shape (), but needs at least one dimension", name);
    const int64_t stride = t->strides[t->rank - 1];
    if (stride != 1 && geok_tensor_width(t) > 1 && geok_tensor_rows(t) > 0)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "%s has stride %" PRId64 " in its last dimension, but only 1 is "
                         "supported; pass a contiguous copy",
                         name, stride);
    return GEOK_OK;
}

/* Each dimension must step over all that the dimensions of smaller stride reach. */
static geok_status check_distinct_elements(const char *name, const geok_tensor *t) {
    for (int64_t d = 0; d < t->rank; d++) {
        const int64_t stride = llabs(t->strides[d]);
        int64_t reach = 0;
        for (int64_t other = 0; other < t->rank; other++)
            if (other != d && llabs(t->strides[other]) <= stride)
                reach += (t->shape[other] - 1) * llabs(t->strides[other]);
        if (t->shape[d] > 1 && stride <= reach)
            return GEOK_FAIL(
                GEOK_ERR_ARGUMENT,
                "%s has shape %s and strides %s, but an output must not overlap itself", name,
                geok_shape_text(t->rank, t->shape).text, geok_shape_text(t->rank, t->strides).text);
    }
    return GEOK_OK;
}

static geok_status check_memory(const geok_call *call, const geok_operand *operand,
                                footprint *print) {
    const geok_tensor *t = operand->tensor;
    const geok_span span = geok_tensor_span(t);
    const size_t size = geok_dtype_size(t->dtype);
    if (span.bytes == 0)
        return GEOK_OK;
    if (operand->role & GEOK_WRITTEN)
        GEOK_TRY(check_distinct_elements(operand->name, t));
    if (!t->data)
        return call->exec.prepare
                   ? GEOK_OK
                   : GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s has a NULL data pointer", operand->name);
    if ((uintptr_t)t->data & (size - 1))
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is at %p, but %s data must be aligned to %zu bytes",
                         operand->name, t->data, geok_dtype_name(t->dtype), size);
    print->begin = (uintptr_t)t->data - span.before;
    print->end = print->begin + span.bytes;
    print->dense = span.bytes == (size_t)geok_tensor_numel(t) * size;
    return GEOK_OK;
}

static geok_status check_one(const geok_call *call, const geok_operand *operand,
                             const geok_operand *first, footprint *print) {
    *print = (footprint){0};
    if (!operand->tensor)
        return operand->role & GEOK_OPTIONAL
                   ? GEOK_OK
                   : GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is required, but is NULL", operand->name);
    GEOK_TRY(check_sizes(operand->name, operand->tensor));
    GEOK_TRY(geok_check_dtype(operand->name, operand->tensor, operand->dtypes));
    GEOK_TRY(check_device(operand, first));
    GEOK_TRY(check_against_first(operand, first));
    GEOK_TRY(check_memory(call, operand, print));
    return operand->role & GEOK_ROWS ? check_rows(operand->name, operand->tensor) : GEOK_OK;
}

static bool same_view(const geok_tensor *a, const geok_tensor *b) {
    bool same = a->data == b->data && a->dtype == b->dtype && a->rank == b->rank;
    for (int64_t d = 0; same && d < a->rank; d++)
        same = a->shape[d] == b->shape[d] && (a->shape[d] == 1 || a->strides[d] == b->strides[d]);
    return same;
}

/* Strided views may interleave without touching, as the slices of a fused QKV do, so only a certain
 * overlap is refused: one view begins or ends on an element of the other. */
static bool collide(const footprint *a, const footprint *b) {
    if (a->begin >= b->end || b->begin >= a->end)
        return false;
    return a->begin == b->begin || a->end == b->end ||
           (a->dense && (b->begin > a->begin || b->end < a->end)) ||
           (b->dense && (a->begin > b->begin || a->end < b->end));
}

static geok_status check_apart(const geok_operand *output, const geok_operand *other) {
    const geok_tensor *allowed = output->may_be;
    if (allowed && same_view(output->tensor, allowed) && same_view(other->tensor, allowed) &&
        !(other->role & GEOK_WRITTEN))
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s overlaps %s, but must %s", output->name, other->name,
                     allowed == other->tensor && !(other->role & GEOK_WRITTEN)
                         ? "be either the very same view or apart from it"
                         : "have memory of its own");
}

geok_status geok_check_operands(geok_call *call, const geok_operand *operands, size_t count) {
    footprint prints[GEOK_MAX_OPERANDS];
    for (size_t i = 0; i < count; i++)
        GEOK_TRY(check_one(call, &operands[i], &operands[0], &prints[i]));
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; (operands[i].role & GEOK_WRITTEN) && j < count; j++)
            if (j != i && collide(&prints[i], &prints[j]))
                GEOK_TRY(check_apart(&operands[i], &operands[j]));
    call->device = operands[0].tensor->device;
    return GEOK_OK;
}
