#include <float.h>

#include "ops/logits.h"

#define LN_3 1.0986122886681098

/* Every output, with the logits still to be filled. */
static geok_reverse_kl_args *build(trial *t, int32_t dtype, int64_t rows, int64_t width) {
    geok_reverse_kl_args *args =
        TRIAL_BIND(t, geok_reverse_kl, geok_reverse_kl_args, GEOK_REVERSE_KL_ARGS_INIT);
    args->student = trial_tensor(t, "student", TRIAL_IN, LAYOUT(dtype, rows, width));
    args->teacher = trial_tensor(t, "teacher", TRIAL_IN, LAYOUT(dtype, rows, width));
    args->loss = trial_tensor(t, "loss", TRIAL_OUT | TRIAL_WHOLE, LAYOUT(GEOK_F32, 1));
    args->token_kl = trial_tensor(t, "token_kl", TRIAL_OUT, LAYOUT(GEOK_F32, rows));
    args->grad = trial_tensor(t, "grad", TRIAL_OUT, LAYOUT(dtype, rows, width));
    return args;
}

static void fill_random(trial *t, void *raw) {
    const geok_reverse_kl_args *args = raw;
    trial_fill_normal(t, args->student, 0, 2);
    trial_fill_normal(t, args->teacher, 1, 2);
    if (args->mask)
        trial_fill_mask(t, args->mask, 0.6);
}

static geok_reverse_kl_args *build_masked(trial *t, int32_t dtype, int64_t rows, int64_t width) {
    geok_reverse_kl_args *args = build(t, dtype, rows, width);
    args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(GEOK_BOOL, rows));
    fill_random(t, args);
    return args;
}

static const struct {
    double student[3], teacher[3], kl, grad[3];
} cases[] = {
    {{0, 0, -INFINITY}, {0, LN_3, -INFINITY}, 0.143841, {0.274653, -0.274653, 0}},
    {{0, 0, -FLT_MAX}, {0, LN_3, -FLT_MAX}, 0.143841, {0.274653, -0.274653, 0}},
    {{3e4, 3e4, 0}, {0, LN_3, -1e9}, 0.143841, {0.274653, -0.274653, 0}},
    {{-FLT_MAX, -FLT_MAX, -INFINITY}, {0, LN_3, -INFINITY}, 0.143841, {0.274653, -0.274653, 0}},
    {{0, 0, -INFINITY}, {0, LN_3, LN_3}, 0.703457, {0.274653, -0.274653, 0}},
    {{1, 2, 3}, {1, 2, 3}, 0, {0, 0, 0}},
    {{1, 2, 3}, {1001, 1002, 1003}, 0, {0, 0, 0}},
    {{0, 0, 0}, {0, 0, -INFINITY}, INFINITY, {-INFINITY, -INFINITY, NAN}},
    {{0, 0, -5000}, {0, 0, -INFINITY}, INFINITY, {-INFINITY, -INFINITY, 0}},
    {{-INFINITY, -INFINITY, -INFINITY}, {0, 0, 0}, NAN, {NAN, NAN, NAN}},
    {{0, 0, 0}, {-INFINITY, -INFINITY, -INFINITY}, NAN, {NAN, NAN, NAN}},
    {{0, NAN, -INFINITY}, {0, 0, 0}, NAN, {NAN, NAN, NAN}},
    {{0, 0, -INFINITY}, {0, 0, NAN}, NAN, {NAN, NAN, NAN}},
    {{0, INFINITY, 0}, {0, 0, 0}, NAN, {NAN, NAN, NAN}},
    {{0, 0, 0}, {0, INFINITY, 0}, NAN, {NAN, NAN, NAN}},
};

