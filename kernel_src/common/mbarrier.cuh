// Barriers in shared memory, and the bulk copies that complete on them, from sm_90 on. A barrier is
// a u64, named by its shared_address(). A phase ends when all its arrivals and bytes are in.
#pragma once

#include "common/async_copy.cuh"

// Follow the last of these with publish_barriers() and a block or cluster barrier.
DEVICE void barrier_init(u32 barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// `count` arrivals, which release this thread's earlier accesses to the block.
DEVICE void barrier_arrive(u32 barrier, u32 count) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(count)
                 : "memory");
}

// One arrival, and the phase also waits for `bytes` (under 2^20) from bulk copies.
DEVICE void barrier_arrive_expecting(u32 barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// One arrival, made when all this thread's earlier copy_async() calls have finished.
DEVICE void barrier_arrive_after_copies(u32 barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Waits for the phase of this parity to end: 0 for the first, then 1, 0, ... On a new barrier,
// parity 1 passes at once.
DEVICE void barrier_wait(u32 barrier, u32 parity) {
    asm volatile("{\n"
                 ".reg .pred ended;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                 "@!ended bra again;\n"
                 "}" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

// Starts one copy of `bytes`, which count towards `barrier`. Addresses and size are multiples
// of 16.
DEVICE void copy_bulk(u32 shared, const void *global, u32 bytes, u32 barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(shared),
                 "l"(global), "r"(bytes), "r"(barrier)
                 : "memory");
}

// Orders this thread's ordinary accesses to shared memory against those of bulk copies and wgmma.
DEVICE void fence_async_shared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
