/* BNPO and GRPO on cases whose results are known. */
#include <math.h>

#include "support/suite.h"
#include "workloads/token_loss.h"

#define ABSENT 12345.0

/* A sequence of two tokens. Those not listed are masked and full of NaN. */
typedef struct known_case {
    int32_t dtype;
    int listed;
    double logprobs[2], old[2], ref[2], mask[2];
    double advantage, weight, beta, epsilon, epsilon_high, grad_scale;
    double loss, grad[2], metrics[GEOK_METRIC_COUNT];
} known_case;

/* clang-format off */
#define ONE(type, lp, old, ref) type, 1, {lp}, {old}, {ref}, {1}
#define PLAIN(advantage, beta) advantage, ABSENT, beta, 0.2, ABSENT, 1
static const known_case known[] = {
    /* A masked token whose KL term overflows. */
    {GEOK_F32, 2, {-1, -1e10}, {-1, -1e10}, {-1, 0}, {1, 0}, PLAIN(1, 0.1), -1, {-1, 0}, {0}},
    /* Terms beyond fp16. */
    {ONE(GEOK_F16, -12, -12, 0), 0, ABSENT, 1, 0.2, ABSENT, 1.0 / 16, 162741.79, {-10176}, {162741.79}},
    /* Ratios beyond fp32 and fp64: clipped, or times an advantage or a weight of 0. */
    {ONE(GEOK_F32, 0, -100, 0), PLAIN(1, 0), -1.2, {0}, {0, 0, 1, 1}},
    {ONE(GEOK_F32, 0, -1000, 0), PLAIN(1, 0), -1.2, {0}, {0, 0, 1, 1}},
    {ONE(GEOK_BF16, 0, -INFINITY, 0), PLAIN(1, 0), -1.2, {0}, {0, 0, 1, 1}},
    {ONE(GEOK_F32, 0, -100, 0), PLAIN(0, 0), 0, {0}, {0}},
    {ONE(GEOK_F32, 0, -1000, 0), PLAIN(0, 0), 0, {0}, {0}},
    {ONE(GEOK_F32, 0, -1000, 0), 0, ABSENT, 0, INFINITY, ABSENT, 1, 0, {0}, {0}},
    {ONE(GEOK_F32, 0, -1000, 0), -1, 0, 0, 0.2, ABSENT, 1, 0, {0}, {0}},
    {ONE(GEOK_F32, 0, -1000, 0), PLAIN(-1, 0), INFINITY, {INFINITY}, {0}},
    {ONE(GEOK_F32, -1000, 0, 0), PLAIN(-1, 0), 0.8, {0}, {0, 1, 0, 1}},
    /* Nothing is counted. */
    {GEOK_F32, 0, {0}, {0}, {0}, {0}, PLAIN(1, 0.1), 0, {0}, {0}},
    /* KL terms in which expm1(d) and d cancel, and on both sides of the series' end. */
    {ONE(GEOK_F32, 0, 0, 1e-4), PLAIN(0, 1), 5.000167e-9, {-1.00005e-4}, {5.000167e-9}},
    {ONE(GEOK_F32, 0, 0, -0.499), PLAIN(0, 1), 0.10613749, {0.39286251}, {0.10613749}},
    {ONE(GEOK_F32, 0, 0, 0.5), PLAIN(0, 1), 0.14872127, {-0.64872127}, {0.14872127}},
    {ONE(GEOK_F32, 0, 0, -1e10), PLAIN(0, 1), 1e10, {1}, {1e10}},
    /* The gradient flows at the very edge, and on the side that the minimum does not pick. */
    {ONE(GEOK_F32, -1, -1, 0), 1, ABSENT, 0, 0, ABSENT, 1, -1, {-1}, {0}},
    {ONE(GEOK_F32, -1, -1, 0), -1, ABSENT, 0, 0, ABSENT, 1, 1, {1}, {0}},
    {ONE(GEOK_F32, 0, -1, 0), PLAIN(-1, 0), M_E, {M_E}, {0}},
    {ONE(GEOK_F32, -1, 0, 0), PLAIN(1, 0), -1 / M_E, {-1 / M_E}, {0}},
    /* The fp32 numbers on either side of ln 1.2. */
    {ONE(GEOK_F32, 0x1.756500p-3, 0, 0), PLAIN(1, 0), -1.2, {-1.2}, {0}},
    {ONE(GEOK_F32, 0x1.756502p-3, 0, 0), PLAIN(1, 0), -1.2, {0}, {0, 0, 1, 1}},
    /* epsilon_high is the upper edge alone, and may be 0; from 1 on, epsilon is no lower edge. */
    {ONE(GEOK_F32, 0, -1, 0), 1, ABSENT, 0, 0.2, 0.28, 1, -1.28, {0}, {0, 0, 1, 1}},
    {ONE(GEOK_F32, 0, -1, 0), 1, ABSENT, 0, 0.2, 0, 1, -1, {0}, {0, 0, 1, 1}},
    {ONE(GEOK_F32, -1, 0, 0), -1, ABSENT, 0, 0.2, 5, 1, 0.8, {0}, {0, 1, 0, 1}},
    {ONE(GEOK_F32, -1, 0, 0), -1, ABSENT, 0, 1.5, ABSENT, 1, 1 / M_E, {1 / M_E}, {0}},
    /* Weights leave the KL term alone. */
    {ONE(GEOK_F32, -1, -1, 0), 1, 3, 1, 0.2, ABSENT, 1, M_E - 5, {-2 - M_E}, {M_E - 2}},
    /* Without old log-probs the ratio is 1; with beta = 0, ref is not read. */
    {ONE(GEOK_F32, -7, ABSENT, NAN), PLAIN(2, 0), -2, {-2}, {0}},
    {ONE(GEOK_F32, -INFINITY, ABSENT, 0), PLAIN(2, 0), -2, {-2}, {0}},
    /* A counted NaN reaches the loss and its own gradient, also where the token is clipped. */
    {GEOK_F32, 2, {NAN, -1}, {-1, -1}, {0}, {1, 1}, PLAIN(1, 0), NAN, {NAN, -0.5}, {0}},
    {ONE(GEOK_F16, NAN, ABSENT, 0), PLAIN(0, 0), NAN, {NAN}, {0}},
    {ONE(GEOK_BF16, 0, NAN, 0), PLAIN(-1, 0), NAN, {NAN}, {0}},
    {ONE(GEOK_F32, 0, -1, NAN), PLAIN(1, 0.1), NAN, {NAN}, {NAN, 0, 1, 1}},
    {ONE(GEOK_F32, 0, -1, 0), PLAIN(NAN, 0), NAN, {NAN}, {0}},
    {ONE(GEOK_F32, 0, -1, 0), 1, NAN, 0, 0.2, ABSENT, 1, NAN, {NAN}, {0, 0, 1, 1}},
};
/* clang-format on */

