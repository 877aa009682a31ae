#include "ops/logits.h"

/* Every output, with the logits and the ids still to be filled. */
static geok_token_logprobs_args *build(trial *t, trial_layout logits) {
    geok_token_logprobs_args *args =
        TRIAL_BIND(t, geok_token_logprobs, geok_token_logprobs_args, GEOK_TOKEN_LOGPROBS_ARGS_INIT);
    const int64_t rows = logits.view.shape[0];
    args->logits = trial_tensor(t, "logits", TRIAL_IN, logits);
    args->token_ids = trial_tensor(t, "token_ids", TRIAL_IN, LAYOUT(GEOK_I64, rows));
    args->logprobs = trial_tensor(t, "logprobs", TRIAL_OUT, LAYOUT(GEOK_F32, rows));
    args->entropy = trial_tensor(t, "entropy", TRIAL_OUT, LAYOUT(GEOK_F32, rows));
    args->lse = trial_tensor(t, "lse", TRIAL_OUT, LAYOUT(GEOK_F32, rows));
    args->stats = trial_tensor(t, "stats", TRIAL_OUT, LAYOUT(GEOK_F32, rows, GEOK_TOKEN_STATS));
    return args;
}

static void fill_random(trial *t, void *raw) {
    const geok_token_logprobs_args *args = raw;
    trial_fill_normal(t, args->logits, 0, 3);
    trial_fill_integers(t, args->token_ids, 0, geok_tensor_width(args->logits) - 1);
}

/* A row of `others` but for the token's own logit. */
static const struct {
    int32_t dtype;
    int64_t width, id;
    double own, others, temperature;
    double logprob, entropy, lse;
} cases[] = {
    {GEOK_F32, 100000, 50000, 7, -INFINITY, 1, 0, 0, 7},
    {GEOK_F32, 3, 1, -20, -20, 1, -1.098612, 1.098612, -18.901388},
    {GEOK_BF16, 151936, 151935, 0, 0, 1, -11.931215, 11.931215, 11.931215},
    {GEOK_F16, 1, 0, -60000, 0, 2, 0, 0, -30000},
    {GEOK_BF16, 2, 0, 10, 0, 1, -4.539890e-5, 4.993776e-4, 10.000045},
    {GEOK_BF16, 50001, 31337, 40, 0, 1, -2.124177e-13, 8.709126e-12, 40},
    {GEOK_F32, 1000, 500, 3e38, 3e38, 1, -6.907755, 6.907755, 3e38},
    {GEOK_F32, 2, 0, 30000.125, 30000, 0.0125, -4.539890e-5, 4.993776e-4, 2400010},
    {GEOK_F16, 101, 50, -INFINITY, 0, 1, -INFINITY, 4.605170, 4.605170},
    {GEOK_BF16, 100, 50, -INFINITY, -INFINITY, 1, NAN, NAN, NAN},
    {GEOK_BF16, 100, 50, NAN, 0, 1, NAN, NAN, NAN},
    {GEOK_F16, 100, 50, 0, NAN, 1, NAN, NAN, NAN},
    {GEOK_F32, 100, 50, INFINITY, 0, 1, NAN, NAN, NAN},
    {GEOK_F32, 100, 50, 0, INFINITY, 1, NAN, NAN, NAN},
};

START_TEST(gives_the_known_values) {
    trial *t = trial_new(test_device(), 1);
    geok_token_logprobs_args *args = build(t, LAYOUT(cases[_i].dtype, 1, cases[_i].width));
    args->temperature = cases[_i].temperature;
    args->stats = NULL;
    trial_fill(t, args->logits, cases[_i].others);
    trial_put(t, args->logits, cases[_i].id, cases[_i].own);
    trial_fill(t, args->token_ids, (double)cases[_i].id);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->logprobs, 1e-5, &cases[_i].logprob, 1));
    assert_ok(trial_expect(t, args->entropy, 1e-5, &cases[_i].entropy, 1));
    assert_ok(trial_expect(t, args->lse, 1e-6, &cases[_i].lse, 1));
    trial_free(t);
}
END_TEST

