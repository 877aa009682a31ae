// Where a block finds its slice's vectors, which it reads in rounds of so many from each input. A
// source has
//
//     THREADS                    the most that its blocks have
//     REREADS                    whether the second pass reads global memory again
//     before(grid, round)        the row's vectors before this block's first
//     most(grid)                 how far the block's vectors reach from there
//     step(round)                from one of its rounds to the next; a power of two
//     prepare()                  by one thread, before a barrier
//     fetch(slice)               by one thread, after that barrier
//     await(vector)              before the first read of the round that holds this vector
//     vectors(slice, input)      aligned; a shifted input has one more than the slice's count
#pragma once

#include "rows/slice.cuh"

// Reads global memory in each pass. The blocks take the row's rounds in turn, so that together they
// read one run of addresses, which memory serves faster than several.
template <class T, int INPUTS> struct streamed {
    static constexpr int THREADS = 1024;
    static constexpr bool REREADS = true;

    DEVICE int before(const row_grid &, int round) {
        return blockIdx.x * round;
    }

    DEVICE int most(const row_grid &grid) {
        return grid.width;
    }

    DEVICE int step(int round) {
        return gridDim.x * round;
    }

    __device__ __forceinline__ streamed(const row_grid &, int) {
    }

    DEVICE void prepare() {
    }

    __device__ __forceinline__ void fetch(const row_slice<T, INPUTS> &) const {
    }

    __device__ __forceinline__ void await(int) const {
    }

    __device__ __forceinline__ const vec16 *vectors(const row_slice<T, INPUTS> &slice,
                                                    int input) const {
        return in_global(slice.vectors(input));
    }
};

#if __CUDA_ARCH__ >= 900
#include "common/mbarrier.cuh"

// Copies the slice to shared memory once. It arrives in stages, so the first pass need not wait for
// all of it.
template <class T, int INPUTS> struct on_chip {
    static constexpr int THREADS = ROW_CHIP_THREADS;
    static constexpr bool REREADS = false;
    static constexpr int STAGES = 8;
    int pitch;
    int stage_log2; // of the vectors in a stage, which is a whole number of rounds

    __device__ __forceinline__ on_chip(const row_grid &grid, int round)
        : pitch(grid.pitch),
          stage_log2(32 - __clz(max((grid.slice + STAGES - 1) / STAGES, round) - 1)) {
    }

    DEVICE int before(const row_grid &grid, int) {
        return blockIdx.x * grid.slice;
    }

    DEVICE int most(const row_grid &grid) {
        return grid.slice;
    }

    DEVICE int step(int round) {
        return round;
    }

    DEVICE u32 barrier(int stage) {
        __shared__ u64 arrived[STAGES];
        return shared_address(&arrived[stage]);
    }

    DEVICE void prepare() {
#pragma unroll
        for (int stage = 0; stage < STAGES; stage++)
            barrier_init(barrier(stage), INPUTS);
        publish_barriers();
    }

    __device__ __forceinline__ void fetch(const row_slice<T, INPUTS> &slice) const {
#pragma unroll 1
        for (int stage = 0; stage << stage_log2 < slice.count; stage++)
            fetch_stage(slice, stage);
    }

    __device__ __forceinline__ void fetch_stage(const row_slice<T, INPUTS> &slice,
                                                int stage) const {
        const int end = min((stage + 1) << stage_log2, slice.count);
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            // A shifted input is one vector ahead: a round reads into the next one's first.
            const int ahead = slice.shift(i) != 0;
            const int at = stage == 0 ? 0 : (stage << stage_log2) + ahead;
            const u32 bytes = (end + ahead - at) * sizeof(vec16);
            barrier_arrive_expecting(barrier(stage), bytes);
            copy_bulk(shared_address(vectors(slice, i) + at), slice.vectors(i) + at, bytes,
                      barrier(stage));
        }
    }

    __device__ __forceinline__ void await(int vector) const {
        barrier_wait(barrier(vector >> stage_log2), 0);
    }

    __device__ __forceinline__ const vec16 *vectors(const row_slice<T, INPUTS> &, int input) const {
        extern __shared__ __align__(128) vec16 slices[];
        return slices + input * pitch;
    }
};
#endif
