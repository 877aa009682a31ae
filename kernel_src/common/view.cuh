// Strided views and scalars, and elements whose dtype is known only at run time.
#pragma once

#include "common/types.cuh"

// The element offset of `index`. Each inner dimension costs a division.
DEVICE i64 offset_of(const strided_view &view, i64 index) {
    i64 offset = 0;
#pragma unroll 1
    for (int d = 0; d < view.inner_count; d++) {
        const i64 outer = i64(u64(index) / u64(view.inner[d].size));
        offset += (index - outer * view.inner[d].size) * view.inner[d].stride;
        index = outer;
    }
    return offset + index * view.stride;
}

template <class T> DEVICE T *address_of(const strided_view &view, i64 index) {
    return static_cast<T *>(view.data) + offset_of(view, index);
}

template <class T> DEVICE T *address_of(const flat_view &view, i64 index) {
    return static_cast<T *>(view.data) + index * view.stride;
}

// data[offset], for fp32, fp16 or bf16.
DEVICE float load_float(const void *data, int dtype, i64 offset) {
    if (dtype == DTYPE_F32)
        return static_cast<const f32 *>(data)[offset];
    const u16 bits = static_cast<const u16 *>(data)[offset];
    return dtype == DTYPE_F16 ? to_float(f16{bits}) : to_float(bf16{bits});
}

DEVICE void store_float(void *data, int dtype, i64 offset, float value) {
    if (dtype == DTYPE_F32)
        static_cast<f32 *>(data)[offset] = value;
    else if (dtype == DTYPE_F16)
        static_cast<f16 *>(data)[offset] = from_float<f16>(value);
    else
        static_cast<bf16 *>(data)[offset] = from_float<bf16>(value);
}

// data[offset], for int32 or int64.
DEVICE i64 load_index(const void *data, int dtype, i64 offset) {
    return dtype == DTYPE_I32 ? static_cast<const int *>(data)[offset]
                              : static_cast<const i64 *>(data)[offset];
}

// log2 of a dtype's size in bytes, from a table of two bits for each dtype.
DEVICE int log2_size(int dtype) {
    constexpr u32 table = 1u << 2 * DTYPE_F16 | 1u << 2 * DTYPE_BF16 | 1u << 2 * DTYPE_I16 |
                          1u << 2 * DTYPE_U16 | 2u << 2 * DTYPE_F32 | 2u << 2 * DTYPE_I32 |
                          2u << 2 * DTYPE_U32 | 3u << 2 * DTYPE_F64 | 3u << 2 * DTYPE_I64 |
                          3u << 2 * DTYPE_U64;
    return table >> 2 * dtype & 3;
}

// The bits of data[offset], for any dtype, extended with zeros.
DEVICE u64 load_bits(const void *data, int dtype, i64 offset) {
    const int size = log2_size(dtype);
    if (size == 0)
        return static_cast<const u8 *>(data)[offset];
    if (size == 1)
        return static_cast<const u16 *>(data)[offset];
    if (size == 2)
        return static_cast<const u32 *>(data)[offset];
    return static_cast<const u64 *>(data)[offset];
}

// Whether a mask element with these bits counts. A float's sign is ignored, so -0 does not count.
DEVICE bool bits_count(u64 bits, int dtype) {
    return (dtype <= DTYPE_F64 ? bits << (65 - (8 << log2_size(dtype))) : bits) != 0;
}

// Whether `index` is counted. An absent mask counts everything.
DEVICE bool is_counted(const strided_view &mask, i64 index) {
    return !mask.data ||
           bits_count(load_bits(mask.data, mask.dtype, offset_of(mask, index)), mask.dtype);
}

DEVICE float load_scalar(const scalar_param &scalar) {
    if (!scalar.pointer)
        return scalar.value;
    if (scalar.dtype <= DTYPE_BF16)
        return load_float(scalar.pointer, scalar.dtype, 0);
    const u64 bits = load_bits(scalar.pointer, scalar.dtype, 0);
    if (scalar.dtype == DTYPE_F64)
        return float(__longlong_as_double(i64(bits)));
    if (scalar.dtype == DTYPE_BOOL)
        return bits != 0;
    const int unused = 64 - (8 << log2_size(scalar.dtype));
    return scalar.dtype >= DTYPE_U8 ? float(bits) : float(i64(bits << unused) >> unused);
}