/* Each case alone, and with its columns far apart in a long row that is otherwise -inf. */
START_TEST(gives_the_known_values) {
    trial *t = trial_new(test_device(), 1);
    const int64_t spacing = _i % 2 ? 15013 : 1;
    geok_reverse_kl_args *args = build(t, GEOK_F32, 1, 3 * spacing);
    trial_fill(t, args->student, -INFINITY);
    trial_fill(t, args->teacher, -INFINITY);
    for (int c = 0; c < 3; c++) {
        trial_put(t, args->student, c * spacing + spacing / 2, cases[_i / 2].student[c]);
        trial_put(t, args->teacher, c * spacing + spacing / 2, cases[_i / 2].teacher[c]);
    }
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-5, &cases[_i / 2].kl, 1));
    for (int c = 0; c < 3; c++) {
        const geok_tensor grad = trial_narrow(args->grad, 1, c * spacing + spacing / 2, 1);
        assert_ok(trial_expect(t, &grad, 1e-5, &cases[_i / 2].grad[c], 1));
    }
    TRIAL_SWITCH(t, geok_reverse_kl_fwd);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->token_kl, 1e-5, &cases[_i / 2].kl, 1));
    assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(NAN)));
    trial_free(t);
}
END_TEST

START_TEST(is_exactly_zero_against_itself) {
    trial *t = trial_new(test_device(), 1);
    geok_reverse_kl_args *args = build(t, GEOK_F32 + _i, 2, 50257);
    args->teacher = args->student;
    args->temperature = 0.7;
    trial_fill_normal(t, args->student, 3, 4);
    assert_ok(trial_run(t));
    assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(0)));
    assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(0)));
    trial_free(t);
}
END_TEST

/* The KL is near 2e-4 here, and is what is left of terms near 1. */
START_TEST(keeps_its_precision_close_to_the_teacher) {
    trial *t = trial_new(test_device(), 1);
    double student[997];
    double teacher[GEOK_COUNT(student)];
    for (size_t i = 0; i < GEOK_COUNT(student); i++) {
        student[i] = 3 * trial_normal(t) + 5000 * _i;
        teacher[i] = student[i] + 0.02 * trial_normal(t) - 3000 * _i;
    }
    geok_reverse_kl_args *args = build(t, GEOK_F32, 2, 32000);
    trial_fill_cycle(t, args->student, student, GEOK_COUNT(student));
    trial_fill_cycle(t, args->teacher, teacher, GEOK_COUNT(teacher));
    trial_allow(t, args->loss, 4e-7);
    trial_allow(t, args->token_kl, 4e-7);
    assert_ok(trial_verify(t));
    ck_assert_double_eq_tol(trial_get(t, args->loss, 0), 2e-4, 1.5e-4);
    trial_free(t);
}
END_TEST

START_TEST(skips_masked_rows_and_divides_by_the_rest) {
    trial *t = trial_new(test_device(), 1);
    geok_reverse_kl_args *args = build_masked(t, GEOK_F32, 4, 2);
    trial_fill_cycle(t, args->student, TRIAL_VALUES(0, 0, NAN, NAN, -INFINITY, -INFINITY, 1, 1));
    trial_fill_cycle(t, args->teacher, TRIAL_VALUES(0, LN_3, 0, NAN, -INFINITY, -INFINITY, 0, 0));
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, 0, 0, 1));
    args->grad_scale = geok_scalar_value(4);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-5, TRIAL_VALUES(0.143841 / 2)));
    assert_ok(trial_expect(t, args->token_kl, 1e-5, TRIAL_VALUES(0.143841, 0, 0, 0)));
    assert_ok(
        trial_expect(t, args->grad, 1e-5, TRIAL_VALUES(0.549306, -0.549306, 0, 0, 0, 0, 0, 0)));

    const geok_tensor *denominator = trial_scalar(t, &args->denominator, GEOK_I64, 10);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-5, TRIAL_VALUES(0.0143841)));

    for (int counted = 0; counted < 2; counted++) { /* no row, then a denominator of 0 */
        trial_fill(t, args->mask, counted);
        trial_fill(t, denominator, 0);
        args->denominator = counted ? geok_scalar_value(0) : (geok_scalar)GEOK_SCALAR_NONE;
        assert_ok(trial_verify(t));
        assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(0)));
        assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(0)));
    }
    trial_free(t);
}
END_TEST

START_TEST(takes_no_rows_and_a_single_one_of_rank_1) {
    trial *t = trial_new(test_device(), 1);
    geok_reverse_kl_args *args = build_masked(t, GEOK_BF16, 0, 100);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(0)));
    args->mask = args->token_kl = NULL;
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(0)));

    args->student = args->grad = trial_tensor(t, "row", TRIAL_IN_OUT, LAYOUT(GEOK_F32, 2));
    args->teacher = trial_tensor(t, "teacher's row", TRIAL_IN, LAYOUT(GEOK_F32, 2));
    args->temperature = 2;
    trial_fill(t, args->student, 5);
    trial_fill_cycle(t, args->teacher, TRIAL_VALUES(0, 2 * LN_3));
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-5, TRIAL_VALUES(0.143841)));
    assert_ok(trial_expect(t, args->grad, 1e-5, TRIAL_VALUES(0.274653 / 2, -0.274653 / 2)));
    trial_free(t);
}
END_TEST

