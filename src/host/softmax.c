#include "host/softmax.h"

#include <inttypes.h>
#include <math.h>

#include "core/element.h"
#include "core/error.h"
#include "core/tensor.h"

geok_softmax geok_softmax_of(const geok_tensor *logits, int64_t row, double temperature) {
    const int64_t start = geok_row_offset(logits, row);
    const int64_t end = start + geok_tensor_width(logits);
    int64_t top_at = start;
    double top = -INFINITY;
    for (int64_t at = start; at < end; at++) {
        const double logit = geok_get(logits, at);
        if (logit > top) {
            top = logit;
            top_at = at;
        }
    }
    /* The top's own 1 stays out of the sum, which would otherwise lose what is small beside it. */
    double others = isfinite(top) ? 0 : NAN;
    double weighted = 0;
    for (int64_t at = start; at < end; at++) {
        const double x = (geok_get(logits, at) - top) / temperature;
        if (at == top_at || x == -INFINITY)
            continue;
        const double mass = exp(x);
        others += mass;
        weighted += mass * x;
    }
    const double log_sum = log1p(others);
    return (geok_softmax){logits, row,     temperature,
                          top,    log_sum, log_sum - weighted / (1 + others)};
}

double geok_softmax_token_logprob(const geok_softmax *softmax, int64_t token) {
    const int64_t start = geok_row_offset(softmax->logits, softmax->row);
    return geok_softmax_logprob(softmax, geok_get(softmax->logits, start + token));
}

void geok_softmax_gradient(const geok_softmax *softmax, int64_t token, double by_logprob,
                           double by_entropy, const geok_tensor *grad) {
    const int64_t from = geok_row_offset(softmax->logits, softmax->row);
    const int64_t to = geok_row_offset(grad, softmax->row);
    for (int64_t column = 0; column < geok_tensor_width(grad); column++) {
        const double log_p =
            geok_softmax_logprob(softmax, geok_get(softmax->logits, from + column));
        const double p = exp(log_p);
        const double of_logprob = column == token ? -expm1(log_p) : -p;
        const double of_entropy = p == 0 ? 0 : -p * (log_p + softmax->entropy);
        geok_set(grad, to + column,
                 (by_logprob * of_logprob + by_entropy * of_entropy) / softmax->temperature);
    }
}

void geok_fill_row(const geok_tensor *tensor, int64_t row, double value) {
    if (!tensor)
        return;
    const int64_t start = geok_row_offset(tensor, row);
    for (int64_t column = 0; column < geok_tensor_width(tensor); column++)
        geok_set(tensor, start + column, value);
}

void geok_set_at(const geok_tensor *tensor, int64_t index, double value) {
    if (tensor)
        geok_set(tensor, geok_element_offset(tensor, index), value);
}

int64_t geok_token_of(const geok_tensor *token_ids, const geok_tensor *mask, int64_t row) {
    if (mask && geok_get(mask, geok_element_offset(mask, row)) == 0)
        return GEOK_IGNORE_TOKEN;
    if (!token_ids)
        return 0;
    const int64_t at = geok_element_offset(token_ids, row);
    return token_ids->dtype == GEOK_I32 ? ((const int32_t *)token_ids->data)[at]
                                        : ((const int64_t *)token_ids->data)[at];
}

static geok_phrase position_text(const geok_tensor *tensor, int64_t index) {
    int64_t position[GEOK_MAX_RANK];
    for (int64_t d = tensor->rank - 1; d >= 0; d--) {
        position[d] = index % tensor->shape[d];
        index /= tensor->shape[d];
    }
    return geok_shape_text(tensor->rank, position);
}

geok_status geok_check_token_ids(const geok_tensor *token_ids, const geok_tensor *mask,
                                 int64_t vocabulary) {
    const int64_t rows = geok_tensor_numel(token_ids);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t id = geok_token_of(token_ids, mask, row);
        if (id != GEOK_IGNORE_TOKEN && (id < 0 || id >= vocabulary))
            return GEOK_FAIL(
                GEOK_ERR_INDEX,
                "token_ids holds %" PRId64 " at %s, but a counted id must be from 0 to "
                "%" PRId64 ", or %d to be skipped",
                id, position_text(token_ids, row).text, vocabulary - 1, GEOK_IGNORE_TOKEN);
    }
    return GEOK_OK;
}
