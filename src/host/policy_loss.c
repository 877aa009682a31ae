#include "host/policy_loss.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/element.h"
#include "core/error.h"
#include "core/tensor.h"
#include "host/softmax.h"

/* What is kept of a token between the loss and the gradient. */
typedef struct scored_token {
    geok_softmax softmax;
    double counted, logprob, slope;
} scored_token;

geok_token_loss_args geok_policy_options(const geok_policy_loss_args *args) {
    return (geok_token_loss_args){
        .struct_size = sizeof(geok_token_loss_args),
        .old_logprobs = args->old_logprobs,
        .ref_logprobs = args->ref_logprobs,
        .advantages = args->advantages,
        .mask = args->mask,
        .weights = args->weights,
        .loss = args->loss,
        .metrics = args->metrics,
        .epsilon = args->epsilon,
        .epsilon_high = args->epsilon_high,
        .beta = args->beta,
        .denominator = args->denominator,
        .grad_scale = args->grad_scale,
    };
}

/* One field of all the tokens, as a (batch, tokens) tensor. */
static geok_tensor field_view(const geok_tensor *token_ids, const double *first) {
    geok_tensor view = geok_tensor_nd(first, GEOK_F64, GEOK_HOST, 2, token_ids->shape);
    for (int d = 0; d < 2; d++)
        view.strides[d] *= (int64_t)(sizeof(scored_token) / sizeof(double));
    return view;
}

static void score_tokens(const geok_policy_loss_args *args, scored_token *tokens) {
    for (int64_t row = 0; row < geok_tensor_rows(args->logits); row++) {
        const int64_t id = geok_token_of(args->token_ids, args->mask, row);
        scored_token *token = &tokens[row];
        if (id != GEOK_IGNORE_TOKEN) {
            token->counted = 1;
            token->softmax = geok_softmax_of(args->logits, row, args->temperature);
            token->logprob = geok_softmax_token_logprob(&token->softmax, id);
        }
        geok_set_at(args->logprobs, row, token->logprob);
        geok_set_at(args->entropy, row, token->softmax.entropy);
    }
}

static void write_gradient(const geok_policy_loss_args *args, const scored_token *tokens) {
    const bool all_zero = geok_scalar_get(&args->denominator, 1) == 0;
    for (int64_t row = 0; row < geok_tensor_rows(args->logits); row++) {
        const int64_t id = geok_token_of(args->token_ids, args->mask, row);
        if (id == GEOK_IGNORE_TOKEN || all_zero)
            geok_fill_row(args->grad, row, 0);
        else
            geok_softmax_gradient(&tokens[row].softmax, id, tokens[row].slope, 0, args->grad);
    }
}

geok_status geok_host_policy_loss(const geok_policy_loss_args *args) {
    const int64_t rows = geok_tensor_rows(args->logits);
    scored_token *tokens = calloc((size_t)rows + 1, sizeof *tokens);
    if (!tokens)
        return GEOK_FAIL(GEOK_ERR_MEMORY, "no host memory for %" PRId64 " tokens' scores", rows);
    score_tokens(args, tokens);

    const geok_tensor counted = field_view(args->token_ids, &tokens->counted);
    const geok_tensor logprobs = field_view(args->token_ids, &tokens->logprob);
    const geok_tensor slopes = field_view(args->token_ids, &tokens->slope);
    geok_token_loss_args options = geok_policy_options(args);
    options.mask = &counted;
    options.logprobs = &logprobs;
    options.grad = args->grad ? &slopes : NULL;
    geok_host_token_loss(&options, geok_policy_mean(args));

    if (args->grad)
        write_gradient(args, tokens);
    free(tokens);
    return GEOK_OK;
}
