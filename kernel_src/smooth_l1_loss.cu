// Smooth L1 and its gradients, in one pass. Each block takes a run of the elements.
//
// With the option T, the operands are dense: contiguous, aligned and all of that dtype. Without it
// they have any dtypes and strides.
#include "common/memory.cuh"
#include "common/pending.cuh"
#include "common/reduce.cuh"
#include "common/view.cuh"
#include "params/smooth_l1_loss.h"

template <int N> struct values { float at[N]; };

DEVICE bool has(const smooth_l1_params &p, int operand) {
    return p.dtypes[operand] != 0;
}

// d is divided by beta before it is squared, which could overflow.
DEVICE float loss_of(const smooth_l1_params &p, float d) {
    return fabsf(d) < p.beta ? 0.5f * d * (d * p.inverse_beta) : fabsf(d) - 0.5f * p.beta;
}

// Outside the parabola it is d's sign. 0 and NaN stay as they are, even if beta is 0.
DEVICE float slope_of(const smooth_l1_params &p, float d) {
    const float size = fabsf(d);
    return copysignf((size >= p.beta) & (size > 0.0f) ? 1.0f : size * p.inverse_beta, d);
}

// Computes the outputs that are wanted of N differences, gives each to `store`, and returns the sum
// of the losses. `Floats` holds N of them.
template <class Floats, class Store>
DEVICE float compute(const smooth_l1_params &p, const Floats &d, const Floats &upstream,
                     float scale, Store store) {
    constexpr int N = sizeof(Floats) / sizeof(float);
    Floats out;
    float sum = 0.0f;
    if (has(p, SMOOTH_L1_LOSS) || p.sums) {
#pragma unroll
        for (int k = 0; k < N; k++)
            sum += out.at[k] = loss_of(p, d.at[k]);
        if (has(p, SMOOTH_L1_LOSS))
            store(SMOOTH_L1_LOSS, out);
    }
    if (!has(p, SMOOTH_L1_GRAD) && !has(p, SMOOTH_L1_GRAD_TARGET))
        return sum;
#pragma unroll
    for (int k = 0; k < N; k++)
        out.at[k] =
            slope_of(p, d.at[k]) * (has(p, SMOOTH_L1_UPSTREAM) ? upstream.at[k] * scale : scale);
    if (has(p, SMOOTH_L1_GRAD))
        store(SMOOTH_L1_GRAD, out);
    if (has(p, SMOOTH_L1_GRAD_TARGET)) {
#pragma unroll
        for (int k = 0; k < N; k++)
            out.at[k] = -out.at[k];
        store(SMOOTH_L1_GRAD_TARGET, out);
    }
    return sum;
}

#ifdef T
constexpr int VECS = SMOOTH_L1_VECS;

DEVICE vec16 *vec_at(const smooth_l1_params &p, int operand, i64 index) {
    return static_cast<vec16 *>(p.data[operand]) + index;
}