START_TEST(reads_nothing_past_a_slice) {
    trial *t = trial_new(test_device(), 1);
    const int64_t width = _i ? 1001 : 2;
    geok_token_logprobs_args *args = build(t, LAYOUT(GEOK_F32, 2, width + 1));
    trial_fill(t, args->logits, 99);
    args->logits = trial_view(t, "slice", TRIAL_IN, trial_narrow(args->logits, 1, 0, width));
    trial_fill(t, args->logits, 0);
    trial_fill_cycle(t, args->token_ids, TRIAL_VALUES(0, 1));
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->logprobs, 1e-6, TRIAL_VALUES(-log((double)width))));
    trial_free(t);
}
END_TEST

START_TEST(gives_zeros_for_skipped_rows_and_takes_no_rows) {
    trial *t = trial_new(test_device(), 1);
    geok_token_logprobs_args *args = build(t, LAYOUT(GEOK_BF16, 2 * _i, 300));
    args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(GEOK_F32, 2 * _i));
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, -0.0));
    trial_fill_cycle(t, args->token_ids, TRIAL_VALUES(GEOK_IGNORE_TOKEN, 1e15));
    assert_ok(trial_verify(t));
    const geok_tensor *outputs[] = {args->logprobs, args->entropy, args->lse, args->stats};
    for (size_t i = 0; i < GEOK_COUNT(outputs); i++)
        assert_ok(trial_expect(t, outputs[i], 0, TRIAL_VALUES(0)));
    trial_free(t);
}
END_TEST

START_TEST(does_not_follow_an_id_out_of_range) {
    trial *t = trial_new(test_device(), 1);
    geok_token_logprobs_args *args = build(t, LAYOUT(GEOK_F32, 2, 4));
    trial_fill(t, args->logits, 0);
    trial_fill_cycle(t, args->token_ids, TRIAL_VALUES(3, (const double[]){4, -1, 0x1p32}[_i]));
    assert_refuses_id(t, "at (1), but a counted id must be from 0 to 3");
    if (test_device() != GEOK_HOST) {
        assert_ok(trial_run(t));
        assert_ok(trial_expect(t, args->logprobs, 1e-6, TRIAL_VALUES(-log(4), NAN)));
        assert_ok(trial_expect(t, args->entropy, 1e-6, TRIAL_VALUES(log(4), NAN)));
    }
    trial_free(t);
}
END_TEST

START_TEST(matches_on_random_layouts_and_options) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    geok_token_logprobs_args *args =
        TRIAL_BIND(t, geok_token_logprobs, geok_token_logprobs_args, GEOK_TOKEN_LOGPROBS_ARGS_INIT);
    const geok_tensor *logits = trial_tensor(t, "logits", TRIAL_IN, any_rows(t, logit_case(t, _i)));
    fill_logits(t, logits);
    args->logits = logits;
    args->token_ids = random_ids(t, logits);
    args->mask = trial_pick(t, 0, 1) ? random_mask(t, logits) : NULL;
    args->logprobs = per_row(t, "logprobs", TRIAL_OUT, GEOK_F32, logits);
    args->entropy = trial_pick(t, 0, 2) ? per_row(t, "entropy", TRIAL_OUT, GEOK_F32, logits) : NULL;
    args->lse = trial_pick(t, 0, 2) ? per_row(t, "lse", TRIAL_OUT, GEOK_F32, logits) : NULL;
    const trial_layout stats =
        LAYOUT(GEOK_F32, logits->shape[0], logits->shape[1], GEOK_TOKEN_STATS);
    if (trial_pick(t, 0, 1))
        args->stats = trial_tensor(t, "stats", TRIAL_OUT, any_rows(t, stats));
    args->temperature = trial_pick(t, 0, 1) ? 1 : 0.5 + 2 * trial_uniform(t);
    assert_ok(trial_verify(t));
    for (int64_t row = 0; row < geok_tensor_rows(logits); row++) {
        const double logprob = trial_get(t, args->logprobs, row);
        ck_assert_msg(logprob <= 0 && logprob > -100, "row %d has %g", (int)row, logprob);
    }
    trial_free(t);
}
END_TEST

