/* BNPO and GRPO on random shapes and layouts, at great sizes, and however they are launched. */
#include <math.h>
#include <stdlib.h>

#include "ops/refusals.h"
#include "support/suite.h"
#include "workloads/token_loss.h"

/* Around the edges between one block, a cluster and a grid, and between ways to count the mask. */
static const int64_t shapes[][2] = {
    {1, 1},     {1, 4},     {7, 3},     {5, 13},    {3, 64},    {5, 128},   {33, 100}, {300, 5},
    {3, 500},   {4, 1024},  {9, 1001},  {16, 2048}, {3, 4100},  {1, 32768}, {8192, 4}, {8193, 1},
    {4100, 12}, {1, 32772}, {2, 65536}, {3, 50001}, {700, 260}, {67, 2052},
};

typedef struct draw {
    trial *t;
    int32_t dtype;
    int style; /* 0: contiguous; 1: aligned rows; 2: any rows; 3: any strides and dtypes */
} draw;

static geok_tensor *draw_tensor(draw d, const char *name, unsigned role, trial_layout layout) {
    if (d.style > 0)
        layout = trial_scatter(d.t, layout, d.style < 3, d.style == 1 ? 16 : 1);
    for (int64_t i = 0; i < layout.view.rank && d.style < 3; i++)
        layout.view.strides[i] = llabs(layout.view.strides[i]);
    return trial_tensor(d.t, name, role, layout);
}

/* Of shape (batch, tokens), or if `per_sequence` may be true, also (batch) or (batch, 1). */
static geok_tensor *draw_input(draw d, const char *name, const int64_t *shape, bool per_sequence,
                               double mean, double deviation) {
    const int64_t form = per_sequence ? trial_pick(d.t, 0, 2) : 0;
    const bool mixed = form > 0 || (d.style == 3 && trial_pick(d.t, 0, 3) == 0);
    const int32_t dtype = mixed ? (int32_t)trial_pick(d.t, GEOK_F32, GEOK_BF16) : d.dtype;
    const int64_t sizes[] = {shape[0], form == 0 ? shape[1] : 1};
    geok_tensor *tensor =
        draw_tensor(d, name, TRIAL_IN, trial_layout_of(dtype, form == 1 ? 1 : 2, sizes));
    trial_fill_normal(d.t, tensor, mean, deviation);
    return tensor;
}

static void draw_options(draw d, geok_token_loss_args *args, bool grpo) {
    trial *t = d.t;
    const int64_t *shape = args->logprobs->shape;
    if (trial_pick(t, 0, 3))
        args->old_logprobs = draw_input(d, "old", shape, false, -3, 0.2);
    if (trial_pick(t, 0, 2)) {
        args->ref_logprobs = draw_input(d, "ref", shape, false, -3, 0.6);
        args->beta = 0.3;
    }
    if (trial_pick(t, 0, 1))
        args->weights = draw_input(d, "weights", shape, true, 1, 0.3);
    if (grpo || trial_pick(t, 0, 4)) {
        const int32_t dtype = (int32_t)trial_pick(t, GEOK_F32, GEOK_U64);
        args->mask = draw_tensor(d, "mask", TRIAL_IN, trial_layout_of(dtype, 2, shape));
        trial_fill_mask(t, args->mask, trial_pick(t, 0, 3) ? 0.7 : 0.1);
    }
    if (trial_pick(t, 0, 1))
        args->metrics = draw_tensor(d, "metrics", TRIAL_OUT, LAYOUT(GEOK_F32, GEOK_METRIC_COUNT));
    if (trial_pick(t, 0, 1))
        args->epsilon_high = geok_scalar_value(0.28);
    if (!grpo && trial_pick(t, 0, 3) == 0)
        trial_scalar(t, &args->denominator, GEOK_I32, (double)(shape[0] * shape[1] + 3));
    if (trial_pick(t, 0, 1))
        trial_scalar(t, &args->grad_scale, GEOK_F32, 512);
}

static geok_token_loss_args *draw_call(draw d, const int64_t *shape, bool grpo) {
    geok_token_loss_args *args = TRIAL_BIND(d.t, grpo ? geok_grpo_loss : geok_bnpo_loss,
                                            geok_token_loss_args, GEOK_TOKEN_LOSS_ARGS_INIT);
    args->logprobs = draw_input(d, "logprobs", shape, false, -3, 0.2);
    args->advantages = draw_input(d, "advantages", shape, true, 0.3, 1);
    args->loss = trial_tensor(d.t, "loss", TRIAL_OUT, trial_layout_of(GEOK_F32, 0, NULL));
    args->grad =
        draw_tensor(d, "grad", TRIAL_OUT, trial_layout_of(args->logprobs->dtype, 2, shape));
    trial_allow(d.t, args->loss, 1e-6); /* losses of either sign cancel */
    draw_options(d, args, grpo);
    return args;
}

