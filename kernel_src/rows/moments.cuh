// Sums over a row that are weighted by a softmax, and how threads and blocks merge theirs.
//
// They are kept relative to the largest logit seen, so that nothing overflows. An op's `Terms` has
//
//     INPUTS, SUMS                 how many rows it reads side by side, and how many sums it keeps
//     add(sums, below)             adds a column, given each input's logit less its top
//     rebase(sums, drop)           follows a change of the tops, given each old one less the new
//
// A column whose logits are all -inf must add nothing, for that is what pads a row.
#pragma once

#include "common/math.cuh"
#include "common/reduce.cuh"
#include "params/rows.h"
#include "rows/leader.cuh"
#if __CUDA_ARCH__ >= 900
#include "common/cluster.cuh"
#include "common/mbarrier.cuh"
#include "rows/send.cuh"
#endif

// A top is never -inf, so that a logit of -inf lies infinitely far below it.
constexpr float LOWEST_TOP = -3.40282347e38f;

template <class Terms> struct alignas(8) moments {
    float top[Terms::INPUTS];
    float sum[Terms::SUMS];
};

template <class Terms> DEVICE moments<Terms> no_moments() {
    moments<Terms> m = {};
#pragma unroll
    for (float &top : m.top)
        top = LOWEST_TOP;
    return m;
}

// Raises the tops to at least `logits`. A NaN leaves them alone, and spoils the sums when added.
template <class Terms>
DEVICE void raise_tops(const Terms &terms, moments<Terms> &m,
                       const float (&logits)[Terms::INPUTS]) {
    float drop[Terms::INPUTS];
#pragma unroll
    for (int i = 0; i < Terms::INPUTS; i++) {
        const float top = fmaxf(m.top[i], logits[i]);
        drop[i] = m.top[i] - top;
        m.top[i] = top;
    }
    terms.rebase(m.sum, drop);
}

// Adds COUNT columns, none of them above the tops; logit(column, input) gives them. They are summed
// apart first, so that small terms do not vanish one by one against a large total.
template <int COUNT, class Terms, class Logit>
DEVICE void add_columns(const Terms &terms, moments<Terms> &m, Logit logit) {
    float sum[Terms::SUMS] = {};
#pragma unroll
    for (int column = 0; column < COUNT; column++) {
        float below[Terms::INPUTS];
#pragma unroll
        for (int i = 0; i < Terms::INPUTS; i++)
            below[i] = logit(column, i) - m.top[i];
        terms.add(sum, below);
    }
#pragma unroll
    for (int i = 0; i < Terms::SUMS; i++)
        m.sum[i] += sum[i];
}

// Every lane gets the same bits.
template <class Terms> DEVICE moments<Terms> merge_warp(const Terms &terms, moments<Terms> m) {
    float top[Terms::INPUTS];
#pragma unroll
    for (int i = 0; i < Terms::INPUTS; i++)
        top[i] = warp_reduce(m.top[i], [](float a, float b) { return fmaxf(a, b); });
    raise_tops(terms, m, top);
#pragma unroll
    for (float &sum : m.sum)
        sum = warp_reduce(sum, [](float a, float b) { return __fadd_rn(a, b); });
    return m;
}

template <class Terms>
DEVICE moments<Terms> merge_slots(const Terms &terms, const moments<Terms> *slots, u32 count) {
    const u32 lane = threadIdx.x % 32;
    return merge_warp(terms, lane < count ? slots[lane] : no_moments<Terms>());
}

// Merges the moments of all the threads that share a row: a block of at most THREADS, or from sm_90
// on a cluster along x. It lives in shared memory, and is used once. What a thread's moments were
// computed from has been read by the time any total() returns.
template <class Terms, int THREADS> struct row_merger {
    moments<Terms> of_warps[THREADS / 32];
#if __CUDA_ARCH__ >= 900
    moments<Terms> of_blocks[ROW_MOST_BLOCKS];
    u64 received;
#endif

    // By all threads, as early as they can.
    __device__ __forceinline__ void open() {
#if __CUDA_ARCH__ >= 900
        if (gridDim.x == 1)
            return;
        if (leads_block()) {
            barrier_init(shared_address(&received), 1);
            publish_barriers();
        }
        __syncwarp();
        cluster_arrive_relaxed();
#endif
    }

    // By all threads.
    __device__ __forceinline__ void offer(const Terms &terms, moments<Terms> m) {
        __syncwarp();
        m = merge_warp(terms, m);
        if (threadIdx.x % 32 == 0)
            of_warps[threadIdx.x / 32] = m;
#if __CUDA_ARCH__ >= 900
        if (gridDim.x > 1)
            cluster_wait();
#endif
        __syncthreads();
    }

    // By the leading warp of each block, and all get the same bits. Each block sends to all, and
    // none ends before it has heard from all.
    __device__ __forceinline__ moments<Terms> total(const Terms &terms) {
        const moments<Terms> m =
            blockDim.x == 32 ? of_warps[0] : merge_slots(terms, of_warps, blockDim.x / 32);
#if __CUDA_ARCH__ >= 900
        if (gridDim.x > 1) {
            if (leads_block())
                barrier_arrive_expecting(shared_address(&received), gridDim.x * sizeof(m));
            if (threadIdx.x % 32 < gridDim.x)
                send_to_block(threadIdx.x % 32, &of_blocks[blockIdx.x], m, &received);
            wait_for_messages(&received);
            __syncwarp();
            return merge_slots(terms, of_blocks, gridDim.x);
        }
#endif
        return m;
    }
};