/* The same row alone, after others, and at each alignment. */
START_TEST(a_row_has_the_same_bits_anywhere) {
    const int64_t width = (const int64_t[]){45, 4096, 100003}[_i / 3];
    double logits[1009];
    double first[3] = {0};
    for (int64_t skew = 0; skew < 8; skew++) {
        trial *t = trial_new(test_device(), 7);
        const int64_t last = skew == 1 ? 100000 / width + 1 : 0;
        trial_layout layout = LAYOUT(GEOK_F32 + _i % 3, last + 1, width);
        layout.skew = skew;
        geok_token_logprobs_args *args = build(t, layout);
        for (size_t i = 0; i < GEOK_COUNT(logits); i++)
            logits[i] = 3 * trial_normal(t);
        const geok_tensor row = trial_narrow(args->logits, 0, last, 1);
        trial_fill(t, args->logits, 0);
        trial_fill_cycle(t, &row, logits, GEOK_COUNT(logits));
        trial_fill(t, args->token_ids, 20);
        assert_ok(trial_run(t));
        const geok_tensor *outputs[] = {args->logprobs, args->entropy, args->lse};
        for (int i = 0; i < 3; i++) {
            const double got = trial_get(t, outputs[i], last);
            first[i] = skew == 0 ? got : first[i];
            ck_assert_msg(got == first[i], "skew %d gives %a, not %a", (int)skew, got, first[i]);
        }
        trial_free(t);
    }
}
END_TEST

START_TEST(reaches_past_two_billion_elements) {
    trial *t = trial_new(test_device(), 1);
    const int64_t rows = _i ? 2100 : 70001;
    fill_random(t, build(t, LAYOUT(GEOK_BF16, rows, _i ? (1 << 20) + 1 : 82000)));
    assert_ok(trial_run(t));
    assert_ok(trial_verify_rows(t, rows - 2, 2, NULL));
    trial_free(t);
}
END_TEST

START_TEST(gives_the_same_bits_however_it_is_launched) {
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    fill_random(a, build(a, LAYOUT(GEOK_BF16, 5, 151936)));
    fill_random(b, build(b, LAYOUT(GEOK_F32, 300, 129)));
    assert_same_bits_and_free(a, b, fill_random);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    geok_token_logprobs_args *args = build(t, LAYOUT(GEOK_BF16, 4, 4));
    fill_random(t, args);
    const geok_token_logprobs_args good = *args;
    geok_tensor transposed = *good.logits;
    transposed.strides[0] = 1;
    transposed.strides[1] = 4;
    REFUSES(token_ids, NULL, GEOK_ERR_ARGUMENT, "geok_token_logprobs: token_ids is required");
    REFUSES(token_ids, SPARE(GEOK_F32, 4), GEOK_ERR_DTYPE, "token_ids is fp32");
    REFUSES(token_ids, SPARE(GEOK_I32, 4, 1), GEOK_ERR_SHAPE, "one value for each row of logits");
    REFUSES(logits, &transposed, GEOK_ERR_UNSUPPORTED, "stride 4 in its last dimension");
    REFUSES(logits, SPARE(GEOK_BF16, 4, 0), GEOK_ERR_SHAPE, "the vocabulary, cannot be empty");
    REFUSES(logprobs, SPARE(GEOK_BF16, 4), GEOK_ERR_DTYPE, "logprobs is bf16");
    REFUSES(entropy, good.lse, GEOK_ERR_ARGUMENT, "entropy overlaps lse");
    REFUSES(stats, SPARE(GEOK_F32, 4, 2), GEOK_ERR_SHAPE, "must have shape (4, 3)");
    REFUSES(temperature, -1, GEOK_ERR_ARGUMENT, "temperature is -1");
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, token_logprobs) {
    ADD_LOOP(gives_the_known_values, ON_BOTH, GEOK_COUNT(cases));
    ADD_LOOP(reads_nothing_past_a_slice, ON_BOTH, 2);
    ADD_LOOP(gives_zeros_for_skipped_rows_and_takes_no_rows, ON_BOTH, 2);
    ADD_LOOP(does_not_follow_an_id_out_of_range, ON_BOTH, 3);
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH, LOGIT_CASES);
    ADD_LOOP(a_row_has_the_same_bits_anywhere, ON_GPU, 9);
    ADD_LOOP(reaches_past_two_billion_elements, ON_GPU | SLOW, 2);
    ADD_TEST(gives_the_same_bits_however_it_is_launched, ON_GPU);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
