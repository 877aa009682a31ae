// The tokens that a thread handles at a time, and how they are read and written. A sequence has
// `steps` = ceil(width / 4) quads, and both layouts give coalesced accesses:
//
//   packed   quad q is tokens 4q to 4q + 3, moved as one vector. The width is a multiple of 4, and
//            rows are aligned and have stride 1.
//   spread   quad q is tokens q, q + steps, q + 2 * steps and q + 3 * steps, moved one at a time,
//            at any alignment and stride. The last ones may lie beyond the sequence.
//
// Every float tensor with a value for each token has the dtype E. Quad numbers are below 2^31, and
// strides are 0 to 2^31 bytes. any_quad, with the same members, is for all other calls.
#pragma once

#include "common/memory.cuh"
#include "common/pending.cuh"
#include "params/token_loss.h"
#include "tokens/terms.cuh"

#define METHOD __device__ __forceinline__

template <class E> struct alignas(sizeof(E) < 8 ? 4 * sizeof(E) : 16) four { E at[4]; };

// base + count * stride, in one instruction.
template <class V> DEVICE V *advance(V *base, u32 count, i64 stride) {
    asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(base) : "r"(count), "r"(u32(stride * sizeof(V))));
    __builtin_assume(__isGlobal(base));
    return base;
}

template <class E, bool packed> struct quad {
    using index_type = u32;

    u32 sequence, step;
    vec16 logprobs, old, ref, advantages, weights; // bits that may still be in flight

    METHOD u32 column(const token_loss_params &p, int k) const {
        return packed ? 4 * step + k : step + k * u32(p.steps);
    }

    METHOD bool exists(const token_loss_params &p, int k) const {
        return packed || k == 0 || column(p, k) < u32(p.width);
    }

    template <class V> METHOD V *row(const matrix_view &view) const {
        return advance(static_cast<V *>(view.data), sequence, view.row_stride);
    }

    // A token that does not exist stands on the quad's first, so loads need no test.
    template <class V>
    METHOD V *element(const token_loss_params &p, const matrix_view &view, int k) const {
        return advance(row<V>(view), exists(p, k) ? column(p, k) : step, view.column_stride);
    }

    // Each is read once. Streaming it leaves L2 to the mask, which the count kernel has just read.
    METHOD vec16 load_floats(const token_loss_params &p, const matrix_view &view) const {
        vec16 bits = {};
        if constexpr (packed && sizeof(E) == 4) {
            const uint4 v = __ldcs(reinterpret_cast<const uint4 *>(row<E>(view)) + step);
            bits = {{v.x, v.y, v.z, v.w}};
        } else if constexpr (packed) {
            const uint2 v = __ldcs(reinterpret_cast<const uint2 *>(row<E>(view)) + step);
            bits = {{v.x, v.y}};
        } else {
#pragma unroll
            for (int k = 0; k < 4; k++)
                bits.word[k] = sizeof(E) == 4 ? __ldcs(element<u32>(p, view, k))
                                              : __ldcs(element<u16>(p, view, k));
        }
        return bits;
    }

    static METHOD float decode(const vec16 &bits, int k) {
        if constexpr (packed || sizeof(E) == 4)
            return unpack<E>(bits).at[k];
        else
            return to_float(E{u16(bits.word[k])});
    }

    // Advantages and weights may instead have one value, of any dtype, for the whole sequence.
    METHOD vec16 load_factors(const token_loss_params &p, const matrix_view &view) const {
        if (u32(view.column_stride) != 0)
            return load_floats(p, view);
        const pending_float one =
            start_load(view.data, view.dtype, u64(sequence) * u32(view.row_stride));
        return {{one.wide, one.narrow}};
    }

    static METHOD four<float> decode_factors(const matrix_view &view, const vec16 &bits) {
        if (u32(view.column_stride) != 0)
            return {{decode(bits, 0), decode(bits, 1), decode(bits, 2), decode(bits, 3)}};
        const float one = finish_load({bits.word[0], bits.word[1]}, view.dtype);
        return {{one, one, one, one}};
    }

    METHOD void start(const token_loss_params &p) {
        old = ref = weights = {};
        logprobs = load_floats(p, p.logprobs);
        if (is_present(p.inputs.old))
            old = load_floats(p, p.inputs.old);
        if (is_present(p.inputs.ref))
            ref = load_floats(p, p.inputs.ref);
        advantages = load_factors(p, p.inputs.advantages);
        if (is_present(p.inputs.weights))
            weights = load_factors(p, p.inputs.weights);
    }

    METHOD void read_tokens(const token_loss_params &p, token *tokens) const {
        const four<float> advantage = decode_factors(p.inputs.advantages, advantages);
        four<float> weight = {{1.0f, 1.0f, 1.0f, 1.0f}};
        if (is_present(p.inputs.weights))
            weight = decode_factors(p.inputs.weights, weights);
#pragma unroll
        for (int k = 0; k < 4; k++)
            tokens[k] = {decode(logprobs, k), decode(old, k), decode(ref, k), advantage.at[k],
                         weight.at[k]};
    }

    template <class M> METHOD void read_mask_as(const token_loss_params &p, u32 *counted) const {
        four<M> mask;
        if constexpr (packed)
            mask = reinterpret_cast<const four<M> *>(row<M>(p.mask))[step];
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const u64 bits = (packed ? mask.at[k] : *element<M>(p, p.mask, k)) &
                             M(sizeof(M) == 1 ? 0xff : p.mask_value_bits);
            counted[k] = u32(bits) | u32(bits >> 32);
        }
    }

    // Sets counted[k] to 0 where a token is masked or does not exist, and to anything else if not.
    METHOD void read_mask(const token_loss_params &p, u32 *counted) const {
        if (!is_present(p.mask))
            counted[0] = counted[1] = counted[2] = counted[3] = 1;
        else if (p.mask_log2_size == 0)
            read_mask_as<u8>(p, counted);
        else if (p.mask_log2_size == 1)
            read_mask_as<u16>(p, counted);
        else if (p.mask_log2_size == 2)
            read_mask_as<u32>(p, counted);
        else
            read_mask_as<u64>(p, counted);
#pragma unroll
        for (int k = 0; k < 4; k++)
            counted[k] = exists(p, k) ? counted[k] : 0;
    }

    METHOD void store_gradient(const token_loss_params &p, const float *g) const {
        if constexpr (packed && sizeof(E) == 4) {
            __stcs(reinterpret_cast<float4 *>(row<E>(p.grad)) + step,
                   make_float4(g[0], g[1], g[2], g[3]));
        } else if constexpr (packed) {
            __stcs(reinterpret_cast<uint2 *>(row<E>(p.grad)) + step,
                   make_uint2(pack_pair<E>(g[0], g[1]), pack_pair<E>(g[2], g[3])));
        } else {
#pragma unroll
            for (int k = 0; k < 4; k++)
                if (exists(p, k))
                    *element<E>(p, p.grad, k) = from_float<E>(g[k]);
        }
    }
};

