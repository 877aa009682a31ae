// Sixteen-byte accesses to global memory. Addresses are 16-byte aligned unless a helper says not.
#pragma once

#include "common/types.cuh"

DEVICE vec16 load_vec(const void *address) {
    const uint4 v = *static_cast<const uint4 *>(address);
    return {{v.x, v.y, v.z, v.w}};
}

// Zeros unless `wanted`. It makes no branch, so loads in a row are all issued before one is
// awaited.
DEVICE vec16 load_vec_if(const void *address, bool wanted) {
    vec16 v = {};
    asm volatile("{\n"
                 ".reg .pred wanted;\n"
                 "setp.ne.u32 wanted, %5, 0;\n"
                 "@wanted ld.global.v4.u32 {%0, %1, %2, %3}, [%4];\n"
                 "}"
                 : "+r"(v.word[0]), "+r"(v.word[1]), "+r"(v.word[2]), "+r"(v.word[3])
                 : "l"(address), "r"(u32(wanted))
                 : "memory");
    return v;
}

// For data that is read once: it takes no room in L1. The thread may overwrite it afterwards.
DEVICE vec16 load_vec_once(const void *address) {
    vec16 v;
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
                 : "l"(address));
    return v;
}

DEVICE void store_vec(void *address, const vec16 &v) {
    *static_cast<uint4 *>(address) = make_uint4(v.word[0], v.word[1], v.word[2], v.word[3]);
}

// It makes no branch, so the work on several vectors can interleave.
DEVICE void store_vec_if(void *address, const vec16 &v, bool wanted) {
    asm volatile("{\n"
                 ".reg .pred wanted;\n"
                 "setp.ne.u32 wanted, %5, 0;\n"
                 "@wanted st.global.v4.u32 [%4], {%0, %1, %2, %3};\n"
                 "}" ::"r"(v.word[0]),
                 "r"(v.word[1]), "r"(v.word[2]), "r"(v.word[3]), "l"(address), "r"(u32(wanted))
                 : "memory");
}

// The first `count` elements at any address, one at a time; the rest of the vector is zero.
template <class T> DEVICE vec16 load_part(const T *address, int count) {
    vec16 v = {};
#pragma unroll
    for (int i = 0; i < per_vec<T>; i++) {
        if constexpr (sizeof(T) == 4)
            v.word[i] = i < count ? __float_as_uint(address[i]) : 0;
        else
            v.word[i / 2] |= i < count ? u32(address[i].bits) << (i % 2 * 16) : 0;
    }
    return v;
}

template <class T> DEVICE void store_part(T *address, const vec16 &v, int count) {
#pragma unroll
    for (int i = 0; i < per_vec<T>; i++) {
        if (i >= count)
            continue;
        if constexpr (sizeof(T) == 4)
            address[i] = __uint_as_float(v.word[i]);
        else
            address[i].bits = u16(v.word[i / 2] >> (i % 2 * 16));
    }
}

// Returns once the stream's previous kernel has ended and its writes are visible. It is needed only
// after a launch with geok_launch.early, and costs nothing otherwise.
DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets a kernel launched with geok_launch.early start once every block has called this or ended.
DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
