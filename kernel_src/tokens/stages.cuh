// What both BNPO and GRPO kernels do with a quad, and with the sums of all the quads.
#pragma once

#include "common/reduce.cuh"
#include "tokens/quad.cuh"

// Those from SUM_KL on are for the metrics, and are added up only if they are wanted.
enum {
    SUM_LOSS,
    SUM_COUNT,
    SUM_KL,
    SUM_LOW,
    SUM_HIGH
};

struct alignas(8) sums {
    float at[TOKEN_SUMS];
};

// Over each aligned run of `lanes` lanes.
DEVICE void warp_sum(const token_loss_params &p, sums &value, int lanes = 32) {
#pragma unroll
    for (int i = SUM_LOSS; i < SUM_KL; i++)
        value.at[i] = warp_reduce(value.at[i], add(), lanes);
    if (p.metrics)
#pragma unroll
        for (int i = SUM_KL; i < TOKEN_SUMS; i++)
            value.at[i] = warp_reduce(value.at[i], add(), lanes);
}

// Leaves the sums of warp i in lane i of every warp. Two calls need a barrier between them.
DEVICE void gather_warps(const token_loss_params &p, sums &value) {
    __shared__ sums of_warp[32];
    warp_sum(p, value);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = threadIdx.x % 32 < blockDim.x / 32 ? of_warp[threadIdx.x % 32] : sums{};
}

// 1 / max(count, 1), within 1 ulp.
DEVICE float share_of(float count) {
    float share;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(fmaxf(count, 1.0f)));
    return share;
}

// In these stages, each option is tested once for all four tokens.
DEVICE void policy_stage(const token_loss_params &p, const token *values, const u32 *counted,
                         token_terms *terms, sums &total) {
    float log_ratios[4];
#pragma unroll
    for (int k = 0; k < 4; k++)
        log_ratios[k] = log_ratio_of(values[k], true);
    if (!is_present(p.inputs.old))
#pragma unroll
        for (int k = 0; k < 4; k++)
            log_ratios[k] = log_ratio_of(values[k], false);
#pragma unroll
    for (int k = 0; k < 4; k++)
        terms[k] = policy_terms(p.inputs, values[k], log_ratios[k]);
    if (!p.metrics)
        return;
#pragma unroll
    for (int k = 0; k < 4; k++) {
        total.at[SUM_LOW] += (counted[k] != 0) & (terms[k].excess < 0.0f);
        total.at[SUM_HIGH] +=
            (counted[k] != 0) & (terms[k].excess > 0.0f) & (values[k].advantage > 0.0f);
    }
}

DEVICE void kl_stage(const token_loss_params &p, const token *values, const u32 *counted,
                     token_terms *terms, sums &total) {
    if (!is_present(p.inputs.ref))
        return;
#pragma unroll
    for (int k = 0; k < 4; k++) {
        add_kl_term(p.inputs, values[k], terms[k]);
        if (counted[k])
            total.at[SUM_KL] += terms[k].kl;
    }
}

struct quad_result {
    u32 counted[4];
    float slopes[4];
    float loss; // of the counted tokens
};

// Adds the counted tokens of a quad that has started to all the sums but the loss.
DEVICE quad_result evaluate(const token_loss_params &p, const tokens &own, sums &total) {
    quad_result result = {};
    token values[4];
    token_terms terms[4];
    own.read_mask(p, result.counted);
    own.read_tokens(p, values);
    policy_stage(p, values, result.counted, terms, total);
    kl_stage(p, values, result.counted, terms, total);
#pragma unroll
    for (int k = 0; k < 4; k++) {
        result.slopes[k] = terms[k].slope;
        if (result.counted[k]) {
            result.loss += terms[k].loss;
            total.at[SUM_COUNT] += 1.0f;
        }
    }
    return result;
}

// The gradient is the slope times `scale` for counted tokens, if it `flows`, and otherwise 0.
DEVICE void store_gradient(const token_loss_params &p, const tokens &own, const quad_result &result,
                           float scale, bool flows) {
    if (!is_present(p.grad))
        return;
    float gradient[4];
#pragma unroll
    for (int k = 0; k < 4; k++)
        gradient[k] = (result.counted[k] != 0) & flows ? result.slopes[k] * scale : 0.0f;
    own.store_gradient(p, gradient);
}

DEVICE void store_results(const token_loss_params &p, const sums &total, float given_divisor) {
    const float count = fmaxf(total.at[SUM_COUNT], 1.0f);
    const float divisor = p.by_count ? count : given_divisor;
    *p.loss = divisor == 0.0f ? 0.0f : total.at[SUM_LOSS] / divisor;
    if (!p.metrics)
        return;
    const float metrics[] = {total.at[SUM_KL], total.at[SUM_LOW], total.at[SUM_HIGH],
                             total.at[SUM_LOW] + total.at[SUM_HIGH]};
#pragma unroll
    for (int i = 0; i < 4; i++)
        p.metrics[i * p.metrics_stride] = metrics[i] / count;
}
