#include "core/element.h"
#include "ops/logits.h"

typedef geok_token_logprobs_backward_args backward_args;

/* With the logits, the ids and the upstream gradient still to be filled. */
static backward_args *build(trial *t, int32_t dtype, int64_t rows, int64_t width) {
    backward_args *args = TRIAL_BIND(t, geok_token_logprobs_backward, backward_args,
                                     GEOK_TOKEN_LOGPROBS_BACKWARD_ARGS_INIT);
    args->logits = trial_tensor(t, "logits", TRIAL_IN, LAYOUT(dtype, rows, width));
    args->token_ids = trial_tensor(t, "token_ids", TRIAL_IN, LAYOUT(GEOK_I32, rows));
    args->stats = trial_tensor(t, "stats", TRIAL_IN, LAYOUT(GEOK_F32, rows, GEOK_TOKEN_STATS));
    args->grad_logprobs = trial_tensor(t, "grad_logprobs", TRIAL_IN, LAYOUT(GEOK_F32, rows));
    args->grad_logits = trial_tensor(t, "grad_logits", TRIAL_OUT, LAYOUT(dtype, rows, width));
    return args;
}

/* Runs the forward, which fills the stats. */
static void forward_into(const backward_args *args, const geok_tensor *logprobs,
                         const geok_tensor *entropy) {
    geok_token_logprobs_args forward = GEOK_TOKEN_LOGPROBS_ARGS_INIT;
    forward.logits = args->logits;
    forward.token_ids = args->token_ids;
    forward.mask = args->mask;
    forward.logprobs = logprobs;
    forward.entropy = entropy;
    forward.stats = args->stats;
    forward.temperature = args->temperature;
    assert_ok(geok_token_logprobs(&forward, NULL));
}

static void run_forward(trial *t, const backward_args *args) {
    forward_into(args, per_row(t, "logprobs", TRIAL_IN, GEOK_F32, args->logits), NULL);
}

static void fill_random(trial *t, void *raw) {
    const backward_args *args = raw;
    trial_fill_normal(t, args->logits, 0, 2);
    trial_fill_integers(t, args->token_ids, 0, geok_tensor_width(args->logits) - 1);
    trial_fill_normal(t, args->grad_logprobs, 0, 1);
    run_forward(t, args);
}

/* The token is column 0. */
static const struct {
    int32_t dtype;
    double logits[2], by_logprob, by_entropy, want[2];
} cases[] = {
    {GEOK_BF16, {10, 0}, 1, 0, {0x1.7cp-15, -0x1.7cp-15}},
    {GEOK_F32, {30, 0}, 1, 0, {9.357623e-14, -9.357623e-14}},
    {GEOK_F32, {30010, 30000}, 1, 0, {4.539787e-5, -4.539787e-5}},
    {GEOK_F32, {10, 0}, 0, 1, {-4.539581e-4, 4.539581e-4}},
    {GEOK_F16, {-INFINITY, 3}, 2, 1, {2, -2}},
    {GEOK_F16, {3, -INFINITY}, 2, 1, {0, 0}},
    {GEOK_BF16, {-INFINITY, -INFINITY}, 1, 0, {NAN, NAN}},
    {GEOK_F32, {0, NAN}, 1, 0, {NAN, NAN}},
    {GEOK_F32, {0, 1}, NAN, 0, {NAN, NAN}},
};

START_TEST(gives_the_known_values) {
    trial *t = trial_new(test_device(), 1);
    backward_args *args = build(t, cases[_i].dtype, 1, 2);
    args->grad_entropy = trial_tensor(t, "grad_entropy", TRIAL_IN, LAYOUT(GEOK_F16, 1));
    trial_fill_cycle(t, args->logits, cases[_i].logits, 2);
    trial_fill(t, args->token_ids, 0);
    trial_fill(t, args->grad_logprobs, cases[_i].by_logprob);
    trial_fill(t, args->grad_entropy, cases[_i].by_entropy);
    run_forward(t, args);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->grad_logits, 1e-5, cases[_i].want, 2));
    trial_free(t);
}
END_TEST

