/* Shapes, dtypes and numbers. operands.c checks a call's tensors as a whole. */
#include "ops/common/check.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

geok_status geok_check_shape(const char *name, const geok_tensor *tensor, int64_t rank,
                             const int64_t *shape, const char *why) {
    if (!tensor)
        return GEOK_OK;
    bool same = tensor->rank == rank;
    for (int64_t d = 0; same && d < rank; d++)
        same = tensor->shape[d] == shape[d];
    if (same)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has shape %s, but must have shape %s, %s", name,
                     geok_shape_text(tensor->rank, tensor->shape).text,
                     geok_shape_text(rank, shape).text, why);
}

geok_status geok_check_rank(const char *name, const geok_tensor *tensor, int64_t rank,
                            const char *layout) {
    if (!tensor || tensor->rank == rank)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has shape %s, but must have shape %s", name,
                     geok_shape_text(tensor->rank, tensor->shape).text, layout);
}

geok_status geok_check_single(const char *name, const geok_tensor *tensor) {
    if (!tensor || geok_tensor_numel(tensor) == 1)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_SHAPE, "%s has shape %s, but must have exactly one element", name,
                     geok_shape_text(tensor->rank, tensor->shape).text);
}

static geok_phrase dtypes_text(unsigned dtypes) {
    geok_phrase phrase = {""};
    size_t length = 0;
    for (int32_t dtype = 1; geok_dtype_size(dtype) != 0; dtype++) {
        if (!(dtypes & GEOK_ONLY(dtype)))
            continue;
        const char *joint = length == 0 ? "" : dtypes >> dtype > 1 ? ", " : " or ";
        length += (size_t)snprintf(phrase.text + length, sizeof phrase.text - length, "%s%s", joint,
                                   geok_dtype_name(dtype));
    }
    return phrase;
}

geok_status geok_check_dtype(const char *name, const geok_tensor *tensor, unsigned dtypes) {
    if (!tensor)
        return GEOK_OK;
    if (geok_dtype_size(tensor->dtype) == 0)
        return GEOK_FAIL(GEOK_ERR_DTYPE, "%s has the unknown dtype %" PRId32 ", but must be %s",
                         name, tensor->dtype, dtypes_text(dtypes).text);
    if (!(dtypes & GEOK_ONLY(tensor->dtype)))
        return GEOK_FAIL(GEOK_ERR_DTYPE, "%s is %s, but must be %s", name,
                         geok_dtype_name(tensor->dtype), dtypes_text(dtypes).text);
    return GEOK_OK;
}

geok_status geok_check_number(const char *name, double value, geok_range range) {
    static const struct {
        float least, most;
        const char *rule;
    } ranges[] = {
        [GEOK_FINITE] = {-FLT_MAX, FLT_MAX, "finite in fp32"},
        [GEOK_NOT_NEGATIVE] = {0, FLT_MAX, "0 or more, and finite in fp32"},
        [GEOK_POSITIVE] = {FLT_MIN, FLT_MAX, "positive and finite in fp32"},
        [GEOK_ZERO_TO_INFINITY] = {0, INFINITY, "0 or more"},
        [GEOK_ANY_NUMBER] = {-INFINITY, INFINITY, "a number"},
    };
    if (value >= ranges[range].least && (float)value <= ranges[range].most)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is %g, but must be %s", name, value,
                     ranges[range].rule);
}

geok_status geok_check_scalar(const geok_call *call, const char *name, const geok_scalar *scalar,
                              geok_range range, bool may_point) {
    if (scalar->kind == GEOK_SCALAR_VALUE)
        return geok_check_number(name, scalar->value, range);
    if (scalar->kind == GEOK_SCALAR_ABSENT && scalar->value == 0 && !scalar->pointer)
        return GEOK_OK;
    if (scalar->kind != GEOK_SCALAR_POINTER)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "%s is not a valid scalar (kind %" PRId32 "); leave it all zero, or make "
                         "it with geok_scalar_value() or geok_scalar_pointer()",
                         name, scalar->kind);
    if (!may_point)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "%s is a pointer, but must be a value", name);
    const size_t size = geok_dtype_size(scalar->dtype);
    if (size == 0)
        return GEOK_FAIL(GEOK_ERR_DTYPE, "%s has the unknown dtype %" PRId32, name, scalar->dtype);
    if ((!scalar->pointer && !call->exec.prepare) || (uintptr_t)scalar->pointer % size != 0)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s points to %p, which is not the address of a %s",
                         name, scalar->pointer, geok_dtype_name(scalar->dtype));
    return GEOK_OK;
}

geok_status geok_check_flags(uint64_t flags, uint64_t known) {
    if (flags & ~known)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "flags has the bits 0x%" PRIx64 ", which geok %s does not know",
                         flags & ~known, geok_version());
    return GEOK_OK;
}
