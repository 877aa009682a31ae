#include "core/tensor.h"

#include <inttypes.h>
#include <stdio.h>

geok_tensor geok_tensor_nd(const void *data, geok_dtype dtype, geok_device device, int64_t rank,
                           const int64_t *shape) {
    geok_tensor tensor = {.data = (void *)data, .dtype = dtype, .device = device, .rank = rank};
    if (rank > 0 && !shape)
        tensor.rank = -1;
    if (tensor.rank <= 0 || tensor.rank > GEOK_MAX_RANK)
        return tensor;
    uint64_t stride = 1; /* unsigned: an absurd shape wraps here, and is refused by the op */
    for (int64_t d = rank - 1; d >= 0; d--) {
        tensor.shape[d] = shape[d];
        tensor.strides[d] = (int64_t)stride;
        stride *= (uint64_t)geok_max(shape[d], 1);
    }
    return tensor;
}

int64_t geok_tensor_count(const geok_tensor *tensor, int64_t dims) {
    int64_t count = 1;
    for (int64_t d = 0; d < dims; d++)
        count *= tensor->shape[d];
    return count;
}

int64_t geok_tensor_offset(const geok_tensor *tensor, int64_t dims, int64_t index) {
    int64_t offset = 0;
    for (int64_t d = dims - 1; d > 0; d--) {
        offset += index % tensor->shape[d] * tensor->strides[d];
        index /= tensor->shape[d];
    }
    return dims > 0 ? offset + index * tensor->strides[0] : 0;
}

geok_span geok_tensor_span(const geok_tensor *tensor) {
    int64_t lowest = 0;
    int64_t highest = 0;
    for (int64_t d = 0; d < tensor->rank; d++) {
        if (tensor->shape[d] == 0)
            return (geok_span){0, 0};
        const int64_t reach = (tensor->shape[d] - 1) * tensor->strides[d];
        *(reach < 0 ? &lowest : &highest) += reach;
    }
    const size_t size = geok_dtype_size(tensor->dtype);
    return (geok_span){(size_t)-lowest * size, (size_t)(highest - lowest + 1) * size};
}

geok_phrase geok_shape_text(int64_t rank, const int64_t *shape) {
    geok_phrase phrase = {"("};
    size_t length = 1;
    for (int64_t d = 0; d < rank; d++)
        length += (size_t)snprintf(phrase.text + length, sizeof phrase.text - length, "%s%" PRId64,
                                   d ? ", " : "", shape[d]);
    phrase.text[length] = ')';
    return phrase;
}

geok_phrase geok_device_text(geok_device device) {
    geok_phrase phrase = {"the host"};
    if (geok_device_is_gpu(device))
        snprintf(phrase.text, sizeof phrase.text, "GPU %d", geok_device_ordinal(device));
    else if (device != GEOK_HOST)
        snprintf(phrase.text, sizeof phrase.text, "unknown device %" PRId32, device);
    return phrase;
}
