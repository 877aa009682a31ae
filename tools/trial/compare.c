/* Comparing numbers. Every condition is written so that an unexpected NaN fails it. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/element.h"
#include "trial/state.h"

/* How many tolerances one element may be off, against its own size plus the typical one. */
#define OUTLIER 8

static double tolerance_of(int32_t dtype) {
    return dtype == GEOK_BF16 ? 6e-3 : dtype == GEOK_F16 ? 1e-3 : 1e-4;
}

/* Near zero, fp16 has fixed steps, and two roundings of nearly equal numbers may be one apart. The
 * others reach so far down that only what fp32 arithmetic flushes to zero is lost. */
static double resolution_of(int32_t dtype) {
    return dtype == GEOK_F16 ? 0x1p-24 : 0x1p-126;
}

static double value_at(const geok_tensor *tensor, int64_t index) {
    return geok_get(tensor, geok_element_offset(tensor, index));
}

static bool identical(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

static geok_status wrong_element(const char *name, const geok_tensor *tensor, int64_t index,
                                 double got, double want) {
    int64_t position[GEOK_MAX_RANK] = {0};
    for (int64_t d = tensor->rank - 1; d >= 0; index /= tensor->shape[d--])
        position[d] = index % tensor->shape[d];
    return GEOK_FAIL(TRIAL_WRONG, "%s (%s, shape %s) is %.9g at %s, not %.9g", name,
                     geok_dtype_name(tensor->dtype),
                     geok_shape_text(tensor->rank, tensor->shape).text, got,
                     geok_shape_text(tensor->rank, position).text, want);
}

geok_status trial_compare(const char *name, const geok_tensor *got, const geok_tensor *want,
                          double slack) {
    const int64_t count = geok_tensor_numel(want);
    if (geok_tensor_numel(got) != count)
        return GEOK_FAIL(TRIAL_WRONG, "%s has %" PRId64 " elements, not %" PRId64, name,
                         geok_tensor_numel(got), count);
    double want_squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double right = value_at(want, i);
        want_squares += isfinite(right) ? right * right : 0;
    }
    const double tolerance = tolerance_of(got->dtype);
    const double typical = sqrt(want_squares / (double)geok_max(count, 1));
    double error_squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = value_at(got, i);
        const double right = value_at(want, i);
        if (identical(value, right))
            continue;
        const double error = fabs(value - right) - slack - resolution_of(got->dtype);
        if (!isfinite(right) || !(error <= OUTLIER * tolerance * (fabs(right) + typical)))
            return wrong_element(name, got, i, value, right);
        error_squares += error > 0 ? error * error : 0;
    }
    if (sqrt(error_squares) <= tolerance * sqrt(want_squares))
        return GEOK_OK;
    return GEOK_FAIL(TRIAL_WRONG, "%s (%s, shape %s) has a relative error of %.3g, above %g", name,
                     geok_dtype_name(got->dtype), geok_shape_text(got->rank, got->shape).text,
                     sqrt(error_squares / want_squares), tolerance);
}

geok_status trial_expect(trial *t, const geok_tensor *tensor, double tolerance,
                         const double *values, int64_t count) {
    const char *name = "the tensor";
    for (size_t i = 0; i < t->slot_count; i++)
        if (&t->slots[i].tensor == tensor)
            name = t->slots[i].name;
    const geok_tensor got = trial_fetch(t, tensor);
    GEOK_TRY(trial_status(t));
    for (int64_t i = 0; i < geok_tensor_numel(&got); i++) {
        const double value = value_at(&got, i);
        const double right = values[i % count];
        if (!identical(value, right) &&
            !(isfinite(right) && fabs(value - right) <= tolerance * fabs(right)))
            return wrong_element(name, &got, i, value, right);
    }
    return GEOK_OK;
}
