// Smooth L1 on operands that are contiguous, aligned and all of dtype T. A step is one vector.
#include "elementwise/smooth_l1.cuh"

struct one_float {
    float at[1];
};

constexpr int VECS = SMOOTH_L1_VECS;

// Measured: leaving no trace in the caches is faster only while nothing is written.
DEVICE vec16 load_input(const vec16 *address) {
    return SUM_ONLY ? load_vec_once(address) : load_vec(address);
}

DEVICE vec16 *vec_at(const smooth_l1_params &p, int operand, i64 index) {
    return static_cast<vec16 *>(p.data[operand]) + index;
}

// The elements after the last whole vector, one for each of the first threads.
DEVICE float run_tail(const smooth_l1_params &p, float scale) {
    const i64 index = p.steps * per_vec<T> + threadIdx.x;
    if (index >= p.dims[0].size)
        return 0.0f;
    const auto element = [&](int operand) { return static_cast<T *>(p.data[operand]) + index; };
    const one_float d = {to_float(*element(SMOOTH_L1_INPUT)) -
                         to_float(*element(SMOOTH_L1_TARGET))};
    const one_float upstream = {has(p, SMOOTH_L1_UPSTREAM) ? to_float(*element(SMOOTH_L1_UPSTREAM))
                                                           : 0.0f};
    return compute(p, d, upstream, scale, [&](int operand, const one_float &out) {
        *element(operand) = from_float<T>(out.at[0]);
    });
}

DEVICE float run_block(const smooth_l1_params &p, i64 first, i64 end, float scale) {
    float sum = 0.0f;
#pragma unroll 1
    for (i64 base = first + threadIdx.x; base < end; base += VECS * blockDim.x) {
        vec16 x[VECS], y[VECS], upstream[VECS];
#pragma unroll
        for (int v = 0; v < VECS; v++) {
            const i64 index = v == 0 ? base : min(base + v * blockDim.x, end - 1);
            x[v] = load_input(vec_at(p, SMOOTH_L1_INPUT, index));
            y[v] = load_input(vec_at(p, SMOOTH_L1_TARGET, index));
            if (has(p, SMOOTH_L1_UPSTREAM))
                upstream[v] = load_input(vec_at(p, SMOOTH_L1_UPSTREAM, index));
        }
#pragma unroll
        for (int v = 0; v < VECS; v++) {
            const i64 index = base + v * blockDim.x;
            if (index >= end)
                break;
            floats<T> d = unpack<T>(x[v]);
#pragma unroll
            for (int k = 0; k < per_vec<T>; k++)
                d.at[k] -= unpack<T>(y[v]).at[k];
            sum += compute(p, d, unpack<T>(upstream[v]), scale,
                           [&](int operand, const floats<T> &out) {
                               store_vec(vec_at(p, operand, index), pack<T>(out));
                           });
        }
    }
    return blockIdx.x == 0 ? sum + run_tail(p, scale) : sum;
}