// The elements after the last whole vector, one for each of the first threads.
DEVICE float run_tail(const smooth_l1_params &p, float scale) {
    const i64 index = p.steps * per_vec<T> + threadIdx.x;
    if (index >= p.dims[0].size)
        return 0.0f;
    const auto element = [&](int operand) { return static_cast<T *>(p.data[operand]) + index; };
    const values<1> d = {to_float(*element(SMOOTH_L1_INPUT)) -
                         to_float(*element(SMOOTH_L1_TARGET))};
    const values<1> upstream = {has(p, SMOOTH_L1_UPSTREAM) ? to_float(*element(SMOOTH_L1_UPSTREAM))
                                                           : 0.0f};
    return compute(p, d, upstream, scale, [&](int operand, const values<1> &out) {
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
            x[v] = load_vec_once(vec_at(p, SMOOTH_L1_INPUT, index));
            y[v] = load_vec_once(vec_at(p, SMOOTH_L1_TARGET, index));
            if (has(p, SMOOTH_L1_UPSTREAM))
                upstream[v] = load_vec_once(vec_at(p, SMOOTH_L1_UPSTREAM, index));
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
#else
using step_values = values<SMOOTH_L1_STEP>;

// The innermost dimension has `steps` steps. Step s is its elements s, s + steps, s + 2 * steps and
// so on, so that neighbouring threads touch neighbouring elements.
DEVICE float run_step(const smooth_l1_params &p, i64 index, float scale) {
    const i64 steps = (p.dims[0].size + SMOOTH_L1_STEP - 1) / SMOOTH_L1_STEP;
    i64 offsets[SMOOTH_L1_OPERANDS] = {};
    i64 step = 0;
#pragma unroll 1
    for (int dim = 0; dim < p.rank; dim++) {
        const i64 size = dim == 0 ? steps : p.dims[dim].size;
        const i64 outer = dim + 1 == p.rank ? 0 : i64(u64(index) / u64(size));
        const i64 position = index - outer * size;
#pragma unroll
        for (int operand = 0; operand < SMOOTH_L1_OPERANDS; operand++)
            offsets[operand] += position * p.dims[dim].strides[operand];
        step = dim == 0 ? position : step;
        index = outer;
    }
    const auto exists = [&](int k) { return step + k * steps < p.dims[0].size; };
    const auto offset = [&](int operand, int k) {
        return offsets[operand] + k * steps * p.dims[0].strides[operand];
    };

    pending_float loaded[SMOOTH_L1_UPSTREAM + 1][SMOOTH_L1_STEP] = {};
#pragma unroll
    for (int operand = 0; operand <= SMOOTH_L1_UPSTREAM; operand++)
#pragma unroll
        for (int k = 0; k < SMOOTH_L1_STEP; k++)
            if (has(p, operand) && exists(k))
                loaded[operand][k] =
                    start_load(p.data[operand], p.dtypes[operand], offset(operand, k));
    const auto value = [&](int operand, int k) {
        return finish_load(loaded[operand][k], p.dtypes[operand]);
    };

    step_values d, upstream; // 0 for an element that does not exist, whose loss is then 0
#pragma unroll
    for (int k = 0; k < SMOOTH_L1_STEP; k++) {
        d.at[k] = value(SMOOTH_L1_INPUT, k) - value(SMOOTH_L1_TARGET, k);
        upstream.at[k] = value(SMOOTH_L1_UPSTREAM, k);
    }
    return compute(p, d, upstream, scale, [&](int operand, const step_values &out) {
#pragma unroll
        for (int k = 0; k < SMOOTH_L1_STEP; k++)
            if (exists(k))
                store_float(p.data[operand], p.dtypes[operand], offset(operand, k), out.at[k]);
    });
}

DEVICE float run_block(const smooth_l1_params &p, i64 first, i64 end, float scale) {
    float sum = 0.0f;
#pragma unroll 1
    for (i64 index = first + threadIdx.x; index < end; index += blockDim.x)
        sum += run_step(p, index, scale);
    return sum;
}
#endif

KERNEL void __launch_bounds__(SMOOTH_L1_MOST_THREADS, 1)
    smooth_l1_loss(PARAMS(smooth_l1_params) p) {
    __shared__ float slots[32];
    if (p.sums)
        let_next_kernel_start();
    float scale = 0.0f;
    if (has(p, SMOOTH_L1_GRAD) || has(p, SMOOTH_L1_GRAD_TARGET))
        scale = load_scalar(p.grad_scale) * load_scalar(p.upstream) / p.divisor;
    const i64 first = blockIdx.x * p.span;
    float sum = run_block(p, first, min(first + p.span, p.steps), scale);
    if (!p.sums)
        return;
    sum = block_reduce(sum, add(), 0.0f, slots);
    if (threadIdx.x == 0)
        p.sums[blockIdx.x] = gridDim.x == 1 ? sum / p.divisor : sum;
}
