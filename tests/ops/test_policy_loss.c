#include "ops/logits.h"

#define LN_2 0.6931471805599453

/* BNPO with a mask and an advantage for each sequence, all still to be filled. */
static geok_policy_loss_args *build(trial *t, int32_t dtype, int64_t batch, int64_t tokens,
                                    int64_t width) {
    geok_policy_loss_args *args =
        TRIAL_BIND(t, geok_policy_loss, geok_policy_loss_args, GEOK_POLICY_LOSS_ARGS_INIT);
    args->logits = trial_tensor(t, "logits", TRIAL_IN, LAYOUT(dtype, batch, tokens, width));
    args->token_ids = trial_tensor(t, "token_ids", TRIAL_IN, LAYOUT(GEOK_I64, batch, tokens));
    args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(GEOK_I64, batch, tokens));
    args->old_logprobs = trial_tensor(t, "old_logprobs", TRIAL_IN, LAYOUT(GEOK_F32, batch, tokens));
    args->advantages = trial_tensor(t, "advantages", TRIAL_IN, LAYOUT(GEOK_F32, batch));
    args->loss = trial_tensor(t, "loss", TRIAL_OUT | TRIAL_WHOLE, LAYOUT(GEOK_F32, 1));
    args->grad = trial_tensor(t, "grad", TRIAL_OUT, LAYOUT(dtype, batch, tokens, width));
    trial_allow(t, args->loss, 1e-6); /* advantages of both signs cancel */
    return args;
}

static void fill_random(trial *t, void *raw) {
    const geok_policy_loss_args *args = raw;
    const int64_t width = geok_tensor_width(args->logits);
    trial_fill_normal(t, args->logits, 0, 0.5);
    trial_fill_integers(t, args->token_ids, 0, width - 1);
    trial_fill_mask(t, args->mask, 0.7);
    trial_fill_normal(t, args->old_logprobs, -log((double)width), 0.2);
    trial_fill_normal(t, args->advantages, 0, 1);
}

/* Two sequences of one token among two. The first has these logits and token 0; the second has NaN
 * for logits. */
static const struct {
    geok_loss_type type;
    double logits[2], old, advantage, second_mask, second_id, denominator;
    double loss, grad[4];
} cases[] = {
    {GEOK_LOSS_BNPO, {0, 0}, -LN_2, 1, 0, 7, -1, -1, {-0.5, 0.5, 0, 0}},
    {GEOK_LOSS_BNPO, {0, 0}, -LN_2, 1, 1, GEOK_IGNORE_TOKEN, -1, -1, {-0.5, 0.5, 0, 0}},
    {GEOK_LOSS_GRPO, {0, 0}, -LN_2, 1, 0, 0, -1, -0.5, {-0.25, 0.25, 0, 0}},
    {GEOK_LOSS_BNPO, {0, 0}, -LN_2, 1, 0, 0, 4, -0.25, {-0.125, 0.125, 0, 0}},
    {GEOK_LOSS_BNPO, {0, 0}, -LN_2, 1, 1, 0, 0, 0, {0, 0, 0, 0}},
    {GEOK_LOSS_BNPO, {0, 0}, -LN_2, 1, 1, 0, -1, NAN, {-0.25, 0.25, NAN, NAN}},
    {GEOK_LOSS_BNPO, {0, 0}, -1000, 1, 0, 0, -1, -1.2, {0, 0, 0, 0}},
    {GEOK_LOSS_BNPO, {0, 0}, -1000, 0, 0, 0, -1, 0, {0, 0, 0, 0}},
    {GEOK_LOSS_BNPO, {30, 0}, 0, 1, 0, 0, -1, -1, {-9.357623e-14, 9.357623e-14, 0, 0}},
    {GEOK_LOSS_BNPO, {5, -INFINITY}, 0, 1, 0, 0, -1, -1, {0, 0, 0, 0}},
};

