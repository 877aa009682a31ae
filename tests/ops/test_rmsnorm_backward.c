#include <math.h>

#include "core/element.h"
#include "support/suite.h"
#include "trial/trial.h"

static const int32_t floats[] = {GEOK_F32, GEOK_F16, GEOK_BF16};

/* Strides and skew are random multiples of `multiple`; with 0 the tensors are contiguous. */
static geok_tensor *add_rows(trial *t, const char *name, unsigned role, trial_layout layout,
                             int64_t multiple) {
    geok_tensor *tensor =
        trial_tensor(t, name, role, multiple ? trial_scatter(t, layout, 1, multiple) : layout);
    if (role & TRIAL_IN)
        trial_fill_normal(t, tensor, 0.25, 1);
    return tensor;
}

static geok_rmsnorm_backward_args *build(trial *t, trial_layout layout, int32_t weight_dtype,
                                         int64_t multiple) {
    geok_rmsnorm_backward_args *args = TRIAL_BIND(
        t, geok_rmsnorm_backward, geok_rmsnorm_backward_args, GEOK_RMSNORM_BACKWARD_ARGS_INIT);
    const trial_layout columns = LAYOUT(weight_dtype, geok_tensor_width(&layout.view));
    args->x = add_rows(t, "x", TRIAL_IN, layout, multiple);
    args->grad_out = add_rows(t, "grad_out", TRIAL_IN, layout, multiple);
    args->grad_x = add_rows(t, "grad_x", TRIAL_OUT, layout, multiple);
    args->weight = add_rows(t, "weight", TRIAL_IN | TRIAL_WHOLE, columns, multiple);
    args->grad_weight = add_rows(t, "grad_weight", TRIAL_OUT | TRIAL_WHOLE, columns, multiple);
    args->rstd = trial_tensor(t, "rstd", TRIAL_IN,
                              trial_layout_of(GEOK_F32, layout.view.rank - 1, layout.view.shape));
    trial_fill_normal(t, args->rstd, 0.7, 0.05);
    return args;
}

/* sum(out * grad_out) + sum(x * grad_residual), whose gradients the backward gives. */
static double objective(const geok_rmsnorm_args *forward,
                        const geok_rmsnorm_backward_args *backward) {
    assert_ok(geok_rmsnorm(forward, NULL));
    double sum = 0;
    for (int64_t i = 0; i < geok_tensor_numel(forward->x); i++)
        sum += geok_get(forward->out, i) * geok_get(backward->grad_out, i) +
               geok_get(forward->x, i) * geok_get(backward->grad_residual, i);
    return sum;
}

static void check_slopes(const geok_rmsnorm_args *forward,
                         const geok_rmsnorm_backward_args *backward, const geok_tensor *input,
                         const geok_tensor *gradient) {
    const double step = 0x1p-7;
    for (int64_t i = 0; i < geok_tensor_numel(input); i++) {
        const double value = geok_get(input, i);
        geok_set(input, i, value + step);
        const double above = objective(forward, backward);
        geok_set(input, i, value - step);
        const double below = objective(forward, backward);
        geok_set(input, i, value);
        ck_assert_double_eq_tol(geok_get(gradient, i), (above - below) / (2 * step), 3e-4);
    }
}

START_TEST(matches_finite_differences) {
    trial *t = trial_new(GEOK_HOST, (uint64_t)_i);
    const trial_layout layout = LAYOUT(GEOK_F32, 3, 7);
    geok_rmsnorm_backward_args *backward = build(t, layout, GEOK_F32, 0);
    backward->grad_residual = add_rows(t, "grad_residual", TRIAL_IN, layout, 0);
    geok_rmsnorm_args forward = GEOK_RMSNORM_ARGS_INIT;
    forward.x = backward->x;
    forward.weight = backward->weight;
    forward.rstd = backward->rstd;
    forward.out = add_rows(t, "out", TRIAL_OUT, layout, 0);
    forward.eps = _i ? 0.5 : 1e-6;
    forward.weight_offset = backward->weight_offset = _i;
    assert_ok(geok_rmsnorm(&forward, NULL));
    assert_ok(trial_verify(t));
    check_slopes(&forward, backward, backward->x, backward->grad_x);
    check_slopes(&forward, backward, backward->weight, backward->grad_weight);
    trial_free(t);
}
END_TEST

static const int64_t widths[] = {1, 7, 8, 128, 512, 520, 769, 2048, 4096, 4104, 8192, 8200, 20001};

START_TEST(matches_on_random_layouts_and_options) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    const int32_t dtype = floats[_i % 3];
    const int64_t width = widths[(size_t)_i / 3 % GEOK_COUNT(widths)];
    const int64_t multiple = trial_pick(t, 0, 2) ? 8 : 1;
    const trial_layout layout =
        LAYOUT(dtype, trial_pick(t, 1, 3), trial_pick(t, 1, 2 + 3000 / width), width);
    geok_rmsnorm_backward_args *args =
        build(t, layout, trial_pick(t, 0, 1) ? dtype : GEOK_F32, multiple);
    args->weight_offset = (double)trial_pick(t, 0, 1);
    if (trial_pick(t, 0, 1))
        args->grad_residual = add_rows(t, "grad_residual", TRIAL_IN, layout, multiple);
    if (trial_pick(t, 0, 3) == 0)
        args->grad_x = trial_view(t, "grad_x", TRIAL_OUT, *args->grad_out);
    if (trial_pick(t, 0, 3) == 0) {
        args->grad_weight = NULL;
        args->weight = args->weight_offset == 0 ? NULL : args->weight;
    }
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

