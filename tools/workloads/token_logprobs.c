/* Token log-probs, with the entropy. */
#include "workloads/workload.h"

typedef struct logprobs_case {
    const char *name;
    int64_t rows, width;
    int32_t dtype;
} logprobs_case;

static const logprobs_case cases[] = {
    {"bf16 8192x151936", 8192, 151936, GEOK_BF16}, {"fp32 8192x151936", 8192, 151936, GEOK_F32},
    {"bf16 768x151936", 768, 151936, GEOK_BF16},   {"bf16 8x151936", 8, 151936, GEOK_BF16},
    {"bf16 16384x32000", 16384, 32000, GEOK_BF16}, {"bf16 16384x50257", 16384, 50257, GEOK_BF16},
    {"bf16 262144x1000", 262144, 1000, GEOK_BF16},
};

static void build(trial *t, const logprobs_case *c) {
    geok_token_logprobs_args *args =
        TRIAL_BIND(t, geok_token_logprobs, geok_token_logprobs_args, GEOK_TOKEN_LOGPROBS_ARGS_INIT);
    args->logits = trial_tensor(t, "logits", TRIAL_IN, LAYOUT(c->dtype, c->rows, c->width));
    args->token_ids = trial_tensor(t, "token_ids", TRIAL_IN, LAYOUT(GEOK_I64, c->rows));
    args->logprobs = trial_tensor(t, "logprobs", TRIAL_OUT, LAYOUT(GEOK_F32, c->rows));
    args->entropy = trial_tensor(t, "entropy", TRIAL_OUT, LAYOUT(GEOK_F32, c->rows));
    trial_fill_normal(t, args->logits, 0, 2);
    trial_fill_integers(t, args->token_ids, 0, c->width - 1);
}

static void build_self_test(trial *t) {
    build(t, &(logprobs_case){.rows = 3, .width = 100003, .dtype = GEOK_BF16});
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const logprobs_case *c = &cases[index];
    cost->bytes_read = (double)(c->rows * c->width) * (double)geok_dtype_size(c->dtype);
    build(t, c);
    GEOK_TRY(trial_run(t));
    GEOK_TRY(trial_verify_rows(t, 0, 2, NULL));
    return trial_verify_rows(t, c->rows - 2, 2, NULL);
}

const workload workload_token_logprobs = {"token_logprobs", build_self_test, case_name,
                                          prepare_case};
