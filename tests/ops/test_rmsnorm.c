#include <math.h>

#include "core/element.h"
#include "ops/refusals.h"
#include "support/suite.h"
#include "trial/trial.h"

static const int32_t floats[] = {GEOK_F32, GEOK_F16, GEOK_BF16};

/* x, weight and out, with x and the weight still to be filled. */
static geok_rmsnorm_args *build(trial *t, trial_layout x, trial_layout weight) {
    geok_rmsnorm_args *args =
        TRIAL_BIND(t, geok_rmsnorm, geok_rmsnorm_args, GEOK_RMSNORM_ARGS_INIT);
    args->x = trial_tensor(t, "x", TRIAL_IN, x);
    args->weight = trial_tensor(t, "weight", TRIAL_IN | TRIAL_WHOLE, weight);
    args->out = trial_tensor(t, "out", TRIAL_OUT, x);
    return args;
}

static geok_rmsnorm_args *build_random(trial *t, int32_t dtype, int64_t rows, int64_t width) {
    geok_rmsnorm_args *args = build(t, LAYOUT(dtype, rows, width), LAYOUT(dtype, width));
    trial_fill_normal(t, args->x, 0, 2);
    trial_fill_normal(t, args->weight, 1, 0.5);
    return args;
}

static const struct {
    int64_t rows, width, skew;
    double x[2], weight, offset;
    uint64_t flags;
    double want[2];
} bf16_cases[] = {
    {7, 769, 0, {1, -1}, 1, 0, 0, {1, -1}},
    {2, 2048, 1, {1, 1}, 1, 0, 0, {1, 1}},
    {1, 2, 0, {3, 4}, 3, 0, 0, {2.546875, 3.390625}},
    {1, 2, 0, {3, 4}, 3, 0, GEOK_RMSNORM_ROUND_BEFORE_WEIGHT, {2.546875, 3.40625}},
    {1, 2, 0, {1, 2}, 0x1p-8, 1, 0, {0.63671875, 1.2734375}},
    {3, 16, 0, {0, 0}, 1, 0, 0, {0, 0}},
};

START_TEST(gives_the_known_values) {
    trial *t = trial_new(test_device(), 1);
    trial_layout x = LAYOUT(GEOK_BF16, bf16_cases[_i].rows, bf16_cases[_i].width);
    trial_layout weight = LAYOUT(GEOK_BF16, bf16_cases[_i].width);
    x.skew = weight.skew = bf16_cases[_i].skew;
    geok_rmsnorm_args *args = build(t, x, weight);
    args->weight_offset = bf16_cases[_i].offset;
    args->flags = bf16_cases[_i].flags;
    trial_fill_cycle(t, args->x, bf16_cases[_i].x, 2);
    trial_fill(t, args->weight, bf16_cases[_i].weight);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->out, 0, bf16_cases[_i].want, 2));
    trial_free(t);
}
END_TEST

START_TEST(normalises_the_unrounded_sum_and_stores_it) {
    trial *t = trial_new(test_device(), 1);
    const trial_layout row = LAYOUT(GEOK_BF16, 1, 8);
    geok_rmsnorm_args *args = build(t, row, LAYOUT(GEOK_F32, 8));
    args->residual = trial_tensor(t, "residual", TRIAL_IN_OUT, row);
    args->rstd = trial_tensor(t, "rstd", TRIAL_OUT, LAYOUT(GEOK_F32, 1));
    args->eps = 0;
    trial_fill(t, args->x, 256);
    trial_fill(t, args->residual, 0.5); /* bf16 cannot hold 256.5 */
    trial_fill(t, args->weight, 2);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->rstd, 1e-6, TRIAL_VALUES(1 / 256.5)));
    assert_ok(trial_expect(t, args->residual, 0, TRIAL_VALUES(256)));
    assert_ok(trial_expect(t, args->out, 0, TRIAL_VALUES(2)));
    trial_free(t);
}
END_TEST

START_TEST(keeps_a_nan_in_its_row) {
    trial *t = trial_new(test_device(), 1);
    geok_rmsnorm_args *args = build(t, LAYOUT(floats[_i], 3, 16), LAYOUT(floats[_i], 16));
    args->eps = 0;
    trial_fill(t, args->x, 4);
    trial_fill(t, args->weight, 1);
    trial_put(t, args->x, 16 + 5, NAN);
    assert_ok(trial_verify(t));
    for (int64_t row = 0; row < 3; row++) {
        const geok_tensor out = trial_narrow(args->out, 0, row, 1);
        assert_ok(trial_expect(t, &out, 1e-6, TRIAL_VALUES(row == 1 ? NAN : 1)));
    }
    trial_free(t);
}
END_TEST