START_TEST(gives_the_known_values) {
    trial *t = trial_new(test_device(), 1);
    geok_policy_loss_args *args = build(t, GEOK_F32, 2, 1, 2);
    args->loss_type = cases[_i].type;
    if (cases[_i].denominator >= 0)
        trial_scalar(t, &args->denominator, GEOK_I32, cases[_i].denominator);
    trial_fill_cycle(t, args->logits,
                     TRIAL_VALUES(cases[_i].logits[0], cases[_i].logits[1], NAN, NAN));
    trial_fill_cycle(t, args->token_ids, TRIAL_VALUES(0, cases[_i].second_id));
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, cases[_i].second_mask));
    trial_fill(t, args->old_logprobs, cases[_i].old);
    trial_fill(t, args->advantages, cases[_i].advantage);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-5, &cases[_i].loss, 1));
    assert_ok(trial_expect(t, args->grad, 1e-5, cases[_i].grad, 4));
    TRIAL_SWITCH(t, geok_policy_loss_fwd);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-5, &cases[_i].loss, 1));
    assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(NAN)));
    trial_free(t);
}
END_TEST

START_TEST(is_zero_without_tokens) {
    trial *t = trial_new(test_device(), 1);
    geok_policy_loss_args *args = build(t, GEOK_BF16, _i / 2 == 0 ? 0 : 3, _i / 2 == 1 ? 0 : 2, 40);
    args->loss_type = _i % 2;
    args->metrics = trial_tensor(t, "metrics", TRIAL_OUT, LAYOUT(GEOK_F32, GEOK_METRIC_COUNT));
    trial_fill(t, args->mask, 0);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(0)));
    assert_ok(trial_expect(t, args->metrics, 0, TRIAL_VALUES(0)));
    assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(0)));
    trial_free(t);
}
END_TEST

START_TEST(does_not_follow_an_id_out_of_range) {
    trial *t = trial_new(test_device(), 1);
    geok_policy_loss_args *args = build(t, GEOK_F32, 1, 2, 2);
    args->old_logprobs = args->mask = NULL;
    trial_fill(t, args->logits, 0);
    trial_fill(t, args->advantages, 1);
    trial_fill_cycle(t, args->token_ids, TRIAL_VALUES(0, 2));
    assert_refuses_id(t, "token_ids holds 2 at (0, 1)");
    if (test_device() != GEOK_HOST) {
        assert_ok(trial_run(t));
        assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(NAN)));
        assert_ok(trial_expect(t, args->grad, 1e-6, TRIAL_VALUES(-0.25, 0.25, NAN, NAN)));
    }
    trial_free(t);
}
END_TEST

/* Of shape (batch, tokens), or sometimes (batch) or (batch, 1) if that is allowed. */
static const geok_tensor *random_input(trial *t, const char *name, const geok_tensor *logits,
                                       bool may_broadcast, double mean) {
    const int64_t kind = may_broadcast ? trial_pick(t, 0, 2) : 2;
    const int64_t shape[] = {logits->shape[0], kind == 2 ? logits->shape[1] : 1};
    const trial_layout layout =
        trial_layout_of((int32_t)trial_pick(t, GEOK_F32, GEOK_BF16), kind == 0 ? 1 : 2, shape);
    const geok_tensor *tensor = trial_tensor(t, name, TRIAL_IN, trial_scatter(t, layout, 0, 1));
    trial_fill_normal(t, tensor, mean, 1);
    return tensor;
}

static void choose_options(trial *t, geok_policy_loss_args *args) {
    const geok_tensor *logits = args->logits;
    const double typical = -log((double)geok_tensor_width(logits)) - 1;
    args->loss_type = trial_pick(t, GEOK_LOSS_BNPO, GEOK_LOSS_GRPO);
    if (args->loss_type == GEOK_LOSS_GRPO || trial_pick(t, 0, 1))
        args->mask = random_mask(t, logits);
    if (args->loss_type == GEOK_LOSS_BNPO)
        random_scalar(t, &args->denominator, 7);
    random_scalar(t, &args->grad_scale, -2);
    args->advantages = random_input(t, "advantages", logits, true, 0);
    if (trial_pick(t, 0, 2))
        args->old_logprobs = random_input(t, "old_logprobs", logits, false, typical);
    if (trial_pick(t, 0, 1))
        args->weights = random_input(t, "weights", logits, true, 1);
    if (trial_pick(t, 0, 1)) {
        args->beta = 0.04;
        args->ref_logprobs = random_input(t, "ref_logprobs", logits, false, typical);
    }
    if (trial_pick(t, 0, 1))
        args->epsilon_high = geok_scalar_value(0.5);
    args->temperature = trial_pick(t, 0, 1) ? 1 : 0.9 + trial_uniform(t);
}

