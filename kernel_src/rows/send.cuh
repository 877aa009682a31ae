// Small messages between the blocks of a cluster, from sm_90 on. Unlike a cluster barrier, they
// cost no fence.
#pragma once

#include "common/async_copy.cuh"

// The address of the same shared variable in block `rank`.
DEVICE u32 address_in_block(const void *shared, u32 rank) {
    u32 remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(remote)
        : "r"(shared_address(shared)), "r"(rank));
    return remote;
}

// Stores `value` in block `rank`'s `slot`. Its bytes count towards that block's `barrier`, which a
// cluster barrier must have shown to be ready.
template <class V> DEVICE void send_to_block(u32 rank, V *slot, const V &value, u64 *barrier) {
    static_assert(alignof(V) % 8 == 0, "a message is made of 64-bit words");
    u64 words[sizeof(V) / 8];
    memcpy(words, &value, sizeof(V));
#pragma unroll
    for (u32 i = 0; i < sizeof(V) / 8; i++)
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(
                address_in_block(slot, rank) + 8 * i),
            "l"(words[i]), "r"(address_in_block(barrier, rank))
            : "memory");
}

// Waits for the first phase of `barrier`; the messages that counted towards it are then visible.
DEVICE void wait_for_messages(u64 *barrier) {
    asm volatile("{\n"
                 ".reg .pred ended;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 ended, [%0], 0;\n"
                 "@!ended bra again;\n"
                 "}" ::"r"(shared_address(barrier))
                 : "memory");
}