START_TEST(skips_ignored_rows_and_does_not_follow_a_bad_id) {
    trial *t = trial_new(test_device(), 1);
    backward_args *args = build(t, GEOK_BF16, 2, 301);
    const geok_tensor ignored = trial_narrow(args->grad_logits, 0, 0, 1);
    const geok_tensor spoiled = trial_narrow(args->grad_logits, 0, 1, 1);
    trial_fill(t, args->logits, 0);
    trial_fill(t, args->stats, 0);
    trial_fill_cycle(t, args->grad_logprobs, TRIAL_VALUES(NAN, 1));
    trial_fill_cycle(t, args->token_ids, TRIAL_VALUES(GEOK_IGNORE_TOKEN, _i ? 301 : -1));
    assert_refuses_id(t, "must be from 0 to 300");
    if (test_device() != GEOK_HOST) {
        assert_ok(trial_run(t));
        assert_ok(trial_expect(t, &spoiled, 0, TRIAL_VALUES(NAN)));
    }
    trial_put(t, args->token_ids, 1, 300);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, &ignored, 0, TRIAL_VALUES(0)));
    trial_free(t);
}
END_TEST

static const geok_tensor *random_upstream(trial *t, const char *name, const geok_tensor *logits) {
    if (trial_pick(t, 0, 3) == 0)
        return NULL;
    const geok_tensor *upstream =
        per_row(t, name, TRIAL_IN, (int32_t)trial_pick(t, GEOK_F32, GEOK_BF16), logits);
    trial_fill_normal(t, upstream, 0, 8);
    return upstream;
}

START_TEST(matches_on_random_layouts_and_options) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    backward_args *args = TRIAL_BIND(t, geok_token_logprobs_backward, backward_args,
                                     GEOK_TOKEN_LOGPROBS_BACKWARD_ARGS_INIT);
    const trial_layout layout = logit_case(t, _i);
    const bool in_place = trial_pick(t, 0, 2) == 0;
    const geok_tensor *logits =
        trial_tensor(t, "logits", in_place ? TRIAL_IN_OUT : TRIAL_IN, any_rows(t, layout));
    fill_logits(t, logits);
    args->logits = logits;
    args->grad_logits =
        in_place ? logits : trial_tensor(t, "grad_logits", TRIAL_OUT, any_rows(t, layout));
    args->token_ids = random_ids(t, logits);
    args->mask = trial_pick(t, 0, 1) ? random_mask(t, logits) : NULL;
    const trial_layout stats =
        LAYOUT(GEOK_F32, logits->shape[0], logits->shape[1], GEOK_TOKEN_STATS);
    args->stats = trial_tensor(t, "stats", TRIAL_IN, any_rows(t, stats));
    args->grad_logprobs = random_upstream(t, "grad_logprobs", logits);
    args->grad_entropy = random_upstream(t, "grad_entropy", logits);
    args->temperature = trial_pick(t, 0, 1) ? 1 : 0.5 + 2 * trial_uniform(t);
    run_forward(t, args);
    assert_ok(trial_verify(t));

    /* Adding a number to all of a row changes nothing, so the row's gradient sums to 0. */
    const geok_tensor first = trial_narrow(args->grad_logits, 1, 0, 1);
    const geok_tensor grad = trial_fetch(t, &first);
    double sum = 0;
    double size = 0;
    for (int64_t column = 0; column < geok_tensor_width(&grad); column++) {
        sum += geok_get(&grad, column);
        size += fabs(geok_get(&grad, column)) + 1e-5;
    }
    ck_assert_double_le(fabs(sum), 0.005 * size);
    trial_free(t);
}
END_TEST

START_TEST(a_window_gives_its_columns_of_the_whole) {
    trial *t = trial_new(test_device(), 1);
    const int64_t first = (const int64_t[]){0, 1000, 2001}[_i];
    backward_args *args = build(t, GEOK_BF16, 6, 3001);
    args->grad_entropy = args->grad_logprobs;
    fill_random(t, args);
    trial_fill_cycle(t, args->token_ids,
                     TRIAL_VALUES(999, 1000, 1999, 2000, 3000, GEOK_IGNORE_TOKEN));
    assert_ok(trial_run(t));
    const geok_tensor columns = trial_narrow(args->grad_logits, 1, first, 1000);
    const geok_tensor want = trial_fetch(t, &columns);

    args->logits = args->grad_logits =
        trial_view(t, "window", TRIAL_IN_OUT, trial_narrow(args->logits, 1, first, 1000));
    args->first_column = geok_scalar_value((double)first);
    assert_ok(trial_verify(t));
    const geok_tensor got = trial_fetch(t, args->grad_logits);
    assert_ok(trial_compare("the window", &got, &want, 0));
    trial_free(t);
}
END_TEST