static void put_listed(trial *t, const geok_tensor *tensor, const double *values, int listed) {
    trial_fill(t, tensor, NAN);
    for (int i = 0; i < listed; i++)
        trial_put(t, tensor, i, values[i]);
}

static const geok_tensor *one_value(trial *t, const char *name, double value) {
    const geok_tensor *tensor = trial_tensor(t, name, TRIAL_IN, LAYOUT(GEOK_F32, 1, 1));
    trial_fill(t, tensor, value);
    return tensor;
}

static void check_known(const known_case *c, bool grpo, int64_t width) {
    trial *t = trial_new(test_device(), 1);
    geok_token_loss_args *args = TRIAL_BIND(t, grpo ? geok_grpo_loss : geok_bnpo_loss,
                                            geok_token_loss_args, GEOK_TOKEN_LOSS_ARGS_INIT);
    const trial_layout row = LAYOUT(c->dtype, 1, width);
    put_listed(t, args->logprobs = trial_tensor(t, "logprobs", TRIAL_IN, row), c->logprobs,
               c->listed);
    if (c->old[0] != ABSENT)
        put_listed(t, args->old_logprobs = trial_tensor(t, "old", TRIAL_IN, row), c->old,
                   c->listed);
    put_listed(t, args->ref_logprobs = trial_tensor(t, "ref", TRIAL_IN, row), c->ref, c->listed);
    trial_layout flags = LAYOUT(GEOK_BOOL, 1, width);
    flags.view.strides[1] = width == 3 ? -1 : 1;
    args->mask = trial_tensor(t, "mask", TRIAL_IN, flags);
    trial_fill(t, args->mask, 0);
    for (int i = 0; i < c->listed; i++)
        trial_put(t, args->mask, i, c->mask[i]);
    args->advantages = one_value(t, "advantages", c->advantage);
    args->weights = c->weight != ABSENT ? one_value(t, "weights", c->weight) : NULL;
    args->loss = trial_tensor(t, "loss", TRIAL_OUT, LAYOUT(GEOK_F32, 1));
    args->grad = trial_tensor(t, "grad", TRIAL_OUT, row);
    args->metrics = trial_tensor(t, "metrics", TRIAL_OUT, LAYOUT(GEOK_F32, GEOK_METRIC_COUNT));
    args->beta = c->beta;
    args->epsilon = c->epsilon;
    if (c->epsilon_high != ABSENT)
        args->epsilon_high = geok_scalar_value(c->epsilon_high);
    args->grad_scale = geok_scalar_value(c->grad_scale);

    assert_ok(trial_run(t));
    const geok_tensor listed = trial_narrow(args->grad, 1, 0, 2);
    const geok_tensor padding = trial_narrow(args->grad, 1, 2, width - 2);
    assert_ok(trial_expect(t, args->loss, 1e-5, &c->loss, 1));
    assert_ok(trial_expect(t, &listed, 1e-5, c->grad, 2));
    assert_ok(trial_expect(t, &padding, 0, TRIAL_VALUES(0)));
    assert_ok(trial_expect(t, args->metrics, 1e-5, c->metrics, GEOK_METRIC_COUNT));
    trial_free(t);
}