START_TEST(matches_on_random_layouts_and_options) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    geok_reverse_kl_args *args =
        TRIAL_BIND(t, geok_reverse_kl, geok_reverse_kl_args, GEOK_REVERSE_KL_ARGS_INIT);
    const trial_layout layout = logit_case(t, _i);
    trial_layout teacher = layout;
    if (trial_pick(t, 0, 3) == 0)
        teacher.view.dtype = (int32_t)trial_pick(t, GEOK_F32, GEOK_BF16);
    const int64_t entry = trial_pick(t, 0, 3); /* forward, in place, or neither */
    args->student =
        trial_tensor(t, "student", entry == 1 ? TRIAL_IN_OUT : TRIAL_IN, any_rows(t, layout));
    args->teacher = trial_tensor(t, "teacher", TRIAL_IN, any_rows(t, teacher));
    args->grad =
        entry == 1 ? args->student : trial_tensor(t, "grad", TRIAL_OUT, any_rows(t, layout));
    args->loss = trial_tensor(t, "loss", TRIAL_OUT, trial_layout_of(GEOK_F32, 0, NULL));
    if (trial_pick(t, 0, 2))
        args->token_kl = per_row(t, "token_kl", TRIAL_OUT, GEOK_F32, args->student);
    fill_logits(t, args->student);
    trial_fill_normal(t, args->teacher, 2, 3);
    if (trial_pick(t, 0, 1))
        args->mask = random_mask(t, args->student);
    args->temperature = trial_pick(t, 0, 1) ? 1 : 0.5 + 2 * trial_uniform(t);
    random_scalar(t, &args->denominator, 7);
    random_scalar(t, &args->grad_scale, -64);
    if (entry == 0)
        TRIAL_SWITCH(t, geok_reverse_kl_fwd);
    assert_ok(trial_verify(t));
    const double loss = trial_get(t, args->loss, 0);
    ck_assert_msg(loss >= 0 && loss < 200, "the loss is %g", loss);
    trial_free(t);
}
END_TEST

static const struct {
    int32_t dtype;
    int64_t rows, width;
} extremes[] = {
    {GEOK_BF16, 1, (1 << 20) + 3}, /* too long for a cluster to hold */
    {GEOK_F32, 1, 262144},
    {GEOK_F16, 70001, 3}, /* more rows than one dimension of a grid */
};

START_TEST(takes_very_long_rows_and_very_many) {
    trial *t = trial_new(test_device(), 1);
    geok_reverse_kl_args *args =
        build_masked(t, extremes[_i].dtype, extremes[_i].rows, extremes[_i].width);
    args->grad_scale = geok_scalar_value((double)extremes[_i].rows);
    trial_put(t, args->mask, 0, 1);
    assert_ok(trial_verify(t));
    ck_assert_double_gt(trial_get(t, args->loss, 0), 1);
    ck_assert_uint_le(trial_workspace_size(t), 4 * extremes[_i].rows + 128);
    trial_free(t);
}
END_TEST

static double loss_of(trial *t, const void *args) {
    assert_ok(trial_run(t));
    return trial_get(t, ((const geok_reverse_kl_args *)args)->loss, 0);
}

START_TEST(has_the_gradient_of_its_loss) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    geok_reverse_kl_args *args = build_masked(t, GEOK_F32, 3, 6);
    args->temperature = 0.8 + _i;
    trial_fill_cycle(t, args->mask, TRIAL_VALUES(1, 0, 1));
    assert_ok(trial_run(t));
    assert_is_gradient(t, args->student, args->grad, loss_of, args);
    trial_free(t);
}
END_TEST