static void check_random_call(int seed) {
    trial *t = trial_new(test_device(), (uint64_t)seed);
    const bool grpo = seed % 2;
    const draw d = {t, (int32_t)trial_pick(t, GEOK_F32, GEOK_BF16), seed / 2 % 4};
    const geok_token_loss_args *args = draw_call(d, shapes[seed / 8], grpo);
    assert_ok(trial_verify(t));

    const double loss = trial_get(t, args->loss, 0);
    ck_assert(isfinite(loss));
    TRIAL_SWITCH(t, grpo ? geok_grpo_loss_fwd : geok_bnpo_loss_fwd);
    assert_ok(trial_run(t));
    ck_assert_double_eq_tol(trial_get(t, args->loss, 0), loss, 1e-6 + 1e-5 * fabs(loss));
    assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(NAN))); /* still poisoned */
    trial_free(t);
}

START_TEST(matches_on_random_layouts_and_options) {
    check_random_call(_i);
}
END_TEST

/* Few enough for compute-sanitizer. */
START_TEST(matches_on_a_sample_of_those) {
    check_random_call(7 * _i);
}
END_TEST

static double loss_with(trial *t, const geok_token_loss_args *args, int64_t index, double logprob) {
    trial_put(t, args->logprobs, index, logprob);
    assert_ok(trial_run(t));
    return trial_get(t, args->loss, 0);
}

START_TEST(the_gradient_matches_finite_differences) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    geok_token_loss_args *args = draw_call((draw){t, GEOK_F32, 2}, (int64_t[]){3, 4}, _i % 2);
    args->grad_scale = (geok_scalar)GEOK_SCALAR_NONE;
    if (!args->old_logprobs) { /* the ratio's gradient is then that at old = logprobs */
        args->old_logprobs = trial_tensor(t, "old", TRIAL_IN, LAYOUT(GEOK_F32, 3, 4));
        for (int64_t i = 0; i < 12; i++)
            trial_put(t, args->old_logprobs, i, trial_get(t, args->logprobs, i));
    }
    const double step = 0x1p-10;
    for (int64_t i = 0; i < 12; i++) {
        const double logprob = trial_get(t, args->logprobs, i);
        const double rise =
            loss_with(t, args, i, logprob + step) - loss_with(t, args, i, logprob - step);
        loss_with(t, args, i, logprob);
        ck_assert_double_eq_tol(trial_get(t, args->grad, i), rise / (2 * step), 2e-4);
    }
    trial_free(t);
}
END_TEST

/* Packed, spread, and one sequence too long for an int. Two tokens in three count. */
START_TEST(reaches_past_two_billion_tokens) {
    static const int64_t sizes[][2] = {{32772, 65532}, {32772, 65535}, {1, 2147483649}};
    const int64_t batch = sizes[_i / 2][0];
    const int64_t tokens = sizes[_i / 2][1];
    trial *t = trial_new(test_device(), 1);
    geok_token_loss_args *args = TRIAL_BIND(t, _i % 2 ? geok_grpo_loss : geok_bnpo_loss,
                                            geok_token_loss_args, GEOK_TOKEN_LOSS_ARGS_INIT);
    args->logprobs = trial_tensor(t, "logprobs", TRIAL_IN, LAYOUT(GEOK_BF16, batch, tokens));
    args->advantages = trial_tensor(t, "advantages", TRIAL_IN, LAYOUT(GEOK_F32, batch));
    args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(GEOK_BOOL, batch, tokens));
    args->loss = trial_tensor(t, "loss", TRIAL_OUT, LAYOUT(GEOK_F32, 1));
    args->grad = trial_tensor(t, "grad", TRIAL_OUT, LAYOUT(GEOK_BF16, batch, tokens));
    args->grad_scale = geok_scalar_value((double)(batch * tokens) * 2 / 3);
    trial_fill_cycle(t, args->logprobs, TRIAL_VALUES(-1, NAN, -2));
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, 0, 1));
    trial_fill(t, args->advantages, 1.3);
    assert_ok(trial_run(t));
    assert_ok(trial_expect(t, args->loss, 1e-4, TRIAL_VALUES(-1.3)));
    const geok_tensor row = trial_narrow(args->grad, 0, batch - 1, 1);
    const geok_tensor end = trial_narrow(&row, 1, tokens - 3000, 3000);
    assert_ok(trial_expect(t, &end, 4e-3, TRIAL_VALUES(-1.3, 0, -1.3)));
    trial_free(t);
}
END_TEST

/* A block's sum must not be mistaken for one that has yet to arrive, whatever NaN it is. */
START_TEST(ends_on_a_nan_of_all_ones) {
    trial *t = trial_new(test_device(), 1);
    geok_token_loss_args *args =
        token_loss_build(t, _i, &(token_loss_case){"", 20, 2048, GEOK_F32, GEOK_BOOL, false, true});
    args->logprobs = trial_tensor(t, "poison", TRIAL_IN, LAYOUT(GEOK_F32, 20, 2048));
    assert_ok(trial_run(t));
    assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(NAN)));
    trial_free(t);
}
END_TEST

