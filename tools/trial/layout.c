/* Seeded random numbers, and the layouts that are drawn from them. */
#include <math.h>

#include "trial/state.h"

/* SplitMix64. */
static uint64_t next_bits(trial *t) {
    uint64_t bits = t->random += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

int64_t trial_pick(trial *t, int64_t least, int64_t most) {
    return least + (int64_t)(next_bits(t) % (uint64_t)(most - least + 1));
}

double trial_uniform(trial *t) {
    return (double)(next_bits(t) >> 11) * 0x1p-53;
}

double trial_normal(trial *t) {
    const float radius = sqrtf(-2 * logf((float)(1 - trial_uniform(t))));
    return radius * cosf((float)(2 * M_PI * trial_uniform(t)));
}

trial_layout trial_layout_of(int32_t dtype, int64_t rank, const int64_t *shape) {
    return (trial_layout){.view = geok_tensor_nd(NULL, dtype, GEOK_HOST, rank, shape)};
}

trial_layout trial_scatter(trial *t, trial_layout layout, int64_t kept, int64_t multiple) {
    geok_tensor *view = &layout.view;
    const int64_t moved = geok_max(view->rank - kept, 0);
    int64_t order[GEOK_MAX_RANK] = {0}; /* the moved dimensions, from the smallest stride up */
    const bool permuted = trial_pick(t, 0, 2) == 0;
    for (int64_t i = 0; i < moved; i++) {
        const int64_t other = permuted ? trial_pick(t, 0, i) : i;
        order[i] = order[other];
        order[other] = moved - 1 - i;
    }
    int64_t stride = 1;
    for (int64_t d = view->rank - 1; d >= moved; d--) {
        view->strides[d] = stride;
        stride *= geok_max(view->shape[d], 1);
    }
    for (int64_t i = 0; i < moved; i++) {
        if (trial_pick(t, 0, 1))
            stride += multiple * trial_pick(t, 1, 3);
        view->strides[order[i]] = trial_pick(t, 0, 7) == 0 ? -stride : stride;
        stride *= geok_max(view->shape[order[i]], 1);
    }
    layout.skew = trial_pick(t, 0, 1) ? multiple * trial_pick(t, 1, 7) : 0;
    return layout;
}

geok_tensor trial_narrow(const geok_tensor *tensor, int64_t dim, int64_t first, int64_t count) {
    geok_tensor view = *tensor;
    view.shape[dim] = count;
    if (view.data)
        view.data =
            (char *)view.data + first * view.strides[dim] * (int64_t)geok_dtype_size(view.dtype);
    return view;
}
