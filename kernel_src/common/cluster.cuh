// Thread-block clusters and their shared memory, from sm_90 on. A launch without clusters has
// clusters of one block.
#pragma once

#include "common/types.cuh"

// The two halves of a barrier over all the cluster's threads. What a thread wrote before it arrived
// is visible to every thread that has waited. Whole warps call them, in strict alternation.
DEVICE void cluster_arrive() {
    asm volatile("barrier.cluster.arrive.release.aligned;" ::: "memory");
}

DEVICE void cluster_wait() {
    asm volatile("barrier.cluster.wait.acquire.aligned;" ::: "memory");
}

// Arrives without publishing any write, so it does not wait for stores in flight.
DEVICE void cluster_arrive_relaxed() {
    asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// The same shared variable in block `rank`. That block must have started, which a cluster barrier
// proves, and must not end before the access does.
template <class V> DEVICE V *in_block(V *shared, u32 rank) {
    V *remote;
    asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(shared), "r"(rank));
    return remote;
}
