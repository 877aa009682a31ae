// Reverse KL for each row, and its gradient. T is the student's dtype. The teacher's is the same,
// and SOURCE is where the row is kept, unless OTHER names another dtype.
//
// With s and t each logit less its row's top, and E the mean under the student's softmax p:
//
//     KL       = E[s - t] / temperature - ln(sum(exp(s / temperature)) / sum(exp(t / temperature)))
//     gradient = p * (s - t - E[s - t]) / temperature^2
//
// Neither subtracts two log-sum-exps, so large logits and a student close to its teacher keep their
// precision, and equal rows give exactly 0.
#include "params/reverse_kl.h"
#include "rows/choice.cuh"
#include "rows/long_row.cuh"
#include "rows/mixed_row.cuh"

struct kl_terms {
    static constexpr int INPUTS = 2, SUMS = 4;
    enum {
        STUDENT,  // sum(exp(s))
        TEACHER,  // sum(exp(t))
        GAP,      // sum(exp(s) * (s - t))
        UNMATCHED // +inf if a finite s meets a t of -inf, however small exp(s) is
    };
    float scale;

    __device__ __forceinline__ void add(float (&sum)[SUMS], const float (&below)[2]) const {
        const float weight = fast_exp2(below[0] * scale);
        const float gap = below[0] - below[1];
        sum[STUDENT] += weight;
        sum[TEACHER] += fast_exp2(below[1] * scale);
        if (weight > 0.0f)
            sum[GAP] = fmaf(weight, gap, sum[GAP]);
        sum[UNMATCHED] = fmaxf(sum[UNMATCHED], gap);
    }

    __device__ __forceinline__ void rebase(float (&sum)[SUMS], const float (&drop)[2]) const {
        const float shrink = fast_exp2(drop[0] * scale);
        sum[STUDENT] *= shrink;
        sum[TEACHER] *= fast_exp2(drop[1] * scale);
        sum[GAP] =
            sum[STUDENT] > 0.0f ? fmaf(sum[STUDENT], drop[0] - drop[1], sum[GAP] * shrink) : 0.0f;
        sum[UNMATCHED] = sum[UNMATCHED] == F32_INF ? F32_INF : 0.0f;
    }
};

struct row_kl {
    float kl;
    float mean_gap; // E[s - t]
};

DEVICE row_kl kl_of(const row_grid &grid, const moments<kl_terms> &m) {
    const float student = m.sum[kl_terms::STUDENT], teacher = m.sum[kl_terms::TEACHER];
    if (!(student > 0.0f && teacher > 0.0f))
        return {F32_NAN, F32_NAN};
    const float gap =
        m.sum[kl_terms::UNMATCHED] == F32_INF ? F32_INF : m.sum[kl_terms::GAP] / student;
    return {gap * grid.inverse_temperature - logf(student / teacher), gap};
}

DEVICE void store_kl(const reverse_kl_params &p, i64 index, float kl) {
    if (!leads_row())
        return;
    p.row_kl[index] = kl;
    if (p.token_kl.data)
        *address_of<float>(p.token_kl, index) = kl;
}

DEVICE auto row_at(const reverse_kl_params &p, i64 index) {
    const T *student = address_of<T>(p.student, index);
    T *grad = p.grad.data ? address_of<T>(p.grad, index) : nullptr;
#ifdef OTHER
    return mixed_row<T, OTHER>(p.grid, student, address_of<OTHER>(p.teacher, index), grad);
#else
    return long_row<T, 2, SOURCE>(p.grid, {student, address_of<T>(p.teacher, index)}, grad);
#endif
}

using kl_row = decltype(row_at(reverse_kl_params(), 0));

// `weight` is d loss / d KL.
DEVICE void write_gradient(const row_grid &grid, const kl_row &row, const moments<kl_terms> &m,
                           float mean_gap, float weight) {
    const float inverse = grid.inverse_temperature;
    const float factor = weight * inverse / m.sum[kl_terms::STUDENT] * inverse;
    const float offset = -mean_gap * factor;
    row.write([&](const float(&logits)[2]) {
        const float s = logits[0] - m.top[0], t = logits[1] - m.top[1];
        const float mass = fast_exp2(s * grid.exponent_scale);
        return mass == 0.0f ? 0.0f : mass * fmaf(s - t, factor, offset);
    });
}

KERNEL void __launch_bounds__(kl_row::THREADS) reverse_kl(PARAMS(reverse_kl_params) p) {
    __shared__ row_merger<kl_terms, kl_row::THREADS> merger;
    let_next_kernel_start();
    const i64 index = row_of_block();
    if (index >= p.grid.rows)
        return;
    // Only count_rows can be running still. It writes nothing but the counts.
    kl_row row = row_at(p, index);
    if (!is_counted(p.mask, index)) {
        store_kl(p, index, 0.0f);
        row.fill(0.0f);
        return wait_for_previous_kernel();
    }
    merger.open();
    row.start();
    wait_for_previous_kernel();
    const float divisor = p.grad.data ? divisor_of(p.divisor, 0) : 0.0f;
    const float grad_scale = load_scalar(p.grad_scale);

    const kl_terms terms = {p.grid.exponent_scale};
    const moments<kl_terms> total = merger.merge(terms, row.reduce(terms));
    const row_kl result = kl_of(p.grid, total);
    store_kl(p, index, result.kl);
    if (divisor == 0.0f || isnan(result.kl))
        row.fill(divisor == 0.0f ? 0.0f : F32_NAN);
    else
        write_gradient(p.grid, row, total, result.mean_gap, grad_scale / divisor);
}
