#include "host/token_logprobs.h"

#include "core/element.h"
#include "core/tensor.h"
#include "host/softmax.h"

void geok_host_token_logprobs(const geok_token_logprobs_args *args) {
    for (int64_t row = 0; row < geok_tensor_rows(args->logits); row++) {
        const int64_t token = geok_token_of(args->token_ids, args->mask, row);
        geok_softmax softmax = {0};
        double logprob = 0;
        if (token != GEOK_IGNORE_TOKEN) {
            softmax = geok_softmax_of(args->logits, row, args->temperature);
            logprob = geok_softmax_token_logprob(&softmax, token);
        }
        geok_set_at(args->logprobs, row, logprob);
        geok_set_at(args->entropy, row, softmax.entropy);
        geok_set_at(args->lse, row, softmax.top / args->temperature + softmax.log_sum);
        const double stats[GEOK_TOKEN_STATS] = {softmax.top, softmax.log_sum, softmax.entropy};
        for (int i = 0; i < GEOK_TOKEN_STATS; i++)
            geok_set_at(args->stats, row * GEOK_TOKEN_STATS + i, stats[i]);
    }
}

static double get_at(const geok_tensor *tensor, int64_t index) {
    return tensor ? geok_get(tensor, geok_element_offset(tensor, index)) : 0;
}

void geok_host_token_logprobs_backward(const geok_token_logprobs_backward_args *args) {
    const int64_t first_column = (int64_t)geok_scalar_get(&args->first_column, 0);
    for (int64_t row = 0; row < geok_tensor_rows(args->logits); row++) {
        const int64_t token = geok_token_of(args->token_ids, args->mask, row);
        if (token == GEOK_IGNORE_TOKEN) {
            geok_fill_row(args->grad_logits, row, 0);
            continue;
        }
        const geok_softmax softmax = {
            .logits = args->logits,
            .row = row,
            .temperature = args->temperature,
            .top = get_at(args->stats, row * GEOK_TOKEN_STATS),
            .log_sum = get_at(args->stats, row * GEOK_TOKEN_STATS + 1),
            .entropy = get_at(args->stats, row * GEOK_TOKEN_STATS + 2),
        };
        geok_softmax_gradient(&softmax, token - first_column, get_at(args->grad_logprobs, row),
                              get_at(args->grad_entropy, row), args->grad_logits);
    }
}