START_TEST(takes_empty_input) {
    trial *t = trial_new(test_device(), 1);
    const int64_t rows = _i ? 3 : 0;
    geok_rmsnorm_args *args = build_random(t, GEOK_F16, rows, _i ? 0 : 64);
    args->rstd = trial_tensor(t, "rstd", TRIAL_OUT, LAYOUT(GEOK_F32, rows));
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

/* Widths at the edges between teams and between kernels. */
static const int64_t widths[] = {1,    7,    8,    24,   128,  256,   264,   512,   520,   769,
                                 2048, 2056, 4096, 4104, 7168, 16384, 16392, 32768, 32776, 70001};

/* The formula, apart from the host path's code, on the first row. */
static void check_first_row(trial *t, const geok_rmsnorm_args *args, const geok_tensor *x) {
    const int64_t width = geok_tensor_width(x);
    double squares = 0;
    for (int64_t i = 0; i < width; i++)
        squares += pow(geok_get(x, i), 2);
    const double gain =
        args->weight ? trial_get(t, args->weight, width - 1) + args->weight_offset : 1;
    const double want = geok_get(x, width - 1) / sqrt(squares / (double)width + args->eps) * gain;
    ck_assert_double_eq_tol(trial_get(t, args->out, width - 1), want, 0.01 * fabs(want) + 1e-6);
}

START_TEST(matches_on_random_layouts_and_options) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    geok_rmsnorm_args *args =
        TRIAL_BIND(t, geok_rmsnorm, geok_rmsnorm_args, GEOK_RMSNORM_ARGS_INIT);
    const int32_t dtype = floats[_i % 3];
    const int64_t width = widths[(size_t)_i / 3 % GEOK_COUNT(widths)];
    const int64_t multiple = trial_pick(t, 0, 4) ? 8 : 1;
    const int64_t nested = _i / 3 / (int)GEOK_COUNT(widths); /* else rows are evenly spaced */
    const trial_layout layout =
        LAYOUT(dtype, 1 + nested, trial_pick(t, 2, 3 + 600 / width), 1 + 2 * nested, width);
    const trial_layout x = trial_scatter(t, layout, 1, multiple);
    const bool in_place = trial_pick(t, 0, 3) == 0;
    args->x = trial_tensor(t, "x", in_place ? TRIAL_IN_OUT : TRIAL_IN, x);
    args->out = in_place ? args->x
                         : trial_tensor(t, "out", TRIAL_OUT, trial_scatter(t, layout, 1, multiple));
    trial_fill_normal(t, args->x, 0.5, 2);
    if (trial_pick(t, 0, 3)) {
        const trial_layout weight = LAYOUT(trial_pick(t, 0, 2) ? dtype : GEOK_F32, width);
        args->weight = trial_tensor(t, "weight", TRIAL_IN, trial_scatter(t, weight, 1, multiple));
        args->weight_offset = (double)trial_pick(t, 0, 1);
        trial_fill_normal(t, args->weight, 1, 0.5);
    }
    const int64_t residual = trial_pick(t, 0, 3);
    if (residual >= 2) {
        args->residual = trial_tensor(t, "residual", residual == 2 ? TRIAL_IN_OUT : TRIAL_IN,
                                      trial_scatter(t, layout, 1, multiple));
        trial_fill_normal(t, args->residual, 0, 1);
    }
    if (residual == 3)
        args->residual_out =
            trial_tensor(t, "residual_out", TRIAL_OUT, trial_scatter(t, layout, 1, multiple));
    if (trial_pick(t, 0, 1))
        args->rstd =
            trial_tensor(t, "rstd", TRIAL_OUT,
                         trial_scatter(t, trial_layout_of(GEOK_F32, 3, layout.view.shape), 0, 1));
    args->flags = trial_pick(t, 0, 1) ? GEOK_RMSNORM_ROUND_BEFORE_WEIGHT : 0;
    args->eps = trial_pick(t, 0, 1) ? 1e-6 : 0.25;

    const geok_tensor original = trial_fetch(t, args->x);
    assert_ok(trial_verify(t));
    if (!args->residual)
        check_first_row(t, args, &original);
    trial_free(t);
}
END_TEST

