/* Views a DLPack tensor as a geok_tensor. Include DLPack's own header before this one. */
#ifndef GEOK_DLPACK_H
#define GEOK_DLPACK_H

#include "tensor.h"

/* The geok_dtype of a DLPack type, or 0, which every op refuses. */
static inline int32_t geok_dtype_from_dlpack(DLDataType type) {
    /* Rows are DLPack's type codes: int, uint, float, handle, bfloat, complex, bool. */
    static const int32_t by_code_and_size[7][4] = {
        {GEOK_I8, GEOK_I16, GEOK_I32, GEOK_I64},
        {GEOK_U8, GEOK_U16, GEOK_U32, GEOK_U64},
        {0, GEOK_F16, GEOK_F32, GEOK_F64},
        {0, 0, 0, 0},
        {0, GEOK_BF16, 0, 0},
        {0, 0, 0, 0},
        {GEOK_BOOL, 0, 0, 0},
    };
    for (int size = 0; size < 4; size++)
        if (type.lanes == 1 && type.code < 7 && type.bits == 8 << size)
            return by_code_and_size[type.code][size];
    return 0;
}

/* Returns false if geok has no such dtype or device, or the rank is above GEOK_MAX_RANK. `*to` is
 * then a tensor that any op refuses, with a message on what is wrong. Pinned memory counts as the
 * host's, and managed memory as its GPU's. */
static inline bool geok_tensor_from_dlpack(const DLTensor *from, geok_tensor *to) {
    const int kind = (int)from->device.device_type;
    const bool on_host = kind == 1 || kind == 3; /* kDLCPU, kDLCUDAHost */
    const bool on_gpu = kind == 2 || kind == 13; /* kDLCUDA, kDLCUDAManaged */
    const geok_device device = on_gpu    ? GEOK_CUDA(from->device.device_id)
                               : on_host ? GEOK_HOST
                                         : -1;
    const void *data = from->data ? (const char *)from->data + from->byte_offset : NULL;

    *to = geok_tensor_nd(data, GEOK_F32, device, from->ndim, from->shape);
    to->dtype = geok_dtype_from_dlpack(from->dtype);
    if (to->rank < 0 || to->rank > GEOK_MAX_RANK)
        return false;
    for (int64_t d = 0; from->strides && d < to->rank; d++)
        to->strides[d] = from->strides[d];
    return to->dtype != 0 && (on_host || on_gpu);
}

#endif
