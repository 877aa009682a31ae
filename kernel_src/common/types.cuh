// Element types, and 16-byte vectors of them. No toolkit header is needed.
#pragma once

#include "params/common.h"

#define DEVICE static __device__ __forceinline__
#define KERNEL extern "C" __global__
// A kernel's one parameter. It stays in constant memory even when it is indexed or referred to.
#define PARAMS(type) const __grid_constant__ type

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

using f32 = float;
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

template <class T> constexpr int dtype_of = DTYPE_F32;
template <> constexpr int dtype_of<f16> = DTYPE_F16;
template <> constexpr int dtype_of<bf16> = DTYPE_BF16;

#define F32_INF __int_as_float(0x7f800000)
#define F32_NAN __int_as_float(0x7fffffff)

DEVICE float to_float(f32 x) {
    return x;
}

DEVICE float to_float(f16 x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

DEVICE float to_float(bf16 x) {
    return __uint_as_float(u32(x.bits) << 16);
}

// Two 16-bit elements in one word, `low` first in memory, each rounded to nearest even.
template <class T> DEVICE u32 pack_pair(float low, float high) {
    static_assert(sizeof(T) == 2, "a pair is fp16 or bf16");
    u32 pair;
    if constexpr (dtype_of<T> == DTYPE_F16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

template <class T> DEVICE float2 unpack_pair(u32 pair) {
    if constexpr (dtype_of<T> == DTYPE_BF16)
        return make_float2(__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u));
    else
        return make_float2(to_float(T{u16(pair)}), to_float(T{u16(pair >> 16)}));
}

// Rounds to nearest even. NaN stays NaN, and a value too large becomes infinite.
template <class T> DEVICE T from_float(float x) {
    if constexpr (sizeof(T) == 4)
        return x;
    else
        return T{u16(pack_pair<T>(x, 0.0f))};
}

// Sixteen bytes as they lie in memory: the widest load or store that a thread can make.
struct alignas(16) vec16 {
    u32 word[4];
};

template <class T> constexpr int per_vec = 16 / sizeof(T);

// The elements of one vec16 of T, as floats.
template <class T> struct floats { float at[per_vec<T>]; };

template <class T> DEVICE floats<T> unpack(const vec16 &v) {
    floats<T> out;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if constexpr (sizeof(T) == 4) {
            out.at[i] = __uint_as_float(v.word[i]);
        } else {
            const float2 pair = unpack_pair<T>(v.word[i]);
            out.at[2 * i] = pair.x;
            out.at[2 * i + 1] = pair.y;
        }
    }
    return out;
}

template <class T> DEVICE vec16 pack(const floats<T> &values) {
    vec16 out;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if constexpr (sizeof(T) == 4)
            out.word[i] = __float_as_uint(values.at[i]);
        else
            out.word[i] = pack_pair<T>(values.at[2 * i], values.at[2 * i + 1]);
    }
    return out;
}