/* The rows are also more than one dimension of a grid holds. */
START_TEST(reaches_past_two_billion_elements) {
    trial *t = trial_new(test_device(), 1);
    const int64_t rows = 70001;
    geok_reverse_kl_args *args = build_masked(t, GEOK_BF16, rows, 32000);
    args->denominator = geok_scalar_value(3);
    assert_ok(trial_run(t));
    assert_ok(trial_verify_rows(t, rows / 2 - 8, 16, NULL));
    assert_ok(trial_verify_rows(t, rows - 16, 16, NULL));
    trial_free(t);
}
END_TEST

START_TEST(gives_the_same_bits_however_it_is_launched) {
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    build_masked(a, GEOK_BF16, 5, 50257);
    build_masked(b, GEOK_F32, 300, 129);
    if (_i == 1)
        TRIAL_SWITCH(a, geok_reverse_kl_fwd);
    assert_same_bits_and_free(a, b, fill_random);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    geok_reverse_kl_args *args = build_masked(t, GEOK_BF16, 1, 151936);
    const geok_reverse_kl_args good = *args;
    REFUSES(student, NULL, GEOK_ERR_ARGUMENT, "geok_reverse_kl: student is required");
    REFUSES(grad, NULL, GEOK_ERR_ARGUMENT, "grad is required");
    REFUSES(grad, good.teacher, GEOK_ERR_ARGUMENT, "grad overlaps teacher");
    REFUSES(grad, SPARE(GEOK_F32, 1, 151936), GEOK_ERR_DTYPE, "grad is fp32, but must be bf16");
    REFUSES(teacher, SPARE(GEOK_BF16, 1, 152064), GEOK_ERR_SHAPE,
            "151936 and teacher one of 152064");
    REFUSES(teacher, SPARE(GEOK_BF16, 151936), GEOK_ERR_SHAPE, "must have shape (1, 151936)");
    REFUSES(mask, SPARE(GEOK_BOOL, 2), GEOK_ERR_SHAPE, "one value for each row of student");
    REFUSES(loss, SPARE(GEOK_F32, 2), GEOK_ERR_SHAPE, "loss has shape (2)");
    REFUSES(token_kl, SPARE(GEOK_BF16, 1), GEOK_ERR_DTYPE, "token_kl is bf16");
    REFUSES(temperature, 0, GEOK_ERR_ARGUMENT, "temperature is 0");
    REFUSES(temperature, INFINITY, GEOK_ERR_ARGUMENT, "temperature is inf");
    REFUSES(temperature, NAN, GEOK_ERR_ARGUMENT, "temperature is nan");
    REFUSES(denominator, geok_scalar_value(-1), GEOK_ERR_ARGUMENT, "denominator is -1");
    REFUSES(grad_scale, geok_scalar_value(NAN), GEOK_ERR_ARGUMENT, "grad_scale is nan");
    args->teacher = args->grad = SPARE(GEOK_BF16, 1, 0);
    REFUSES(student, args->grad, GEOK_ERR_SHAPE, "the vocabulary, cannot be empty");

    size_t workspace = 0;
    const geok_exec prepare = {.prepare = &workspace};
    const geok_tensor wide = geok_tensor_1d(NULL, GEOK_BF16, test_device(), (1 << 30) + 1);
    args->student = args->teacher = &wide;
    args->mask = args->token_kl = NULL;
    assert_fails(geok_reverse_kl_fwd(args, &prepare), GEOK_ERR_UNSUPPORTED, "of 1073741824");
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, reverse_kl) {
    ADD_LOOP(gives_the_known_values, ON_BOTH, 2 * GEOK_COUNT(cases));
    ADD_LOOP(is_exactly_zero_against_itself, ON_BOTH, 3);
    ADD_LOOP(keeps_its_precision_close_to_the_teacher, ON_BOTH, 2);
    ADD_TEST(skips_masked_rows_and_divides_by_the_rest, ON_BOTH);
    ADD_TEST(takes_no_rows_and_a_single_one_of_rank_1, ON_BOTH);
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH, LOGIT_CASES);
    ADD_LOOP(takes_very_long_rows_and_very_many, ON_BOTH | SLOW, GEOK_COUNT(extremes));
    ADD_LOOP(has_the_gradient_of_its_loss, ON_HOST, 2);
    ADD_TEST(reaches_past_two_billion_elements, ON_GPU | SLOW);
    ADD_LOOP(gives_the_same_bits_however_it_is_launched, ON_GPU, 2);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
