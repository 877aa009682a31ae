// Attention's two products on wgmma, for a warpgroup's 64 rows and tiles of 128 x 128. The left
// operand is in registers. A product runs in the background: its registers and its tile must be
// left alone until await_products() has covered it.
#pragma once

#include "attention/tile.cuh"

constexpr int TILE = ATTENTION_HOPPER_TILE;
constexpr int PANEL_BYTES = TILE * PANEL_ROW_BYTES;

using accumulator = float[TILE / 2];
using left_operand = u32[TILE / 16][4];

// A right operand at the start of a tile. In units of 16 bytes, bits 0 to 13 hold the address, 16
// to 29 the distance between panels and 32 to 45 that between groups of 8 rows. Bit 62 selects the
// 128-byte swizzle.
DEVICE u64 describe_tile(u32 tile) {
    return u64(1) << 62 | u64(8 * PANEL_ROW_BYTES / 16) << 32 |
           (PANEL_BYTES / 16 << 16 | tile / 16);
}

// Moves a descriptor on. The address cannot carry into the high word.
DEVICE u64 advanced(u64 descriptor, int bytes) {
    return descriptor >> 32 << 32 | (u32(descriptor) + bytes / 16);
}

// sum = a * b, plus sum if `keep`, for 16 of the inner dimension. That dimension runs along b's
// rows in shared memory, or down its columns if DOWN.
template <class T, bool DOWN>
DEVICE void multiply_async(accumulator &sum, const u32 (&a)[4], u64 b, bool keep) {
#define EIGHT(i)                                                                          \
    "+f"(sum[i]), "+f"(sum[i + 1]), "+f"(sum[i + 2]), "+f"(sum[i + 3]), "+f"(sum[i + 4]), \
        "+f"(sum[i + 5]), "+f"(sum[i + 6]), "+f"(sum[i + 7])
#define WGMMA(type)                                                                            \
    asm volatile(                                                                              \
        "{\n"                                                                                  \
        ".reg .pred keep;\n"                                                                   \
        "setp.ne.b32 keep, %69, 0;\n"                                                          \
        "wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " {"                      \
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "               \
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, "               \
        "%30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, "               \
        "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, "               \
        "%58, %59, %60, %61, %62, %63}, {%64, %65, %66, %67}, %68, keep, 1, 1, %70;\n"         \
        "}"                                                                                    \
        : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(keep)), "n"(int(DOWN)))
    if constexpr (dtype_of<T> == DTYPE_F16)
        WGMMA("f16");
    else
        WGMMA("bf16");
#undef WGMMA
#undef EIGHT
}

// Keeps the compiler from moving any use of these registers across this point.
DEVICE void pin(accumulator &sum) {
#pragma unroll
    for (int i = 0; i < TILE / 2; i++)
        asm volatile("" : "+f"(sum[i])::"memory");
}

DEVICE void pin(left_operand &a) {
#pragma unroll
    for (int i = 0; i < TILE / 4; i++)
        asm volatile("" : "+r"(a[i / 4][i % 4])::"memory");
}

// Orders earlier writes of registers before the wgmma that follow.
DEVICE void open_product(accumulator &sum, left_operand &a) {
    pin(sum);
    pin(a);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void close_product() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most the latest PENDING products are running. `sum` is the one that ends.
template <int PENDING> DEVICE void await_products(accumulator &sum) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    pin(sum);
}

// scores = q k'
template <class T> DEVICE void start_scores(accumulator &scores, left_operand &q, u32 k_tile) {
    const u64 k = describe_tile(k_tile);
    open_product(scores, q);
#pragma unroll
    for (int i = 0; i < TILE / 16; i++)
        multiply_async<T, false>(scores, q[i], advanced(k, i / 4 * PANEL_BYTES + i % 4 * 32),
                                 i > 0);
    close_product();
}

// output = weights v, plus output if `keep`
template <class T>
DEVICE void start_values(accumulator &output, left_operand &weights, u32 v_tile, bool keep) {
    const u64 v = describe_tile(v_tile);
    open_product(output, weights);
#pragma unroll
    for (int i = 0; i < TILE / 16; i++)
        multiply_async<T, true>(output, weights[i], advanced(v, 16 * i * PANEL_ROW_BYTES),
                                keep || i > 0);
    close_product();
}