static double weighted_scores(trial *t, const void *raw) {
    const backward_args *args = raw;
    float scores[2][2] = {{NAN, NAN}, {NAN, NAN}};
    const geok_tensor logprobs = geok_tensor_1d(scores[0], GEOK_F32, GEOK_HOST, 2);
    const geok_tensor entropy = geok_tensor_1d(scores[1], GEOK_F32, GEOK_HOST, 2);
    forward_into(args, &logprobs, &entropy);
    double sum = 0;
    for (int row = 0; row < 2; row++)
        sum += geok_get(&logprobs, row) * trial_get(t, args->grad_logprobs, row) +
               geok_get(&entropy, row) * trial_get(t, args->grad_entropy, row);
    return sum;
}

START_TEST(is_the_gradient_of_the_forward) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    backward_args *args = build(t, GEOK_F32, 2, 7);
    args->temperature = 0.8 + _i;
    args->grad_entropy = trial_tensor(t, "grad_entropy", TRIAL_IN, LAYOUT(GEOK_F32, 2));
    trial_fill_cycle(t, args->grad_entropy, TRIAL_VALUES(0.5, -1));
    fill_random(t, args);
    assert_ok(trial_run(t));
    assert_is_gradient(t, args->logits, args->grad_logits, weighted_scores, args);
    trial_free(t);
}
END_TEST

START_TEST(reaches_past_two_billion_elements) {
    trial *t = trial_new(test_device(), 1);
    fill_random(t, build(t, GEOK_BF16, 70000, 32000));
    assert_ok(trial_run(t));
    assert_ok(trial_verify_rows(t, 69998, 2, NULL));
    trial_free(t);
}
END_TEST

START_TEST(gives_the_same_bits_however_it_is_launched) {
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    fill_random(a, build(a, GEOK_BF16, 5, 50257));
    fill_random(b, build(b, GEOK_F32, 300, 129));
    assert_same_bits_and_free(a, b, fill_random);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    backward_args *args = build(t, GEOK_F16, 4, 9);
    fill_random(t, args);
    const backward_args good = *args;
    REFUSES(stats, NULL, GEOK_ERR_ARGUMENT, "geok_token_logprobs_backward: stats is required");
    REFUSES(stats, SPARE(GEOK_F32, 4), GEOK_ERR_SHAPE, "must have shape (4, 3)");
    REFUSES(grad_entropy, SPARE(GEOK_F32, 5), GEOK_ERR_SHAPE, "one value for each row of logits");
    REFUSES(grad_logits, SPARE(GEOK_F32, 4, 9), GEOK_ERR_DTYPE, "must be fp16 like logits");
    REFUSES(temperature, 0, GEOK_ERR_ARGUMENT, "temperature is 0");
    REFUSES(first_column, geok_scalar_value(-1), GEOK_ERR_ARGUMENT, "first_column is -1");
    REFUSES(first_column, geok_scalar_value(2.5), GEOK_ERR_ARGUMENT, "must be a whole number");
    REFUSES(first_column, geok_scalar_value(1e10), GEOK_ERR_ARGUMENT, "from 0 to 1073741824");
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, token_logprobs_backward) {
    ADD_LOOP(gives_the_known_values, ON_BOTH, GEOK_COUNT(cases));
    ADD_LOOP(skips_ignored_rows_and_does_not_follow_a_bad_id, ON_BOTH, 2);
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH, LOGIT_CASES);
    ADD_LOOP(a_window_gives_its_columns_of_the_whole, ON_BOTH, 3);
    ADD_LOOP(is_the_gradient_of_the_forward, ON_HOST, 2);
    ADD_TEST(reaches_past_two_billion_elements, ON_GPU | SLOW);
    ADD_TEST(gives_the_same_bits_however_it_is_launched, ON_GPU);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