/* The same row alone, among others and off alignment, where it takes another kernel. */
START_TEST(a_row_has_the_same_bits_anywhere) {
    const int32_t dtype = floats[_i % 3];
    const int64_t width = (const int64_t[]){128, 2048, 7168}[_i / 3];
    geok_tensor results[3];
    trial *trials[3];
    for (int i = 0; i < 3; i++) {
        trial *t = trials[i] = trial_new(test_device(), 7);
        trial_layout layout = LAYOUT(dtype, i == 0 ? 1 : 21, width);
        layout.skew = i == 2;
        geok_rmsnorm_args *args = build(t, layout, LAYOUT(dtype, width));
        const geok_tensor x = trial_narrow(args->x, 0, layout.view.shape[0] - 1, 1);
        const geok_tensor out = trial_narrow(args->out, 0, layout.view.shape[0] - 1, 1);
        trial_fill(t, args->x, 3);
        trial_fill_normal(t, &x, 0, 1);
        trial_fill_normal(t, args->weight, 1, 0.5);
        assert_ok(trial_run(t));
        results[i] = trial_fetch(t, &out);
        ck_assert_mem_eq(results[i].data, results[0].data, (size_t)width * geok_dtype_size(dtype));
    }
    for (int i = 0; i < 3; i++)
        trial_free(trials[i]);
}
END_TEST

START_TEST(reaches_past_two_billion_elements) {
    trial *t = trial_new(test_device(), 1);
    const int64_t rows = 1048577;
    trial_layout layout = LAYOUT(GEOK_BF16, rows, 2048);
    layout.skew = _i;
    geok_rmsnorm_args *args = build(t, layout, LAYOUT(GEOK_BF16, 2048));
    trial_fill(t, args->x, 1);
    trial_fill(t, args->weight, 1);
    assert_ok(trial_run(t));
    const geok_tensor last = trial_narrow(args->out, 0, rows - 2, 2);
    assert_ok(trial_expect(t, &last, 0, TRIAL_VALUES(1)));
    trial_free(t);
}
END_TEST

static void change_x(trial *t, void *args) {
    trial_fill_normal(t, ((geok_rmsnorm_args *)args)->x, 0, 3);
}

START_TEST(gives_the_same_bits_however_it_is_launched) {
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    build_random(a, GEOK_BF16, 79, 2048);
    build_random(b, GEOK_F32, 33, 769);
    assert_ok(trial_verify_repeats(a, 100));
    assert_ok(trial_verify_streams(a, b));
    assert_ok(trial_verify_graph(a, change_x));
    trial_free(a);
    trial_free(b);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    geok_rmsnorm_args *args = build_random(t, GEOK_BF16, 4, 32);
    const geok_rmsnorm_args good = *args;
    REFUSES(x, NULL, GEOK_ERR_ARGUMENT, "geok_rmsnorm: x is required");
    REFUSES(x, SPARE(GEOK_F64, 4, 32), GEOK_ERR_DTYPE, "x is fp64, but must be fp32, fp16 or bf16");
    REFUSES(out, SPARE(GEOK_F16, 4, 32), GEOK_ERR_DTYPE, "out is fp16, but must be bf16 like x");
    REFUSES(out, SPARE(GEOK_BF16, 4, 31), GEOK_ERR_SHAPE,
            "(4, 31), but must have shape (4, 32), like x");
    REFUSES(weight, SPARE(GEOK_F16, 32), GEOK_ERR_DTYPE,
            "weight is fp16, but must be fp32 or bf16");
    REFUSES(weight, SPARE(GEOK_BF16, 16), GEOK_ERR_SHAPE,
            "weight has shape (16), but must have shape (32)");
    REFUSES(rstd, SPARE(GEOK_F32, 4, 1), GEOK_ERR_SHAPE, "one value for each row of x");
    REFUSES(residual, good.out, GEOK_ERR_ARGUMENT, "out overlaps residual");
    REFUSES(residual_out, SPARE(GEOK_BF16, 4, 32), GEOK_ERR_ARGUMENT, "residual is NULL");
    REFUSES(eps, -1, GEOK_ERR_ARGUMENT, "eps is -1");
    REFUSES(eps, NAN, GEOK_ERR_ARGUMENT, "eps is nan");
    REFUSES(weight_offset, 1e39, GEOK_ERR_ARGUMENT, "finite in fp32");
    REFUSES(flags, 6, GEOK_ERR_UNSUPPORTED, "0x6");
    args->weight_offset = 1;
    REFUSES(weight, NULL, GEOK_ERR_ARGUMENT, "no weight to add it to");
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, rmsnorm) {
    ADD_LOOP(gives_the_known_values, ON_BOTH, GEOK_COUNT(bf16_cases));
    ADD_TEST(normalises_the_unrounded_sum_and_stores_it, ON_BOTH);
    ADD_LOOP(keeps_a_nan_in_its_row, ON_BOTH, 3);
    ADD_LOOP(takes_empty_input, ON_BOTH, 2);
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH, 3 * 2 * GEOK_COUNT(widths));
    ADD_LOOP(a_row_has_the_same_bits_anywhere, ON_BOTH, 9);
    ADD_LOOP(reaches_past_two_billion_elements, ON_GPU | SLOW, 2);
    ADD_TEST(gives_the_same_bits_however_it_is_launched, ON_GPU);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
