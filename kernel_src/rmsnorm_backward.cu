// RMSNorm's backward. T is the element type. With g = grad_out * gain and n = x * rstd:
//
//     grad_x      = rstd * (g - n * mean(g * n)) + grad_residual
//     grad_weight = sum over rows of grad_out * n
//
// Teams stay resident and take rows in turn, each keeping its own share of grad_weight. With
// VECS > 0 a thread holds that many vectors of an aligned row, and its share, in registers. VECS =
// 0 takes any row, reads it twice and keeps its share in the workspace.
#include "norm/team.cuh"

struct inputs {
    vec16 x, grad_out;
};

DEVICE float add_products(float total, const inputs &in, const floats<T> &gain) {
    const floats<T> x = unpack<T>(in.x), grad_out = unpack<T>(in.grad_out);
#pragma unroll
    for (int i = 0; i < N; i++)
        total = fmaf(grad_out.at[i] * gain.at[i], x.at[i], total);
    return total;
}

// mean(g * n) * rstd, the factor of x in grad_x / rstd. Successive rows use the two sets of slots
// in turn, so one barrier a row is enough.
DEVICE float projection(const norm_rows &rows, float products, float rstd, int turn) {
    __shared__ float slots[2][32];
    return team_sum(rows, products, slots[turn % 2]) * rows.inverse_width * rstd * rstd;
}

DEVICE floats<T> input_gradient(const inputs &in, const floats<T> &gain, float rstd, float along_x,
                                const vec16 &grad_residual) {
    const floats<T> x = unpack<T>(in.x), grad_out = unpack<T>(in.grad_out);
    floats<T> result = unpack<T>(grad_residual);
#pragma unroll
    for (int i = 0; i < N; i++)
        result.at[i] += rstd * (grad_out.at[i] * gain.at[i] - x.at[i] * along_x);
    return result;
}

DEVICE void add_weight_gradient(floats<T> &share, const norm_rows &rows, const inputs &in,
                                float rstd) {
    const floats<T> n = normalised(rows, unpack<T>(in.x), rstd), grad_out = unpack<T>(in.grad_out);
#pragma unroll
    for (int i = 0; i < N; i++)
        share.at[i] = fmaf(grad_out.at[i], n.at[i], share.at[i]);
}

// The partials' rows are padded to whole vectors.
DEVICE floats<T> &share_at(const rmsnorm_backward_params &p, const team &me, i64 column) {
    float *share = p.partials + me.number * p.partial_stride + column;
    return *static_cast<floats<T> *>(__builtin_assume_aligned(share, 16));
}

// Every team of a block takes as many turns as its first, since they all join each sum.
DEVICE bool block_has_row(const norm_rows &rows, i64 row) {
    return row - (threadIdx.x >> rows.log2_lanes) < rows.count;
}

#if VECS > 0

struct held_row {
    inputs in[VECS];
    vec16 grad_residual[VECS];
    float rstd;
};

DEVICE int column_of(const norm_rows &rows, const team &me, int v) {
    return (me.lane + v * rows.lanes) * N;
}

// A row past the last is all zeros, and adds nothing.
DEVICE held_row load_row(const rmsnorm_backward_params &p, const team &me, i64 row) {
    held_row held = {};
    if (row >= p.rows.count)
        return held;
    const T *x = address_of<T>(p.x, row), *grad_out = address_of<T>(p.grad_out, row);
    const T *grad_residual = FUSED ? address_of<T>(p.grad_residual, row) : nullptr;
    held.rstd = *address_of<f32>(p.rstd, row);
#pragma unroll
    for (int v = 0; v < VECS; v++) {
        const int column = column_of(p.rows, me, v);
        if (column < p.rows.width)
            held.in[v] = {load_vec_once(x + column), load_vec_once(grad_out + column)};
        if (FUSED && column < p.rows.width)
            held.grad_residual[v] = load_vec_once(grad_residual + column);
    }
    return held;
}

KERNEL void __launch_bounds__(512) rmsnorm_backward(PARAMS(rmsnorm_backward_params) p) {
    const team me = my_team(p.rows);
    held_row next = load_row(p, me, me.number);
    floats<T> gain[VECS] = {}, share[VECS] = {};
#pragma unroll
    for (int v = 0; v < VECS; v++)
        if (const int column = column_of(p.rows, me, v); column < p.rows.width)
            gain[v] = gains<true>(p.rows, column, load_narrow_weight<true>(p.rows, column));

    int turn = 0;
    for (i64 row = me.number; block_has_row(p.rows, row); row += me.count, turn++) {
        const held_row held = next;
        next = load_row(p, me, row + me.count); // in flight while this row is worked on
        float products = 0;
#pragma unroll
        for (int v = 0; v < VECS; v++)
            products = add_products(products, held.in[v], gain[v]);
        const float along_x = projection(p.rows, products, held.rstd, turn);
        T *grad_x = address_of<T>(p.grad_x, row);
#pragma unroll
        for (int v = 0; v < VECS; v++) {
            add_weight_gradient(share[v], p.rows, held.in[v], held.rstd);
            if (const int column = column_of(p.rows, me, v);
                column < p.rows.width && row < p.rows.count)
                store_vec(grad_x + column, pack(input_gradient(held.in[v], gain[v], held.rstd,
                                                               along_x, held.grad_residual[v])));
        }
    }

    let_next_kernel_start();
#pragma unroll
    for (int v = 0; v < VECS; v++)
        if (const int column = column_of(p.rows, me, v); p.partials && column < p.rows.width)
            share_at(p, me, column) = share[v];
}

#else

KERNEL void __launch_bounds__(512) rmsnorm_backward(PARAMS(rmsnorm_backward_params) p) {
    const team me = my_team(p.rows);
    const int first = me.lane * N, step = p.rows.lanes * N;
    const auto gain = [&](i64 column) {
        return gains<false>(p.rows, column, load_narrow_weight<false>(p.rows, column));
    };
    for (i64 column = first; p.partials && column < p.rows.width; column += step)
        share_at(p, me, column) = {};

    int turn = 0;
    for (i64 row = me.number; block_has_row(p.rows, row); row += me.count, turn++) {
        const i64 width = row < p.rows.count ? p.rows.width : 0;
        const float rstd = row < p.rows.count ? *address_of<f32>(p.rstd, row) : 0;
        const T *x = address_of<T>(p.x, row), *grad_out = address_of<T>(p.grad_out, row);
        const auto load = [&](i64 column) {
            return inputs{load_columns<false>(x, column, width),
                          load_columns<false>(grad_out, column, width)};
        };
        float products = 0;
#pragma unroll 1
        for (i64 column = first; column < width; column += step)
            products = add_products(products, load(column), gain(column));
        const float along_x = projection(p.rows, products, rstd, turn);

        const T *grad_residual = address_of<T>(p.grad_residual, row);
        T *grad_x = address_of<T>(p.grad_x, row);
#pragma unroll 1
        for (i64 column = first; column < width; column += step) {
            const inputs in = load(column);
            const vec16 onward =
                p.grad_residual.data ? load_columns<false>(grad_residual, column, width) : vec16{};
            store_columns<false>(grad_x, column, width,
                                 input_gradient(in, gain(column), rstd, along_x, onward));
            if (p.partials)
                add_weight_gradient(share_at(p, me, column), p.rows, in, rstd);
        }
    }
}

#endif