START_TEST(matches_on_random_layouts_and_options) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    geok_policy_loss_args *args =
        TRIAL_BIND(t, geok_policy_loss, geok_policy_loss_args, GEOK_POLICY_LOSS_ARGS_INIT);
    const trial_layout layout = logit_case(t, _i);
    const int64_t entry = trial_pick(t, 0, 3); /* forward, in place, or neither */
    const geok_tensor *logits =
        trial_tensor(t, "logits", entry == 1 ? TRIAL_IN_OUT : TRIAL_IN, any_rows(t, layout));
    fill_logits(t, logits);
    args->logits = logits;
    args->grad = entry == 1 ? logits : trial_tensor(t, "grad", TRIAL_OUT, any_rows(t, layout));
    args->token_ids = random_ids(t, logits);
    args->loss = trial_tensor(t, "loss", TRIAL_OUT, trial_layout_of(GEOK_F32, 0, NULL));
    trial_allow(t, args->loss, 1e-5);
    if (trial_pick(t, 0, 1)) {
        args->metrics = trial_tensor(t, "metrics", TRIAL_OUT, LAYOUT(GEOK_F32, GEOK_METRIC_COUNT));
        args->logprobs = per_row(t, "logprobs", TRIAL_OUT, GEOK_F32, logits);
        args->entropy = per_row(t, "entropy", TRIAL_OUT, GEOK_F32, logits);
    }
    choose_options(t, args);
    if (entry == 0)
        TRIAL_SWITCH(t, geok_policy_loss_fwd);
    assert_ok(trial_verify(t));
    ck_assert(isfinite(trial_get(t, args->loss, 0)));
    trial_free(t);
}
END_TEST

/* In place in logits[:, :-1]: long sequences, many of them, and rows too long for a cluster. */
START_TEST(overwrites_a_slice_with_little_memory) {
    static const int64_t shapes[][3] = {
        {4, 1024, 40}, {3, 9000, 3}, {70001, 1, 3}, {1, 1, 1 << 21}};
    const int64_t *shape = shapes[_i / 2];
    trial *t = trial_new(test_device(), 1);
    geok_policy_loss_args *args = build(t, GEOK_BF16, shape[0], shape[1], shape[2]);
    const geok_tensor *all = trial_tensor(t, "all logits", TRIAL_IN_OUT,
                                          LAYOUT(GEOK_BF16, shape[0], shape[1] + 1, shape[2]));
    const geok_tensor last = trial_narrow(all, 1, shape[1], 1);
    trial_fill(t, all, 9);
    args->logits = args->grad =
        trial_view(t, "logits", TRIAL_IN, trial_narrow(all, 1, 0, shape[1]));
    args->loss_type = _i % 2;
    args->epsilon = INFINITY; /* among so many tokens, rounding would put one across the edge */
    fill_random(t, args);
    trial_put(t, args->mask, 0, 1);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, &last, 0, TRIAL_VALUES(9)));
    ck_assert_uint_lt(trial_workspace_size(t), shape[0] < 5 ? 1 << 18 : 1 << 22);
    trial_free(t);
}
END_TEST

static double loss_of(trial *t, const void *args) {
    assert_ok(trial_run(t));
    return trial_get(t, ((const geok_policy_loss_args *)args)->loss, 0);
}