/* Each case runs as both losses, padded to widths that take each layout. */
START_TEST(gives_the_known_values) {
    for (int64_t width = 2; width <= 4; width++) {
        check_known(&known[_i], false, width);
        check_known(&known[_i], true, width);
    }
}
END_TEST

START_TEST(gives_them_in_a_large_batch) {
    check_known(&known[_i / 2], _i % 2, 40000);
}
END_TEST

/* Every token's loss and slope is minus its sequence's advantage. */
static geok_token_loss_args *build_flat(trial *t, bool grpo, int64_t batch, int64_t tokens) {
    geok_token_loss_args *args = token_loss_build(
        t, grpo, &(token_loss_case){"", batch, tokens, GEOK_F32, GEOK_I32, false, true});
    args->old_logprobs = NULL;
    args->beta = 0;
    trial_fill(t, args->advantages, 1);
    return args;
}

static void expect(trial *t, const geok_token_loss_args *args, double loss, const double *grad,
                   int64_t count) {
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-6, &loss, 1));
    assert_ok(trial_expect(t, args->grad, 1e-6, grad, count));
    assert_ok(trial_expect(t, args->metrics, 0, TRIAL_VALUES(0)));
}

START_TEST(grpo_weighs_sequences_and_bnpo_tokens) {
    trial *t = trial_new(test_device(), 1);
    const geok_token_loss_args *args = build_flat(t, true, 3, 2);
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, -7, 0, 256, 0, 0));
    trial_fill_cycle(t, args->advantages, TRIAL_VALUES(3, 12, NAN));
    expect(t, args, -5, TRIAL_VALUES(-0.5, -0.5, 0, -4, 0, 0));
    TRIAL_SWITCH(t, geok_bnpo_loss);
    expect(t, args, -6, TRIAL_VALUES(-1, -1, 0, -4, 0, 0));
    trial_free(t);
}
END_TEST

START_TEST(grpo_counts_an_empty_sequence) {
    trial *t = trial_new(test_device(), 1);
    const geok_token_loss_args *args = build_flat(t, true, 2, 1);
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, 0));
    expect(t, args, -0.5, TRIAL_VALUES(-0.5, 0));
    trial_free(t);
}
END_TEST