static void change_data(trial *t, void *raw) {
    const geok_token_loss_args *args = raw;
    trial_fill_normal(t, args->logprobs, -2, 0.3);
    trial_fill_mask(t, args->mask, 0.4);
}

START_TEST(gives_the_same_bits_however_it_is_launched) {
    const int64_t batch = _i / 2 ? 20 : 16;
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    token_loss_build(a, _i % 2,
                     &(token_loss_case){"", batch, 2048, GEOK_F32, GEOK_BOOL, false, true});
    token_loss_build(b, _i % 2, &(token_loss_case){"", 18, 1999, GEOK_BF16, GEOK_I64, false, true});
    assert_ok(trial_verify_repeats(a, 100));
    assert_ok(trial_verify_streams(a, b));
    assert_ok(trial_verify_graph(a, change_data));
    trial_free(a);
    trial_free(b);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    geok_token_loss_args *args =
        token_loss_build(t, true, &(token_loss_case){"", 4, 6, GEOK_BF16, GEOK_BOOL, false, true});
    const geok_token_loss_args good = *args;
    REFUSES(logprobs, NULL, GEOK_ERR_ARGUMENT, "geok_grpo_loss: logprobs is required");
    REFUSES(mask, NULL, GEOK_ERR_ARGUMENT, "mask is required");
    REFUSES(grad, NULL, GEOK_ERR_ARGUMENT, "grad is required");
    REFUSES(ref_logprobs, NULL, GEOK_ERR_ARGUMENT, "beta is 0.04, so ref_logprobs is required");
    REFUSES(old_logprobs, SPARE(GEOK_F32, 4, 5), GEOK_ERR_SHAPE,
            "(4, 5), but must have shape (4, 6)");
    REFUSES(ref_logprobs, SPARE(GEOK_F64, 4, 6), GEOK_ERR_DTYPE, "ref_logprobs is fp64");
    REFUSES(mask, SPARE(GEOK_BOOL, 6, 4), GEOK_ERR_SHAPE, "mask has shape (6, 4)");
    REFUSES(advantages, SPARE(GEOK_F32, 6), GEOK_ERR_SHAPE,
            "must have shape (4), (4, 1) or (4, 6)");
    REFUSES(weights, SPARE(GEOK_F32, 4, 2), GEOK_ERR_SHAPE, "weights has shape (4, 2)");
    REFUSES(loss, SPARE(GEOK_BF16, 1), GEOK_ERR_DTYPE, "loss is bf16, but must be fp32");
    REFUSES(loss, SPARE(GEOK_F32, 4), GEOK_ERR_SHAPE, "exactly one element");
    REFUSES(grad, SPARE(GEOK_F32, 4, 6), GEOK_ERR_DTYPE, "must be bf16 like logprobs");
    REFUSES(grad, good.logprobs, GEOK_ERR_ARGUMENT, "grad overlaps logprobs");
    REFUSES(metrics, SPARE(GEOK_F32, 3), GEOK_ERR_SHAPE, "must have shape (4)");
    REFUSES(epsilon, -0.1, GEOK_ERR_ARGUMENT, "epsilon is -0.1");
    REFUSES(epsilon, NAN, GEOK_ERR_ARGUMENT, "epsilon is nan");
    REFUSES(epsilon_high, geok_scalar_value(-1), GEOK_ERR_ARGUMENT, "epsilon_high is -1");
    REFUSES(beta, INFINITY, GEOK_ERR_ARGUMENT, "beta is inf");
    REFUSES(denominator, geok_scalar_value(3), GEOK_ERR_ARGUMENT, "use BNPO");
    REFUSES(grad_scale, geok_scalar_value(NAN), GEOK_ERR_ARGUMENT, "grad_scale is nan");
    TRIAL_SWITCH(t, geok_bnpo_loss_fwd);
    REFUSES(denominator, geok_scalar_value(-3), GEOK_ERR_ARGUMENT,
            "geok_bnpo_loss_fwd: denominator is -3");
    REFUSES(logprobs, SPARE(GEOK_BF16, 24), GEOK_ERR_SHAPE, "must have shape (batch, tokens)");
    assert_ok(trial_run(t));
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, token_loss_layouts) {
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH | SLOW, 8 * GEOK_COUNT(shapes));
    ADD_LOOP(matches_on_a_sample_of_those, ON_GPU, 8 * GEOK_COUNT(shapes) / 7);
    ADD_LOOP(the_gradient_matches_finite_differences, ON_HOST, 16);
    ADD_LOOP(reaches_past_two_billion_tokens, ON_GPU | SLOW, 6);
    ADD_LOOP(ends_on_a_nan_of_all_ones, ON_BOTH, 2);
    ADD_LOOP(gives_the_same_bits_however_it_is_launched, ON_GPU, 4);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