START_TEST(has_the_gradient_of_its_loss) {
    trial *t = trial_new(test_device(), 1);
    geok_policy_loss_args *args = build(t, GEOK_F32, 2, 2, 4);
    fill_random(t, args);
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, 1, 0, 1));
    args->loss_type = _i;
    args->temperature = 0.8;
    args->epsilon = INFINITY;
    args->beta = 0.5;
    args->ref_logprobs = args->old_logprobs;
    assert_ok(trial_run(t));
    assert_is_gradient(t, args->logits, args->grad, loss_of, args);
    trial_free(t);
}
END_TEST

/* The rows are also more than one dimension of a grid holds. */
START_TEST(reaches_past_two_billion_elements) {
    trial *t = trial_new(test_device(), 1);
    geok_policy_loss_args *args = build(t, GEOK_BF16, 22001, 3, 50257);
    args->denominator = geok_scalar_value(3);
    args->epsilon = INFINITY;
    fill_random(t, args);
    assert_ok(trial_run(t));
    assert_ok(trial_verify_rows(t, 21996, 5, NULL));
    trial_free(t);
}
END_TEST

START_TEST(gives_the_same_bits_however_it_is_launched) {
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    geok_policy_loss_args *grpo = build(a, GEOK_BF16, 2, 3, 50257);
    grpo->loss_type = GEOK_LOSS_GRPO;
    fill_random(a, grpo);
    fill_random(b, build(b, GEOK_F32, 3, 300, 29));
    if (_i == 1)
        TRIAL_SWITCH(a, geok_policy_loss_fwd);
    assert_same_bits_and_free(a, b, fill_random);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    geok_policy_loss_args *args = build(t, GEOK_BF16, 2, 3, 9);
    args->loss_type = GEOK_LOSS_GRPO;
    fill_random(t, args);
    const geok_policy_loss_args good = *args;
    REFUSES(grad, NULL, GEOK_ERR_ARGUMENT, "geok_policy_loss: grad is required");
    REFUSES(mask, NULL, GEOK_ERR_ARGUMENT, "mask is required");
    REFUSES(token_ids, SPARE(GEOK_I64, 2, 4), GEOK_ERR_SHAPE, "(2, 4), but must have shape (2, 3)");
    REFUSES(advantages, SPARE(GEOK_F32, 3), GEOK_ERR_SHAPE, "advantages has shape (3)");
    REFUSES(entropy, SPARE(GEOK_F32, 6), GEOK_ERR_SHAPE, "one value for each row of logits");
    REFUSES(logprobs, good.old_logprobs, GEOK_ERR_ARGUMENT, "logprobs overlaps old_logprobs");
    REFUSES(loss_type, 2, GEOK_ERR_ARGUMENT, "loss_type is 2");
    REFUSES(temperature, -0.5, GEOK_ERR_ARGUMENT, "temperature is -0.5");
    REFUSES(epsilon, -1, GEOK_ERR_ARGUMENT, "epsilon is -1");
    REFUSES(beta, 0.1, GEOK_ERR_ARGUMENT, "ref_logprobs is required");
    REFUSES(denominator, geok_scalar_value(4), GEOK_ERR_ARGUMENT, "use BNPO");
    args->grad = SPARE(GEOK_BF16, 6, 9);
    REFUSES(logits, args->grad, GEOK_ERR_SHAPE, "(batch, tokens, vocabulary)");
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, policy_loss) {
    ADD_LOOP(gives_the_known_values, ON_BOTH, GEOK_COUNT(cases));
    ADD_LOOP(is_zero_without_tokens, ON_BOTH, 6);
    ADD_TEST(does_not_follow_an_id_out_of_range, ON_BOTH);
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH, LOGIT_CASES);
    ADD_LOOP(overwrites_a_slice_with_little_memory, ON_BOTH | SLOW, 8);
    ADD_LOOP(has_the_gradient_of_its_loss, ON_HOST, 2);
    ADD_TEST(reaches_past_two_billion_elements, ON_GPU | SLOW);
    ADD_LOOP(gives_the_same_bits_however_it_is_launched, ON_GPU, 2);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