START_TEST(bnpo_takes_a_denominator_or_no_mask) {
    trial *t = trial_new(test_device(), 1);
    geok_token_loss_args *args = build_flat(t, false, 2, 2);
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, 0));
    args->denominator = geok_scalar_value(0.5);
    expect(t, args, -4, TRIAL_VALUES(-2, 0));
    const geok_tensor *denominator = trial_scalar(t, &args->denominator, GEOK_I64, 8);
    trial_scalar(t, &args->grad_scale, GEOK_BF16, -4);
    expect(t, args, -0.25, TRIAL_VALUES(0.5, 0));
    trial_fill(t, denominator, 0);
    trial_put(t, args->logprobs, 0, NAN);
    expect(t, args, 0, TRIAL_VALUES(0));
    trial_put(t, args->logprobs, 0, -1);
    args->denominator = (geok_scalar)GEOK_SCALAR_NONE;
    args->mask = NULL;
    expect(t, args, -1, TRIAL_VALUES(1));
    trial_free(t);
}
END_TEST

START_TEST(gives_0_for_empty_input) {
    static const int64_t shapes[][2] = {{0, 5}, {3, 0}, {0, 0}, {100000, 0}};
    trial *t = trial_new(test_device(), 1);
    expect(t, build_flat(t, _i % 2, shapes[_i / 2][0], shapes[_i / 2][1]), 0, TRIAL_VALUES(0));
    trial_free(t);
}
END_TEST

/* Values with a single low or high bit, and for floats -0 and NaN, in vectors and around them. */
static void check_mask(int32_t dtype, bool grpo, int64_t tokens) {
    const bool is_float = dtype <= GEOK_F64;
    const bool is_signed = dtype >= GEOK_I8 && dtype <= GEOK_I64;
    const double top = ldexp(is_signed ? -1 : 1, 8 * (int)geok_dtype_size(dtype) - 1);
    const double least = dtype == GEOK_F64 ? 0x1p-1074 : dtype == GEOK_F32 ? 0x1p-149 : 0x1p-24;
    trial *t = trial_new(test_device(), 1);
    geok_token_loss_args *args = build_flat(t, grpo, 3, tokens);
    args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(dtype, 3, tokens));
    trial_fill_cycle(
        t, args->mask,
        TRIAL_VALUES(1, 0, is_float ? NAN : top, is_float ? -0.0 : 0, is_float ? least : 1));
    const double share = -1 / (0.6 * 3 * (double)tokens);
    expect(t, args, -1, TRIAL_VALUES(share, 0, share, 0, share));
    trial_free(t);
}

START_TEST(counts_a_mask_of_any_dtype) {
    check_mask(GEOK_F32 + _i / 4, _i % 2, _i / 2 % 2 ? 205 : 200);
}
END_TEST

START_TEST(counts_a_large_mask_of_any_dtype) {
    check_mask(GEOK_F32 + _i / 4, _i % 2, _i / 2 % 2 ? 12005 : 12000);
}
END_TEST

TEST_SUITE(ops, token_loss) {
    ADD_LOOP(gives_the_known_values, ON_BOTH, GEOK_COUNT(known));
    ADD_LOOP(gives_them_in_a_large_batch, ON_GPU | SLOW, 2 * GEOK_COUNT(known));
    ADD_TEST(grpo_weighs_sequences_and_bnpo_tokens, ON_BOTH);
    ADD_TEST(grpo_counts_an_empty_sequence, ON_BOTH);
    ADD_TEST(bnpo_takes_a_denominator_or_no_mask, ON_BOTH);
    ADD_LOOP(gives_0_for_empty_input, ON_BOTH, 8);
    ADD_LOOP(counts_a_mask_of_any_dtype, ON_BOTH, 4 * GEOK_U64);
    ADD_LOOP(counts_a_large_mask_of_any_dtype, ON_GPU | SLOW, 4 * GEOK_U64);
}
