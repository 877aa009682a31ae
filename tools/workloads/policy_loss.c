/* GRPO from logits[:, :-1], with a KL term and metrics. */
#include <math.h>

#include "workloads/workload.h"

typedef struct policy_case {
    const char *name;
    int64_t batch, tokens, width;
    int32_t dtype;
    bool forward;
} policy_case;

static const policy_case cases[] = {
    {"bf16 4x1024x151936", 4, 1024, 151936, GEOK_BF16, false},
    {"bf16 4x1024x151936 forward", 4, 1024, 151936, GEOK_BF16, true},
    {"fp32 4x1024x151936", 4, 1024, 151936, GEOK_F32, false},
    {"bf16 8x1024x32000", 8, 1024, 32000, GEOK_BF16, false},
    {"bf16 8x1024x50257", 8, 1024, 50257, GEOK_BF16, false},
    {"bf16 4x1024x262144", 4, 1024, 262144, GEOK_BF16, false},
};

static const geok_tensor *normal(trial *t, const char *name, trial_layout layout, double mean,
                                 double deviation) {
    const geok_tensor *tensor = trial_tensor(t, name, TRIAL_IN, layout);
    trial_fill_normal(t, tensor, mean, deviation);
    return tensor;
}

static geok_policy_loss_args *build(trial *t, const policy_case *c) {
    geok_policy_loss_args *args =
        TRIAL_BIND(t, geok_policy_loss, geok_policy_loss_args, GEOK_POLICY_LOSS_ARGS_INIT);
    const trial_layout per_token = LAYOUT(GEOK_F32, c->batch, c->tokens);
    const double typical_logprob = -log((double)c->width);
    const geok_tensor *all =
        normal(t, "all logits", LAYOUT(c->dtype, c->batch, c->tokens + 1, c->width), 0, 1);
    args->logits = trial_view(t, "logits", TRIAL_IN, trial_narrow(all, 1, 0, c->tokens));
    args->token_ids = trial_tensor(t, "token_ids", TRIAL_IN, LAYOUT(GEOK_I64, c->batch, c->tokens));
    args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(GEOK_BOOL, c->batch, c->tokens));
    args->old_logprobs = normal(t, "old_logprobs", per_token, typical_logprob, 0.5);
    args->ref_logprobs = normal(t, "ref_logprobs", per_token, typical_logprob, 0.5);
    args->advantages = normal(t, "advantages", LAYOUT(GEOK_F32, c->batch, 1), 0, 1);
    args->loss = trial_tensor(t, "loss", TRIAL_OUT, LAYOUT(GEOK_F32, 1));
    args->metrics = trial_tensor(t, "metrics", TRIAL_OUT, LAYOUT(GEOK_F32, GEOK_METRIC_COUNT));
    args->logprobs = trial_tensor(t, "logprobs", TRIAL_OUT, per_token);
    args->loss_type = GEOK_LOSS_GRPO;
    args->beta = 0.04;
    trial_fill_integers(t, args->token_ids, 0, c->width - 1);
    trial_fill(t, args->mask, 1);
    if (c->forward)
        TRIAL_SWITCH(t, geok_policy_loss_fwd);
    else
        args->grad =
            trial_tensor(t, "grad", TRIAL_OUT, LAYOUT(c->dtype, c->batch, c->tokens, c->width));
    return args;
}

static void build_self_test(trial *t) {
    build(t, &(policy_case){.batch = 2, .tokens = 2, .width = 50257, .dtype = GEOK_BF16});
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

/* A host copy of the last two tokens of the last sequence. */
static geok_tensor fetch_end(trial *t, const geok_tensor *tensor) {
    const int64_t tokens = geok_min(tensor->shape[1], 2);
    const geok_tensor sequence = trial_narrow(tensor, 0, tensor->shape[0] - 1, 1);
    const geok_tensor end = trial_narrow(&sequence, 1, tensor->shape[1] - tokens, tokens);
    return trial_fetch(t, &end);
}

/* A whole sequence is too much for the host path. With every token counted, GRPO's gradient is
 * BNPO's, so a few tokens can be checked alone. */
static geok_status check_end(trial *t, const geok_policy_loss_args *args) {
    const geok_tensor logits = fetch_end(t, args->logits);
    const geok_tensor ids = fetch_end(t, args->token_ids);
    const geok_tensor old = fetch_end(t, args->old_logprobs);
    const geok_tensor ref = fetch_end(t, args->ref_logprobs);
    const geok_tensor advantages = fetch_end(t, args->advantages);
    float scores[2] = {NAN, NAN};
    float mean = NAN;
    const geok_tensor logprobs = geok_tensor_2d(scores, GEOK_F32, GEOK_HOST, 1, 2);
    const geok_tensor loss = geok_tensor_0d(&mean, GEOK_F32, GEOK_HOST);

    geok_policy_loss_args host = GEOK_POLICY_LOSS_ARGS_INIT;
    host.logits = host.grad = &logits;
    host.token_ids = &ids;
    host.old_logprobs = &old;
    host.ref_logprobs = &ref;
    host.advantages = &advantages;
    host.loss = &loss;
    host.logprobs = &logprobs;
    host.beta = args->beta;
    host.denominator = geok_scalar_value((double)geok_tensor_rows(args->logits));
    GEOK_TRY(geok_policy_loss(&host, NULL));

    const geok_tensor got = fetch_end(t, args->logprobs);
    GEOK_TRY(trial_compare("logprobs", &got, &logprobs, 0));
    if (!args->grad)
        return GEOK_OK;
    const geok_tensor grad = fetch_end(t, args->grad);
    return trial_compare("grad", &grad, &logits, 0);
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const policy_case *c = &cases[index];
    cost->bytes_read =
        (double)(c->batch * c->tokens * c->width) * (double)geok_dtype_size(c->dtype);
    cost->bytes_written = c->forward ? 0 : cost->bytes_read;
    const geok_policy_loss_args *args = build(t, c);
    GEOK_TRY(trial_run(t));
    return check_end(t, args);
}

const workload workload_policy_loss = {"policy_loss", build_self_test, case_name, prepare_case};
