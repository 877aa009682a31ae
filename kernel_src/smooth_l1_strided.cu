// Smooth L1 on operands of any dtypes and strides. A step is four elements of the innermost
// dimension, which has p.row_steps steps; both layouts give coalesced accesses:
//
//   PACKED = 1   step s is elements 4s to 4s + 3, moved as one vector. That dimension is a multiple
//                of 4, and is aligned and has stride 1, or in an input stride 0.
//   PACKED = 0   step s is elements s, s + row_steps, s + 2 * row_steps and s + 3 * row_steps,
//                moved one at a time. The last ones may not exist.
#include "elementwise/smooth_l1.cuh"

using four_floats = floats<f32>;

struct step_place {
    char *first[SMOOTH_L1_OPERANDS]; // each operand's first element
    bool exists[4];
};

DEVICE step_place locate(const smooth_l1_params &p, i64 index) {
    step_place place;
    i64 outer = p.rank == 1 ? 0 : i64(u64(index) / u64(p.row_steps));
    const i64 step = index - outer * p.row_steps;
#pragma unroll
    for (int k = 0; k < 4; k++)
        place.exists[k] = PACKED || k == 0 || step + k * p.row_steps < p.dims[0].size;
#pragma unroll
    for (int operand = 0; operand < SMOOTH_L1_OPERANDS; operand++)
        place.first[operand] = static_cast<char *>(p.data[operand]) +
                               (PACKED ? 4 * step : step) * p.dims[0].strides[operand];
#pragma unroll 1
    for (int dim = 1; dim < p.rank; dim++) {
        index = outer;
        outer = dim + 1 == p.rank ? 0 : i64(u64(index) / u64(p.dims[dim].size));
#pragma unroll
        for (int operand = 0; operand < SMOOTH_L1_OPERANDS; operand++)
            place.first[operand] +=
                (index - outer * p.dims[dim].size) * p.dims[dim].strides[operand];
    }
    return place;
}

template <class E>
DEVICE E *element(const smooth_l1_params &p, const step_place &place, int operand, int k) {
    char *address = place.first[operand] + k * (p.row_steps * p.dims[0].strides[operand]);
    __builtin_assume(__isGlobal(address));
    return reinterpret_cast<E *>(address);
}

// Bits that may still be in flight. Each width has registers of its own, since a load waits for an
// earlier one into the same. Packed 16-bit elements stay in pairs.
struct pending_step {
    vec16 wide, narrow;
};

DEVICE pending_step start_step(const smooth_l1_params &p, const step_place &place, int operand) {
    pending_step bits = {};
    if (!has(p, operand))
        return bits;
    const bool wide = p.dtypes[operand] == DTYPE_F32;
    if (PACKED && p.dims[0].strides[operand] != 0) {
        if (wide) {
            bits.wide = load_vec(element<vec16>(p, place, operand, 0));
        } else {
            const uint2 pairs = *element<uint2>(p, place, operand, 0);
            bits.narrow = {{pairs.x, pairs.y}};
        }
    } else if (wide) {
#pragma unroll
        for (int k = 0; k < (PACKED ? 1 : 4); k++)
            bits.wide.word[k] = place.exists[k] ? *element<u32>(p, place, operand, k) : 0;
    } else {
#pragma unroll
        for (int k = 0; k < (PACKED ? 1 : 4); k++)
            bits.narrow.word[k] = place.exists[k] ? *element<u16>(p, place, operand, k) : 0;
    }
    return bits;
}

template <class T> DEVICE four_floats widen(const vec16 &narrow) {
    four_floats values;
#pragma unroll
    for (int k = 0; k < 4; k++)
        values.at[k] = unpack<T>(narrow).at[PACKED ? k : 2 * k];
    return values;
}

// An element that does not exist is 0, and so is its loss.
DEVICE four_floats finish_step(const smooth_l1_params &p, const pending_step &bits, int operand) {
    four_floats values = unpack<f32>(bits.wide);
    if (p.dtypes[operand] == DTYPE_BF16)
        values = widen<bf16>(bits.narrow);
    else if (p.dtypes[operand] == DTYPE_F16)
        values = widen<f16>(bits.narrow);
    if (PACKED && p.dims[0].strides[operand] == 0)
        values.at[1] = values.at[2] = values.at[3] = values.at[0];
    return values;
}

template <class T>
DEVICE void store_step(const smooth_l1_params &p, const step_place &place, int operand,
                       const four_floats &v) {
    if constexpr (!PACKED) {
#pragma unroll
        for (int k = 0; k < 4; k++)
            if (place.exists[k])
                *element<T>(p, place, operand, k) = from_float<T>(v.at[k]);
    } else if constexpr (sizeof(T) == 4) {
        store_vec(element<vec16>(p, place, operand, 0), pack<f32>(v));
    } else {
        *element<uint2>(p, place, operand, 0) =
            make_uint2(pack_pair<T>(v.at[0], v.at[1]), pack_pair<T>(v.at[2], v.at[3]));
    }
}

DEVICE float run_step(const smooth_l1_params &p, i64 index, float scale) {
    const step_place place = locate(p, index);
    const pending_step input = start_step(p, place, SMOOTH_L1_INPUT);
    const pending_step target = start_step(p, place, SMOOTH_L1_TARGET);
    const pending_step upstream = start_step(p, place, SMOOTH_L1_UPSTREAM);
    four_floats d = finish_step(p, input, SMOOTH_L1_INPUT);
    const four_floats y = finish_step(p, target, SMOOTH_L1_TARGET);
#pragma unroll
    for (int k = 0; k < 4; k++)
        d.at[k] -= y.at[k];
    const auto store = [&](int operand, const four_floats &out) {
        if (p.dtypes[operand] == DTYPE_F32)
            store_step<f32>(p, place, operand, out);
        else if (p.dtypes[operand] == DTYPE_BF16)
            store_step<bf16>(p, place, operand, out);
        else
            store_step<f16>(p, place, operand, out);
    };
    return compute(p, d, finish_step(p, upstream, SMOOTH_L1_UPSTREAM), scale, store);
}

DEVICE float run_block(const smooth_l1_params &p, i64 first, i64 end, float scale) {
    float sum = 0.0f;
#pragma unroll 1
    for (i64 index = first + threadIdx.x; index < end; index += blockDim.x)
        sum += run_step(p, index, scale);
    return sum;
}