// A spread quad in any dtypes, at any strides and sizes.
struct any_quad {
    using index_type = i64;

    i64 sequence, step;

    METHOD i64 column(const token_loss_params &p, int k) const {
        return step + k * p.steps;
    }

    METHOD i64 offset(const token_loss_params &p, const matrix_view &view, int k) const {
        return offset_of(view, sequence, column(p, k) < p.width ? column(p, k) : step);
    }

    METHOD void read(const token_loss_params &p, const matrix_view &view, float token::*field,
                     token *tokens) const {
        if (!is_present(view))
            return;
        pending_float loaded[4];
#pragma unroll
        for (int k = 0; k < 4; k++)
            loaded[k] = start_load(view.data, view.dtype, offset(p, view, k));
#pragma unroll
        for (int k = 0; k < 4; k++)
            tokens[k].*field = finish_load(loaded[k], view.dtype);
    }

    METHOD void start(const token_loss_params &) {
    }

    METHOD void read_tokens(const token_loss_params &p, token *tokens) const {
        tokens[0] = tokens[1] = tokens[2] = tokens[3] = {0.0f, 0.0f, 0.0f, 0.0f, 1.0f};
        read(p, p.logprobs, &token::logprob, tokens);
        read(p, p.inputs.old, &token::old, tokens);
        read(p, p.inputs.ref, &token::ref, tokens);
        read(p, p.inputs.advantages, &token::advantage, tokens);
        read(p, p.inputs.weights, &token::weight, tokens);
    }

    METHOD void read_mask(const token_loss_params &p, u32 *counted) const {
#pragma unroll
        for (int k = 0; k < 4; k++)
            counted[k] =
                column(p, k) < p.width &&
                (!is_present(p.mask) ||
                 (load_bits(p.mask.data, p.mask.dtype, offset(p, p.mask, k)) & p.mask_value_bits));
    }

    METHOD void store_gradient(const token_loss_params &p, const float *g) const {
#pragma unroll
        for (int k = 0; k < 4; k++)
            if (column(p, k) < p.width)
                store_float(p.grad.data, p.grad.dtype, offset(p, p.grad, k), g[k]);
    }
};

#ifdef T
using tokens = quad<T, PACKED>;
#else
using tokens = any_quad;
#endif
