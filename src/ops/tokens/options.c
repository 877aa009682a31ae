#include "ops/tokens/options.h"

#include <inttypes.h>
#include <math.h>

#include "core/element.h"
#include "ops/common/check.h"

static geok_status check_per_sequence_or_token(const char *name, const geok_tensor *tensor,
                                               const int64_t shape[2]) {
    if (!tensor || (tensor->rank == 1 && tensor->shape[0] == shape[0]))
        return GEOK_OK;
    if (tensor->rank == 2 && tensor->shape[0] == shape[0] &&
        (tensor->shape[1] == 1 || tensor->shape[1] == shape[1]))
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_SHAPE,
                     "%s has shape %s, but must have shape (%" PRId64 "), (%" PRId64
                     ", 1) or %s, one value for each sequence or for each token",
                     name, geok_shape_text(tensor->rank, tensor->shape).text, shape[0], shape[0],
                     geok_shape_text(2, shape).text);
}

static geok_status check_shapes(const geok_token_loss_args *args, const int64_t shape[2]) {
    const char *per_token = "one value for each token";
    const int64_t metric_count = GEOK_METRIC_COUNT;
    GEOK_TRY(geok_check_shape("old_logprobs", args->old_logprobs, 2, shape, per_token));
    GEOK_TRY(geok_check_shape("ref_logprobs", args->ref_logprobs, 2, shape, per_token));
    GEOK_TRY(geok_check_shape("mask", args->mask, 2, shape, per_token));
    GEOK_TRY(check_per_sequence_or_token("advantages", args->advantages, shape));
    GEOK_TRY(check_per_sequence_or_token("weights", args->weights, shape));
    GEOK_TRY(geok_check_single("loss", args->loss));
    return geok_check_shape("metrics", args->metrics, 1, &metric_count,
                            "one value for each geok_metric");
}

geok_status geok_check_token_options(const geok_call *call, const geok_token_loss_args *args,
                                     const int64_t shape[2], geok_token_mean mean) {
    GEOK_TRY(check_shapes(args, shape));
    GEOK_TRY(geok_check_number("epsilon", args->epsilon, GEOK_ZERO_TO_INFINITY));
    GEOK_TRY(
        geok_check_scalar(call, "epsilon_high", &args->epsilon_high, GEOK_ZERO_TO_INFINITY, false));
    GEOK_TRY(geok_check_number("beta", args->beta, GEOK_FINITE));
    GEOK_TRY(geok_check_scalar(call, "denominator", &args->denominator, GEOK_NOT_NEGATIVE, true));
    GEOK_TRY(geok_check_scalar(call, "grad_scale", &args->grad_scale, GEOK_FINITE, true));
    if (args->beta != 0 && !args->ref_logprobs)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "beta is %g, so ref_logprobs is required", args->beta);
    if (mean == GEOK_MEAN_OF_SEQUENCES && args->denominator.kind != GEOK_SCALAR_ABSENT)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "denominator is given, but GRPO divides each sequence by its own token "
                         "count; use BNPO to divide by a number of your own");
    return GEOK_OK;
}

matrix_view geok_matrix_view(const geok_tensor *tensor) {
    if (!tensor)
        return (matrix_view){0};
    return (matrix_view){
        .data = tensor->data,
        .row_stride = tensor->shape[0] > 1 ? tensor->strides[0] : 0,
        .column_stride = tensor->rank == 2 && tensor->shape[1] > 1 ? tensor->strides[1] : 0,
        .dtype = tensor->dtype,
    };
}

static float rounded_towards_zero(double value) {
    const float nearest = (float)value;
    return fabs((double)nearest) > fabs(value) ? nextafterf(nearest, 0) : nearest;
}

token_inputs geok_token_inputs(const geok_token_loss_args *args) {
    const double epsilon_high = geok_scalar_get(&args->epsilon_high, args->epsilon);
    return (token_inputs){
        .old = geok_matrix_view(args->old_logprobs),
        .ref = geok_matrix_view(args->beta != 0 ? args->ref_logprobs : NULL),
        .advantages = geok_matrix_view(args->advantages),
        .weights = geok_matrix_view(args->weights),
        .beta = (float)args->beta,
        .log_low = args->epsilon < 1 ? rounded_towards_zero(log1p(-args->epsilon)) : -INFINITY,
        .log_high = rounded_towards_zero(log1p(epsilon_high)),
    };
}