/* More rows than there are teams, so that each takes several and the last turn is partial. */
START_TEST(matches_when_teams_take_many_rows) {
    static const int64_t shapes[][2] = {{140001, 8}, {20001, 128}, {1201, 2048}, {1701, 1025}};
    trial *t = trial_new(test_device(), 1);
    build(t, LAYOUT(GEOK_BF16, shapes[_i][0], shapes[_i][1]), GEOK_F32, 0);
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

/* 0.8 becomes 0.80078125 in bf16; and a sum kept in bf16 would stop growing at 256. */
START_TEST(sums_the_weight_gradient_in_fp32) {
    trial *t = trial_new(test_device(), 1);
    geok_rmsnorm_backward_args *args = build(t, LAYOUT(GEOK_BF16, 1000, 16), GEOK_F32, 0);
    args->flags = _i ? GEOK_RMSNORM_ROUND_BEFORE_WEIGHT : 0;
    trial_fill(t, args->x, 1);
    trial_fill(t, args->grad_out, 1);
    trial_fill(t, args->rstd, 0.8);
    assert_ok(trial_run(t));
    assert_ok(trial_expect(t, args->grad_weight, 1e-5, TRIAL_VALUES(_i ? 800.78125 : 800)));
    trial_free(t);
}
END_TEST

START_TEST(no_rows_give_a_zero_weight_gradient) {
    trial *t = trial_new(test_device(), 1);
    const geok_rmsnorm_backward_args *args = build(t, LAYOUT(GEOK_F16, 0, 24), GEOK_F16, 0);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->grad_weight, 0, TRIAL_VALUES(0)));
    trial_free(t);
}
END_TEST

START_TEST(reaches_past_two_billion_elements) {
    trial *t = trial_new(test_device(), 1);
    const int64_t rows = 1048577;
    build(t, LAYOUT(GEOK_BF16, rows, 2048), GEOK_BF16, 0);
    assert_ok(trial_run(t));
    assert_ok(trial_verify_rows(t, rows - 4, 4, NULL));
    trial_free(t);
}
END_TEST

static void change_grad_out(trial *t, void *args) {
    trial_fill_normal(t, ((geok_rmsnorm_backward_args *)args)->grad_out, 0, 3);
}

START_TEST(gives_the_same_bits_however_it_is_launched) {
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    build(a, LAYOUT(GEOK_BF16, 79, 2048), GEOK_F32, 0);
    build(b, LAYOUT(GEOK_F32, 33, 769), GEOK_F32, 0);
    assert_ok(trial_verify_repeats(a, 100));
    assert_ok(trial_verify_streams(a, b));
    assert_ok(trial_verify_graph(a, change_grad_out));
    trial_free(a);
    trial_free(b);
}
END_TEST

START_TEST(refuses_a_workspace_that_will_not_do) {
    trial *t = trial_new(test_device(), 1);
    const geok_rmsnorm_backward_args *args = build(t, LAYOUT(GEOK_BF16, 9, 64), GEOK_F32, 0);
    assert_ok(trial_run(t));
    const int64_t size = (int64_t)trial_workspace_size(t);
    char *memory = trial_tensor(t, "workspace", TRIAL_OUT, LAYOUT(GEOK_U8, size + 16))->data;
    geok_exec exec = {.workspace = memory, .workspace_size = (size_t)size - 1};
    assert_fails(geok_rmsnorm_backward(args, &exec), GEOK_ERR_WORKSPACE, "but this call needs");
    exec = (geok_exec){.workspace = memory + 16, .workspace_size = (size_t)size};
    assert_fails(geok_rmsnorm_backward(args, &exec), GEOK_ERR_WORKSPACE, "aligned to 256");
    trial_free(t);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    geok_rmsnorm_backward_args *args = build(t, LAYOUT(GEOK_BF16, 4, 32), GEOK_F32, 0);
    const geok_rmsnorm_backward_args good = *args;
    args->weight = NULL;
    assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "grad_weight is given, but weight is NULL");
    *args = good;
    args->grad_weight = trial_tensor(t, "narrow", TRIAL_OUT, LAYOUT(GEOK_BF16, 32));
    assert_fails(trial_run(t), GEOK_ERR_DTYPE, "grad_weight is bf16, but must be fp32");
    *args = good;
    args->grad_x = args->x;
    assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "grad_x overlaps x");
    *args = good;
    args->rstd = NULL;
    assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "geok_rmsnorm_backward: rstd is required");
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, rmsnorm_backward) {
    ADD_LOOP(matches_finite_differences, ON_HOST, 2);
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH, 3 * 2 * GEOK_COUNT(widths));
    ADD_LOOP(matches_when_teams_take_many_rows, ON_GPU, 4);
    ADD_LOOP(sums_the_weight_gradient_in_fp32, ON_BOTH, 2);
    ADD_TEST(no_rows_give_a_zero_weight_gradient, ON_BOTH);
    ADD_TEST(reaches_past_two_billion_elements, ON_GPU | SLOW);
    ADD_TEST(gives_the_same_bits_however_it_is_launched, ON_GPU);
    ADD_TEST(refuses_a_workspace_that_will_not_do, ON_GPU);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
