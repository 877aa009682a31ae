#include "host/smooth_l1_loss.h"

#include <math.h>

#include "core/element.h"
#include "core/tensor.h"

static double get(const geok_tensor *tensor, int64_t index) {
    return geok_get(tensor, geok_element_offset(tensor, index));
}

static void set(const geok_tensor *tensor, int64_t index, double value) {
    if (tensor)
        geok_set(tensor, geok_element_offset(tensor, index), value);
}

void geok_host_smooth_l1_loss(const geok_smooth_l1_loss_args *args) {
    const int64_t count = geok_tensor_numel(args->input);
    const bool reduced = args->reduction != GEOK_REDUCTION_NONE;
    const double divisor = args->reduction == GEOK_REDUCTION_MEAN ? (double)count : 1;
    const double scale = geok_scalar_get(&args->grad_scale, 1);
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const double d = get(args->input, i) - get(args->target, i);
        const double upstream = args->upstream ? get(args->upstream, i) : 1;
        const bool near = fabs(d) < args->beta;
        const double loss = near ? 0.5 * d * d / args->beta : fabs(d) - 0.5 * args->beta;
        const double slope = near ? d / args->beta : d > 0 ? 1 : d < 0 ? -1 : d;
        const double gradient = slope * upstream * scale / divisor;
        sum += loss;
        set(reduced ? NULL : args->loss, i, loss);
        set(args->grad, i, gradient);
        set(args->grad_target, i, -gradient);
    }
    set(reduced ? args->loss : NULL, 0, sum / divisor);
}
