// Counting masks of any dtype.
#pragma once

#include "common/memory.cuh"
#include "common/reduce.cuh"
#include "common/view.cuh"
#include "params/token_loss.h"

// Adding all ones to an element's lower bits carries into its top bit unless they are all 0.
DEVICE u32 count_vec(const mask_pieces &m, vec16 v) {
    u32 flags = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const u32 word = v.word[i] & u32(m.value_bits >> i % 2 * 32);
        const u32 nonzero = (((word & ~m.top_bits) + ~m.top_bits) | word) & m.top_bits;
        // The halves of an eight-byte element share a flag.
        flags |= nonzero >> (m.log2_size == 3 ? i / 2 : i);
    }
    return __popc(flags);
}

// One lane's part of the count of a piece. Whole aligned vectors go first, then the rest.
DEVICE u32 count_piece(const mask_pieces &m, i64 row, int part, int lane) {
    const i64 first = i64(part) * m.length;
    const int length = int(min(i64(m.length), m.width - first));
    const i64 offset = row * m.mask.row_stride + first * m.mask.column_stride;
    const char *start = static_cast<const char *>(m.mask.data) + (offset << m.log2_size);
    const int head_bytes = -u32(u64(start)) & 15;
    const int head = head_bytes >> m.log2_size;
    const int vecs = m.mask.column_stride == 1 ? max(length - head, 0) >> (4 - m.log2_size) : 0;
    const vec16 *body = reinterpret_cast<const vec16 *>(start + head_bytes);
    u32 count = 0;
#pragma unroll 1
    for (int v = lane; v < vecs; v += 4 * m.lanes) {
        vec16 loaded[4];
#pragma unroll
        for (int k = 0; k < 4; k++)
            loaded[k] = v + k * m.lanes < vecs ? load_vec(body + (v + k * m.lanes)) : vec16{};
#pragma unroll
        for (int k = 0; k < 4; k++)
            count += count_vec(m, loaded[k]);
    }
    const int skipped = vecs << (4 - m.log2_size);
#pragma unroll 1
    for (int i = lane; i < length - skipped; i += m.lanes) {
        const i64 at = (i < head ? i : i + skipped) * m.mask.column_stride;
        count += (load_bits(start, m.mask.dtype, at) & m.value_bits) != 0;
    }
    return count;
}

// The sum over each team of `lanes` threads, valid in its first. The whole block calls it.
DEVICE float team_sum(float value, u32 lanes, float *slots) {
    value = warp_reduce(value, add(), lanes);
    if (lanes <= 32)
        return value;
    const u32 lane = threadIdx.x % 32;
    if (lane == 0)
        slots[threadIdx.x / 32] = value;
    __syncthreads();
    const u32 slot = (threadIdx.x & -lanes) / 32 + lane;
    value = lane < lanes / 32 ? slots[slot] : 0.0f;
    __syncthreads();
    return warp_reduce(value, add());
}

// The block counts part `part` of rows [first, end). It stores each row's count in
// counts[(row - first) * parts], or their sum in counts[0]. Counts are floats, since only quotients
// are taken from them. The block's size is a power of two.
DEVICE void count_rows(const mask_pieces &m, i64 first, i64 end, int part, float *counts) {
    __shared__ float slots[32];
    const int shift = 31 - __clz(m.lanes);
    const int lane = threadIdx.x & (m.lanes - 1);
    float count = 0.0f;
#pragma unroll 1
    for (i64 base = first; base < end; base += blockDim.x >> shift) {
        const i64 row = base + (threadIdx.x >> shift);
        count += row < end ? count_piece(m, row, part, lane) : 0;
        if (m.by_row) {
            count = team_sum(count, m.lanes, slots);
            if (lane == 0 && row < end)
                counts[(row - first) * m.parts] = count;
            count = 0.0f;
        }
    }
    if (!m.by_row) {
        count = team_sum(count, blockDim.x, slots);
        if (threadIdx.x == 0)
            counts[0] = count;
    }
}
