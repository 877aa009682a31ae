/* The softmax of one row of logits on the host, and the token that the row scores. */
#ifndef GEOK_HOST_SOFTMAX_H
#define GEOK_HOST_SOFTMAX_H

#include <geok/token_logprobs.h>

/* Row `row` of `logits`. `log_sum` is NaN if the row holds NaN or +inf, or only -inf. */
typedef struct geok_softmax {
    const geok_tensor *logits;
    int64_t row;
    double temperature;
    double top, log_sum, entropy; /* GEOK_TOKEN_STATS */
} geok_softmax;

geok_softmax geok_softmax_of(const geok_tensor *logits, int64_t row, double temperature);

/* ln p for a logit of that row. */
static inline double geok_softmax_logprob(const geok_softmax *softmax, double logit) {
    return (logit - softmax->top) / softmax->temperature - softmax->log_sum;
}

double geok_softmax_token_logprob(const geok_softmax *softmax, int64_t token);

/* Writes to the same row of `grad` the gradient of by_logprob * logprob + by_entropy * entropy. The
 * token need not be one of the row's columns. */
void geok_softmax_gradient(const geok_softmax *softmax, int64_t token, double by_logprob,
                           double by_entropy, const geok_tensor *grad);

/* These two do nothing with a NULL tensor. */
void geok_fill_row(const geok_tensor *tensor, int64_t row, double value);
void geok_set_at(const geok_tensor *tensor, int64_t index, double value);

/* The row's token id, or GEOK_IGNORE_TOKEN if it is not counted. Without ids it is 0. */
int64_t geok_token_of(const geok_tensor *token_ids, const geok_tensor *mask, int64_t row);

/* Fails unless every counted id is in [0, vocabulary). */
geok_status geok_check_token_ids(const geok_tensor *token_ids, const geok_tensor *mask,
                                 int64_t vocabulary);

#endif
