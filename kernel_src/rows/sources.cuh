// Where a block finds its slice's vectors. A source has
//
//     THREADS                      the most that its blocks have
//     start(grid, from, shift, count, batch)
//                                  by all threads, which then read `batch` vectors at a time
//     await(vector)                before the first read of the batch that holds this vector
//     load<SHIFTED>(input, vector) an aligned vector; a shifted input has one more than `count`
#pragma once

#include "common/memory.cuh"
#include "params/rows.h"

// Reads global memory in each pass.
template <int INPUTS> struct streamed {
    static constexpr int THREADS = 1024;
    const vec16 *vectors[INPUTS];

    __device__ __forceinline__ void start(const row_grid &, const vec16 *const (&from)[INPUTS],
                                          const u32 (&)[INPUTS], int, int) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            vectors[i] = from[i];
    }

    __device__ __forceinline__ void await(int) const {
    }

    // A shifted input reads every vector twice, so L1 is of use to it alone.
    template <bool SHIFTED> __device__ __forceinline__ vec16 load(int input, int vector) const {
        return SHIFTED ? load_vec(vectors[input] + vector) : load_vec_once(vectors[input] + vector);
    }
};

#if __CUDA_ARCH__ >= 900
#include "common/mbarrier.cuh"

// Copies the slice to shared memory once. It arrives in stages, so the first pass need not wait for
// all of it.
template <int INPUTS> struct on_chip {
    static constexpr int THREADS = ROW_CHIP_THREADS;
    static constexpr int STAGES = 8;
    int pitch;
    int stage_log2; // of the vectors in a stage, which is a whole number of batches

    DEVICE vec16 *memory() {
        extern __shared__ vec16 slices[];
        return slices;
    }

    DEVICE u32 barrier(int stage) {
        __shared__ u64 arrived[STAGES];
        return shared_address(&arrived[stage]);
    }

    __device__ __forceinline__ void start(const row_grid &grid, const vec16 *const (&from)[INPUTS],
                                          const u32 (&shift)[INPUTS], int count, int batch) {
        pitch = grid.pitch;
        stage_log2 = 32 - __clz(max((count + STAGES - 1) / STAGES, batch) - 1);
        const int stage = threadIdx.x;
        const int begin = stage << stage_log2;
        if (begin < count) {
            const int end = min(begin + (1 << stage_log2), count);
            barrier_init(barrier(stage), INPUTS);
            publish_barriers();
#pragma unroll
            for (int i = 0; i < INPUTS; i++) {
                // A shifted input is one vector ahead: a batch reads into the next one's first.
                const int ahead = shift[i] != 0;
                const int at = stage == 0 ? 0 : begin + ahead;
                const u32 bytes = (end + ahead - at) * sizeof(vec16);
                barrier_arrive_expecting(barrier(stage), bytes);
                copy_bulk(shared_address(memory() + i * pitch + at), from[i] + at, bytes,
                          barrier(stage));
            }
        }
        __syncthreads();
    }

    __device__ __forceinline__ void await(int vector) const {
        barrier_wait(barrier(vector >> stage_log2), 0);
    }

    template <bool> __device__ __forceinline__ vec16 load(int input, int vector) const {
        return memory()[input * pitch + vector];
    }
};
#endif
