// Smooth L1 and its gradients, in one pass, whatever the operands' layout. Each block takes a run
// of steps. With the option SUM_ONLY = 1, input and target are the only operands.
#pragma once

#include "common/memory.cuh"
#include "common/reduce.cuh"
#include "common/view.cuh"
#include "params/smooth_l1_loss.h"

DEVICE bool has(const smooth_l1_params &p, int operand) {
    return operand <= SMOOTH_L1_TARGET || (!SUM_ONLY && p.dtypes[operand] != 0);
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

// The layout's own: does steps [first, end), and returns this thread's part of their losses' sum.
DEVICE float run_block(const smooth_l1_params &p, i64 first, i64 end, float scale);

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
