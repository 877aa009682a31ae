/* The backward of token log-probs and the entropy. */
#include "workloads/workload.h"

typedef struct backward_case {
    const char *name;
    int64_t rows, width;
    int32_t dtype;
} backward_case;

static const backward_case cases[] = {
    {"bf16 8192x151936", 8192, 151936, GEOK_BF16},
    {"fp32 4096x151936", 4096, 151936, GEOK_F32},
    {"bf16 16384x8192", 16384, 8192, GEOK_BF16},
    {"bf16 16384x50257", 16384, 50257, GEOK_BF16},
};

static const geok_tensor *upstream(trial *t, const char *name, int64_t rows) {
    const geok_tensor *tensor = trial_tensor(t, name, TRIAL_IN, LAYOUT(GEOK_F32, rows));
    trial_fill_normal(t, tensor, 0, 1);
    return tensor;
}

static void build(trial *t, const backward_case *c) {
    geok_token_logprobs_backward_args *args =
        TRIAL_BIND(t, geok_token_logprobs_backward, geok_token_logprobs_backward_args,
                   GEOK_TOKEN_LOGPROBS_BACKWARD_ARGS_INIT);
    const trial_layout layout = LAYOUT(c->dtype, c->rows, c->width);
    args->logits = trial_tensor(t, "logits", TRIAL_IN, layout);
    args->token_ids = trial_tensor(t, "token_ids", TRIAL_IN, LAYOUT(GEOK_I64, c->rows));
    args->stats = trial_tensor(t, "stats", TRIAL_IN, LAYOUT(GEOK_F32, c->rows, GEOK_TOKEN_STATS));
    args->grad_logprobs = upstream(t, "grad_logprobs", c->rows);
    args->grad_entropy = upstream(t, "grad_entropy", c->rows);
    args->grad_logits = trial_tensor(t, "grad_logits", TRIAL_OUT, layout);
    trial_fill_normal(t, args->logits, 0, 2);
    trial_fill_integers(t, args->token_ids, 0, c->width - 1);
    /* About what a forward gives for such logits. */
    trial_fill_cycle(t, args->stats, TRIAL_VALUES(9, 4.9, 9.9, 8.5, 5.4, 10));
}

static void build_self_test(trial *t) {
    build(t, &(backward_case){.rows = 3, .width = 50257, .dtype = GEOK_BF16});
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const backward_case *c = &cases[index];
    cost->bytes_read = (double)(c->rows * c->width) * (double)geok_dtype_size(c->dtype);
    cost->bytes_written = cost->bytes_read;
    build(t, c);
    GEOK_TRY(trial_run(t));
    GEOK_TRY(trial_verify_rows(t, 0, 2, NULL));
    return trial_verify_rows(t, c->rows - 2, 2, NULL);
}

const workload workload_token_logprobs_backward = {"token_logprobs_backward", build_self_test,
                                                   case_name, prepare_case};
