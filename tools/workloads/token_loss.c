#include "workloads/token_loss.h"

#include "core/element.h"

/* Larger cases are checked on a sample of about this many tokens. */
#define SAMPLE_TOKENS (1 << 18)

static const token_loss_case cases[] = {
    {"fp32 16x2048", 16, 2048, GEOK_F32, GEOK_BOOL, false, false},
    {"fp32 16x2047 int64 mask, metrics", 16, 2047, GEOK_F32, GEOK_I64, false, true},
    {"fp32 128x8192", 128, 8192, GEOK_F32, GEOK_BOOL, false, false},
    {"fp32 512x16384", 512, 16384, GEOK_F32, GEOK_BOOL, false, false},
    {"fp32 512x16384 forward", 512, 16384, GEOK_F32, GEOK_BOOL, true, false},
    {"fp32 512x16383", 512, 16383, GEOK_F32, GEOK_BOOL, false, false},
    {"bf16 512x16384", 512, 16384, GEOK_BF16, GEOK_BOOL, false, false},
    {"fp32 16x131072", 16, 131072, GEOK_F32, GEOK_BOOL, false, false},
    {"fp32 65536x64", 65536, 64, GEOK_F32, GEOK_BOOL, false, false},
};

geok_token_loss_args *token_loss_build(trial *t, bool grpo, const token_loss_case *c) {
    geok_token_loss_args *args = TRIAL_BIND(t, grpo ? geok_grpo_loss : geok_bnpo_loss,
                                            geok_token_loss_args, GEOK_TOKEN_LOSS_ARGS_INIT);
    const trial_layout layout = LAYOUT(c->dtype, c->batch, c->tokens);
    const unsigned result = TRIAL_OUT | TRIAL_WHOLE;
    args->logprobs = trial_tensor(t, "logprobs", TRIAL_IN, layout);
    args->old_logprobs = trial_tensor(t, "old_logprobs", TRIAL_IN, layout);
    args->ref_logprobs = trial_tensor(t, "ref_logprobs", TRIAL_IN, layout);
    args->advantages = trial_tensor(t, "advantages", TRIAL_IN, LAYOUT(GEOK_F32, c->batch));
    args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(c->mask_dtype, c->batch, c->tokens));
    args->loss = trial_tensor(t, "loss", result, LAYOUT(GEOK_F32, 1));
    args->beta = 0.04;
    if (c->forward)
        TRIAL_SWITCH(t, grpo ? geok_grpo_loss_fwd : geok_bnpo_loss_fwd);
    else
        args->grad = trial_tensor(t, "grad", TRIAL_OUT, layout);
    if (c->metrics)
        args->metrics = trial_tensor(t, "metrics", result, LAYOUT(GEOK_F32, GEOK_METRIC_COUNT));
    trial_fill_normal(t, args->logprobs, -2, 0.11);
    trial_fill_normal(t, args->old_logprobs, -2, 0.11);
    trial_fill_normal(t, args->ref_logprobs, -2, 0.5);
    trial_fill_cycle(t, args->advantages, TRIAL_VALUES(1.5, -0.5, 2, -0.25));
    trial_fill_mask(t, args->mask, 0.8);
    return args;
}

void token_loss_build_self_test(trial *t, bool grpo) {
    token_loss_build(t, grpo, &(token_loss_case){"", 9, 700, GEOK_F32, GEOK_BOOL, false, true});
}

const char *token_loss_case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static double counted_tokens(trial *t, const geok_tensor *mask) {
    const geok_tensor copy = trial_fetch(t, mask);
    double count = 0;
    for (int64_t b = 0; b < copy.shape[0]; b++)
        for (int64_t i = 0; i < copy.shape[1]; i++)
            count += geok_get(&copy, b * copy.strides[0] + i * copy.strides[1]);
    return count;
}

/* The last sequences' gradient against the host's, and the loss against that of a smaller batch
 * from the same distribution. */
static geok_status check_sample(trial *t, bool grpo, const geok_token_loss_args *args,
                                token_loss_case sample) {
    const int64_t batch = sample.batch;
    sample.batch = geok_round_up(geok_ceil_div(SAMPLE_TOKENS, sample.tokens), 4);
    geok_token_loss_args part = *args;
    if (grpo)
        part.grad_scale = geok_scalar_value((double)sample.batch / (double)batch);
    else
        part.denominator = geok_scalar_value(counted_tokens(t, args->mask));
    GEOK_TRY(trial_verify_rows(t, batch - sample.batch, sample.batch, &part));

    trial *small = trial_new(GEOK_HOST, 1);
    const geok_tensor *loss = token_loss_build(small, grpo, &sample)->loss;
    geok_status status = trial_run(small);
    if (status == GEOK_OK)
        status = trial_expect(t, args->loss, 0.005, (const double[]){trial_get(small, loss, 0)}, 1);
    trial_free(small);
    return status;
}

geok_status token_loss_prepare_case(trial *t, bool grpo, size_t index, workload_cost *cost) {
    const token_loss_case *c = &cases[index];
    const double count = (double)(c->batch * c->tokens);
    const double size = (double)geok_dtype_size(c->dtype);
    cost->bytes_read = count * (3 * size + (double)geok_dtype_size(c->mask_dtype)) +
                       (double)c->batch * sizeof(float);
    cost->bytes_written = c->forward ? 0 : count * size;
    const geok_token_loss_args *args = token_loss_build(t, grpo, c);
    if (count <= 4 * SAMPLE_TOKENS)
        return trial_verify(t);
    GEOK_TRY(trial_run(t));
    return check_sample(t, grpo, args, *c);
}
