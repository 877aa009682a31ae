// A float whose dtype is known only at run time, loaded in two steps. Unlike load_float(), the
// first step never waits for memory, so the loads of several tensors are in flight together.
#pragma once

#include "common/types.cuh"

// Each width has a register of its own, since a load waits for an earlier one into the same.
struct pending_float {
    u32 wide, narrow;
};

DEVICE pending_float start_load(const void *data, int dtype, i64 offset) {
    pending_float bits = {};
    if (dtype == DTYPE_F32)
        bits.wide = static_cast<const u32 *>(data)[offset];
    else
        bits.narrow = static_cast<const u16 *>(data)[offset];
    return bits;
}

DEVICE float finish_load(pending_float bits, int dtype) {
    return dtype == DTYPE_F16 ? to_float(f16{u16(bits.narrow)})
                              : __uint_as_float(bits.wide | bits.narrow << 16);
}
