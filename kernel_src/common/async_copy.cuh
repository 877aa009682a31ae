// Copies from global to shared memory that pass through no register (cp.async).
#pragma once

#include "common/types.cuh"

// The 32-bit address by which PTX names a place in this block's shared memory.
DEVICE u32 shared_address(const void *pointer) {
    return u32(__cvta_generic_to_shared(pointer));
}

// Starts copying 16 aligned bytes, past L1.
DEVICE void copy_async(u32 shared, const void *global) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(global) : "memory");
}

// The same if `valid`; otherwise it reads nothing and writes 16 zeros.
DEVICE void copy_async_or_zero(u32 shared, const void *global, bool valid) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global),
                 "r"(valid ? 16 : 0)
                 : "memory");
}

// Starts copying one aligned word.
DEVICE void copy_word_async(u32 shared, const void *global) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared), "l"(global) : "memory");
}

// Closes a group: this thread's copies since the last one.
DEVICE void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most this thread's latest PENDING groups are unfinished. The thread then sees its
// own copies; other threads see them after a barrier.
template <int PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
