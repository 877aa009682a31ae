#include "host/token_loss.h"

#include <math.h>

#include "core/element.h"
#include "core/tensor.h"

typedef struct token_terms {
    double loss;
    double slope; /* d loss / d logprob */
    double metrics[GEOK_METRIC_COUNT];
} token_terms;

/* Element (b, t) of a tensor of shape (batch), (batch, 1) or (batch, tokens). */
static double value_at(const geok_tensor *tensor, int64_t b, int64_t t) {
    const bool per_token = tensor->rank == 2 && tensor->shape[1] > 1;
    return geok_get(tensor, b * tensor->strides[0] + (per_token ? t * tensor->strides[1] : 0));
}

static bool is_counted(const geok_token_loss_args *args, int64_t b, int64_t t) {
    return !args->mask || value_at(args->mask, b, t) != 0;
}

static double counted_in(const geok_token_loss_args *args, int64_t first, int64_t end) {
    int64_t count = 0;
    for (int64_t b = first; b < end; b++)
        for (int64_t t = 0; t < args->logprobs->shape[1]; t++)
            count += is_counted(args, b, t);
    return (double)count;
}

static token_terms terms_at(const geok_token_loss_args *args, int64_t b, int64_t t) {
    const double logprob = value_at(args->logprobs, b, t);
    const double advantage = value_at(args->advantages, b, t);
    const double gain = -advantage * (args->weights ? value_at(args->weights, b, t) : 1);
    double log_ratio = isnan(logprob) ? logprob : 0;
    if (args->old_logprobs)
        log_ratio = logprob - value_at(args->old_logprobs, b, t);

    const double epsilon_high = geok_scalar_get(&args->epsilon_high, args->epsilon);
    const bool low = advantage < 0 && args->epsilon < 1 && log_ratio < log1p(-args->epsilon);
    const bool high = advantage > 0 && log_ratio > log1p(epsilon_high);
    /* A ratio that overflows must not turn a gain of 0 into NaN. */
    const double ratio = gain == 0 && log_ratio > 0 ? 1 : exp(log_ratio);

    token_terms terms = {.loss = gain * (low    ? 1 - args->epsilon
                                         : high ? 1 + epsilon_high
                                                : ratio)};
    terms.slope = gain * (low || high ? 0 : ratio);
    terms.metrics[GEOK_METRIC_CLIP_LOW] = low;
    terms.metrics[GEOK_METRIC_CLIP_HIGH] = high;
    terms.metrics[GEOK_METRIC_CLIP] = low || high;
    if (args->beta != 0) {
        const double d = value_at(args->ref_logprobs, b, t) - logprob;
        const double growth = expm1(d);
        terms.metrics[GEOK_METRIC_KL] = growth - d;
        terms.loss += args->beta * (growth - d);
        terms.slope -= args->beta * growth;
    }
    return terms;
}

/* Adds sequence b to `sums` and writes its gradient. Its losses are divided by `divisor`. */
static void add_sequence(const geok_token_loss_args *args, int64_t b, double divisor,
                         token_terms *sums) {
    const geok_tensor *grad = args->grad;
    const double scale = grad ? geok_scalar_get(&args->grad_scale, 1) : 1;
    for (int64_t t = 0; t < args->logprobs->shape[1]; t++) {
        double gradient = 0;
        if (is_counted(args, b, t)) {
            const token_terms terms = terms_at(args, b, t);
            for (int i = 0; i < GEOK_METRIC_COUNT; i++)
                sums->metrics[i] += terms.metrics[i];
            if (divisor != 0) {
                sums->loss += terms.loss / divisor;
                gradient = terms.slope * scale / divisor;
            }
        }
        if (grad)
            geok_set(grad, b * grad->strides[0] + t * grad->strides[1], gradient);
    }
}

void geok_host_token_loss(const geok_token_loss_args *args, geok_token_mean mean) {
    const int64_t batch = geok_tensor_numel(args->logprobs) > 0 ? args->logprobs->shape[0] : 0;
    const double counted = fmax(counted_in(args, 0, batch), 1);
    token_terms sums = {0};
    for (int64_t b = 0; b < batch; b++) {
        const double divisor = mean == GEOK_MEAN_OF_SEQUENCES
                                   ? (double)batch * fmax(counted_in(args, b, b + 1), 1)
                                   : geok_scalar_get(&args->denominator, counted);
        add_sequence(args, b, divisor, &sums);
    }
    geok_set(args->loss, 0, sums.loss);
    for (int i = 0; args->metrics && i < GEOK_METRIC_COUNT; i++)
        geok_set(args->metrics, i * args->metrics->strides[0], sums.metrics[i] / counted);
}
