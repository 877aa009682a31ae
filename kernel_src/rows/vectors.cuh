// Work on 16-byte vectors of logits while they are still packed.
#pragma once

#include "common/types.cuh"

template <class T>
constexpr u32 MINUS_INF_WORD = dtype_of<T> == DTYPE_F32   ? 0xff800000u
                               : dtype_of<T> == DTYPE_F16 ? 0xfc00fc00u
                                                          : 0xff80ff80u;

template <class T> DEVICE vec16 minus_inf_vec() {
    return {{MINUS_INF_WORD<T>, MINUS_INF_WORD<T>, MINUS_INF_WORD<T>, MINUS_INF_WORD<T>}};
}

// The larger of each pair of elements in two words. NaN loses to a number.
template <class T> DEVICE u32 max_of_words(u32 a, u32 b) {
    u32 larger;
    if constexpr (dtype_of<T> == DTYPE_F32)
        larger = __float_as_uint(fmaxf(__uint_as_float(a), __uint_as_float(b)));
    else if constexpr (dtype_of<T> == DTYPE_F16)
        asm("max.f16x2 %0, %1, %2;" : "=r"(larger) : "r"(a), "r"(b));
    else
        asm("max.bf16x2 %0, %1, %2;" : "=r"(larger) : "r"(a), "r"(b));
    return larger;
}

template <class T, int COUNT> DEVICE float largest_of(const vec16 (&vecs)[COUNT]) {
    u32 word = vecs[0].word[0];
#pragma unroll
    for (int i = 1; i < 4 * COUNT; i++)
        word = max_of_words<T>(word, vecs[i / 4].word[i % 4]);
    if constexpr (sizeof(T) == 4)
        return __uint_as_float(word);
    else
        return fmaxf(unpack_pair<T>(word).x, unpack_pair<T>(word).y);
}

// Makes element `at` -inf. One outside the vector changes nothing.
template <class T> DEVICE void erase(vec16 &v, u32 at) {
    constexpr u32 PER_WORD = per_vec<T> / 4;
    const u32 bits = PER_WORD == 1 ? 0xffffffffu : 0xffffu << at % 2 * 16;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        const u32 erased = at / PER_WORD == i ? bits : 0;
        v.word[i] = (v.word[i] & ~erased) | (MINUS_INF_WORD<T> & erased);
    }
}

template <class T, int WORDS, int COUNT>
DEVICE void shift_by_words(vec16 (&low)[COUNT], const vec16 (&high)[COUNT], u32 bits) {
#pragma unroll
    for (int v = 0; v < COUNT; v++) {
        const auto word = [&](int i) { return i < 4 ? low[v].word[i] : high[v].word[i - 4]; };
#pragma unroll
        for (int i = 0; i < 4; i++)
            low[v].word[i] = sizeof(T) == 4
                                 ? word(i + WORDS)
                                 : __funnelshift_r(word(i + WORDS), word(i + WORDS + 1), bits);
    }
}

// Makes each of `low` the 16 bytes that start `shift` bytes, a whole number of elements, into it
// and run on into `high`.
template <class T, int COUNT>
DEVICE void shift_vectors(vec16 (&low)[COUNT], const vec16 (&high)[COUNT], u32 shift) {
    if (shift < 4)
        shift_by_words<T, 0>(low, high, shift * 8);
    else if (shift < 8)
        shift_by_words<T, 1>(low, high, shift * 8);
    else if (shift < 12)
        shift_by_words<T, 2>(low, high, shift * 8);
    else
        shift_by_words<T, 3>(low, high, shift * 8);
}
