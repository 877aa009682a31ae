#include <math.h>

#include <geok/smooth_l1_loss.h>

#include "core/element.h"
#include "ops/refusals.h"
#include "support/suite.h"
#include "trial/trial.h"

enum {
    NONE = GEOK_REDUCTION_NONE,
    MEAN = GEOK_REDUCTION_MEAN,
    SUM = GEOK_REDUCTION_SUM
};

/* All but the inputs' values. `joint` is the layout of the elementwise outputs. */
static geok_smooth_l1_loss_args *build(trial *t, trial_layout input, trial_layout target,
                                       trial_layout joint, int reduction) {
    geok_smooth_l1_loss_args *args =
        TRIAL_BIND(t, geok_smooth_l1_loss, geok_smooth_l1_loss_args, GEOK_SMOOTH_L1_LOSS_ARGS_INIT);
    args->reduction = reduction;
    args->input = trial_tensor(t, "input", TRIAL_IN, input);
    args->target = trial_tensor(t, "target", TRIAL_IN, target);
    args->loss =
        trial_tensor(t, "loss", TRIAL_OUT, reduction == NONE ? joint : LAYOUT(GEOK_F32, 1));
    joint.view.dtype = input.view.dtype;
    args->grad = trial_tensor(t, "grad", TRIAL_OUT, joint);
    return args;
}

static geok_smooth_l1_loss_args *build_random(trial *t, trial_layout layout, int reduction) {
    geok_smooth_l1_loss_args *args = build(t, layout, layout, layout, reduction);
    trial_fill_normal(t, args->input, 0, 1);
    trial_fill_normal(t, args->target, 0, 1);
    return args;
}

static const struct {
    int32_t dtype;
    int reduction;
    int64_t count;
    double input, target, beta, loss, grad;
} known[] = {
    {GEOK_F32, NONE, 9, 0, 0, 0, 0, 0},
    {GEOK_F32, NONE, 9, 1e-30, 0, 0, 1e-30, 1},
    {GEOK_F32, NONE, 9, 0, 0, 1e-42, 0, 0},
    {GEOK_F32, MEAN, 0, 0, 0, 1, NAN, 0},
    {GEOK_F32, SUM, 0, 0, 0, 1, 0, 0},
    {GEOK_F32, NONE, 0, 0, 0, 1, 0, 0},
    {GEOK_F16, NONE, 9, 400, 0, 1000, 80, 0.39990234375},
    {GEOK_F32, NONE, 9, 1e30, 0, 2e30, 2.5e29, 0.5},
    {GEOK_F16, SUM, 70000, 1.5, 0, 1, 70000, 1},
    {GEOK_F16, MEAN, 16, 60000, -60000, 1, 119999.5, 0.0625},
    {GEOK_BF16, MEAN, 65536, 0.25, 0.75, 1, 0.125, -0x1p-17},
    {GEOK_F32, NONE, 9, -2, 0, 2, 1, -1},
    {GEOK_F32, NONE, 9, 3, 0, INFINITY, 0, 0},
    {GEOK_BF16, NONE, 9, -INFINITY, 0, 1, INFINITY, -1},
    {GEOK_F32, SUM, 9, NAN, 0, 1, NAN, NAN},
    {GEOK_F16, NONE, 9, 0, NAN, 0, NAN, NAN},
};

/* Each case aligned and not, which are different kernels. */
START_TEST(gives_the_known_values) {
    trial *t = trial_new(test_device(), 1);
    const int c = _i / 2;
    trial_layout layout = LAYOUT(known[c].dtype, known[c].count);
    layout.skew = _i % 2;
    geok_smooth_l1_loss_args *args = build(t, layout, layout, layout, known[c].reduction);
    args->beta = known[c].beta;
    trial_fill(t, args->input, known[c].input);
    trial_fill(t, args->target, known[c].target);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 1e-6, &known[c].loss, 1));
    assert_ok(trial_expect(t, args->grad, 1e-6, &known[c].grad, 1));
    trial_free(t);
}
END_TEST

START_TEST(broadcasts_and_promotes) {
    trial *t = trial_new(test_device(), 1);
    geok_smooth_l1_loss_args *args = build(t, LAYOUT(GEOK_F16, 2, 1, 4), LAYOUT(GEOK_BF16, 3, 4),
                                           LAYOUT(GEOK_F32, 2, 3, 4), NONE);
    args->grad_target = trial_tensor(t, "grad_target", TRIAL_OUT, LAYOUT(GEOK_F32, 2, 3, 4));
    args->upstream = trial_tensor(t, "upstream", TRIAL_IN, LAYOUT(GEOK_F32, 3, 1));
    args->grad_scale = geok_scalar_value(2);
    trial_fill_cycle(t, args->input, TRIAL_VALUES(10, 20, 30, 40, 50, 60, 70, 80));
    trial_fill_cycle(t, args->target, TRIAL_VALUES(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2));
    trial_fill_cycle(t, args->upstream, TRIAL_VALUES(1, 2, 3));
    assert_ok(trial_verify(t));
    for (int i = 0; i < 24; i++) {
        const int input = 10 * (i / 12 * 4 + i % 4 + 1);
        const int row = i / 4 % 3;
        ck_assert_double_eq(trial_get(t, args->loss, i), input - row - 0.5);
        ck_assert_double_eq(trial_get(t, args->grad, i), 2 * (row + 1));
        ck_assert_double_eq(trial_get(t, args->grad_target, i), -2 * (row + 1));
    }
    trial_free(t);
}
END_TEST

/* Style 0 is contiguous, 1 has any strides, 2 also mixes dtypes and broadcasts, and 3 does
 * so with aligned rows. */
static geok_tensor *draw(trial *t, const char *name, unsigned role, trial_layout layout,
                         int style) {
    if (style >= 2 && role == TRIAL_IN) {
        layout.view.dtype = (int32_t)trial_pick(t, GEOK_F32, GEOK_BF16);
        for (int64_t d = 0; d < layout.view.rank; d++)
            layout.view.shape[d] = trial_pick(t, 0, 2) ? layout.view.shape[d] : 1;
    }
    geok_tensor *tensor = trial_tensor(
        t, name, role,
        style ? trial_scatter(t, layout, style == 3 || trial_pick(t, 0, 1), style == 3 ? 4 : 1)
              : layout);
    if (role & TRIAL_IN)
        trial_fill_normal(t, tensor, 0, 1);
    return tensor;
}

/* Around the edges of a vector, of a block's run, and of the sum that needs no workspace. */
static const int64_t widths[] = {1, 3, 8, 13, 515, 2048, 4099, 16384, 16385, 50001};

static void check_random_call(int seed) {
    trial *t = trial_new(test_device(), (uint64_t)seed);
    geok_smooth_l1_loss_args *args =
        TRIAL_BIND(t, geok_smooth_l1_loss, geok_smooth_l1_loss_args, GEOK_SMOOTH_L1_LOSS_ARGS_INIT);
    const int style = seed / 3 % 4;
    int64_t shape[GEOK_MAX_RANK] = {0};
    const int64_t width = widths[(size_t)seed / 12 % GEOK_COUNT(widths)];
    const int64_t rank = trial_pick(t, 1, width < 16 ? GEOK_MAX_RANK : width < 16384 ? 3 : 1);
    for (int64_t d = 0; d < rank; d++)
        shape[d] = trial_pick(t, 1, 3);
    shape[style == 3 ? rank - 1 : trial_pick(t, 0, rank - 1)] = width;
    const int32_t dtype = (int32_t)trial_pick(t, GEOK_F32, GEOK_BF16);
    args->input = draw(t, "input", TRIAL_IN, trial_layout_of(dtype, rank, shape), style);
    args->target = draw(t, "target", TRIAL_IN, trial_layout_of(dtype, rank, shape), style);
    for (int64_t d = 0; d < rank; d++)
        shape[d] = geok_max(args->input->shape[d], args->target->shape[d]);

    const int32_t promoted =
        args->input->dtype == args->target->dtype ? args->input->dtype : GEOK_F32;
    const int64_t wanted = trial_pick(t, 1, 7); /* a bit for each output */
    args->reduction = seed % 3;
    args->beta = (double)trial_pick(t, 0, 3) / 2;
    if (wanted & 1)
        args->loss = draw(
            t, "loss", TRIAL_OUT,
            trial_layout_of(seed % 3 ? GEOK_F32 : promoted, seed % 3 ? 0 : rank, shape), style);
    if (wanted & 2)
        args->grad =
            draw(t, "grad", TRIAL_OUT, trial_layout_of(args->input->dtype, rank, shape), style);
    if (wanted & 4)
        args->grad_target = draw(t, "grad_target", TRIAL_OUT,
                                 trial_layout_of(args->target->dtype, rank, shape), style);
    if (args->reduction == NONE && trial_pick(t, 0, 3))
        args->upstream = draw(t, "upstream", TRIAL_IN,
                              trial_layout_of(dtype, trial_pick(t, 0, 2) ? rank : 0, shape), style);
    if (trial_pick(t, 0, 1))
        trial_scalar(t, &args->grad_scale, GEOK_F32, -300);
    const geok_tensor *const outputs[] = {args->loss, args->grad, args->grad_target};
    if (wanted != 1) {
        assert_ok(trial_verify(t));
        for (size_t i = 0; i < GEOK_COUNT(outputs); i++)
            ck_assert(!outputs[i] || isfinite(trial_get(t, outputs[i], 0)));
    }
    if (args->loss) {
        TRIAL_SWITCH(t, geok_smooth_l1_loss_fwd);
        assert_ok(trial_verify(t));
        ck_assert(isfinite(trial_get(t, args->loss, 0)));
    }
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

START_TEST(overwrites_its_inputs_on_request) {
    trial *t = trial_new(test_device(), 1);
    geok_smooth_l1_loss_args *args =
        TRIAL_BIND(t, geok_smooth_l1_loss, geok_smooth_l1_loss_args, GEOK_SMOOTH_L1_LOSS_ARGS_INIT);
    const trial_layout layout = LAYOUT(GEOK_BF16, 3, 3001);
    args->reduction = NONE;
    args->loss = args->input = draw(t, "input", TRIAL_IN_OUT, layout, _i);
    args->grad_target = args->target = draw(t, "target", TRIAL_IN_OUT, layout, _i);
    args->grad = args->upstream = draw(t, "upstream", TRIAL_IN_OUT, layout, _i);
    trial_fill(t, args->input, 5);
    trial_fill(t, args->target, 2);
    trial_fill(t, args->upstream, 7);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->loss, 0, TRIAL_VALUES(2.5)));
    assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(7)));
    assert_ok(trial_expect(t, args->grad_target, 0, TRIAL_VALUES(-7)));
    trial_free(t);
}
END_TEST

static double loss_with(trial *t, const geok_smooth_l1_loss_args *args, int64_t index,
                        double input) {
    trial_put(t, args->input, index, input);
    assert_ok(trial_run(t));
    return trial_get(t, args->loss, 0);
}

START_TEST(the_gradient_matches_finite_differences) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    geok_smooth_l1_loss_args *args = build_random(t, LAYOUT(GEOK_F32, 8), _i % 2 ? MEAN : SUM);
    args->beta = 0.4 * _i;
    const double step = 0x1p-8;
    for (int64_t i = 0; i < 8; i++) {
        const double input = trial_get(t, args->input, i);
        const double rise =
            loss_with(t, args, i, input + step) - loss_with(t, args, i, input - step);
        loss_with(t, args, i, input);
        ck_assert_double_eq_tol(trial_get(t, args->grad, i), rise / (2 * step), 5e-4);
    }
    trial_free(t);
}
END_TEST

START_TEST(reaches_past_two_billion_elements) {
    trial *t = trial_new(test_device(), 1);
    trial_layout layout = LAYOUT(GEOK_BF16, 2147483653);
    layout.skew = _i;
    geok_smooth_l1_loss_args *args = build(t, layout, layout, layout, SUM);
    const int64_t last = layout.view.shape[0] - 1;
    trial_fill(t, args->input, 0.75);
    trial_fill(t, args->target, 0);
    trial_put(t, args->target, last, 0x1p30);
    assert_ok(trial_run(t));
    assert_ok(trial_expect(t, args->loss, 1e-5, TRIAL_VALUES(0.28125 * (double)last + 0x1p30)));
    const geok_tensor before = trial_narrow(args->grad, 0, last - 5000, 5000);
    assert_ok(trial_expect(t, &before, 0, TRIAL_VALUES(0.75)));
    ck_assert_double_eq(trial_get(t, args->grad, last), -1);
    trial_free(t);
}
END_TEST

static void change_input(trial *t, void *args) {
    trial_fill_normal(t, ((geok_smooth_l1_loss_args *)args)->input, 0, 3);
}

START_TEST(gives_the_same_bits_however_it_is_launched) {
    trial *a = trial_new(test_device(), 1);
    trial *b = trial_new(test_device(), 2);
    build_random(a, LAYOUT(GEOK_F32, 200003), MEAN);
    build_random(b, trial_scatter(b, LAYOUT(GEOK_F16, 300, 301), 0, 1), SUM);
    assert_ok(trial_verify_repeats(a, 100));
    assert_ok(trial_verify_streams(a, b));
    assert_ok(trial_verify_graph(a, change_input));
    trial_free(a);
    trial_free(b);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    trial *t = trial_new(test_device(), 1);
    geok_smooth_l1_loss_args *args = build_random(t, LAYOUT(GEOK_F16, 3, 4), NONE);
    const geok_smooth_l1_loss_args good = *args;
    geok_tensor repeated = *args->grad;
    repeated.strides[0] = 0;
    const geok_tensor first_row = trial_narrow(args->loss, 0, 0, 1);
    REFUSES(target, NULL, GEOK_ERR_ARGUMENT, "geok_smooth_l1_loss: target is required");
    REFUSES(target, SPARE(GEOK_I32, 3, 4), GEOK_ERR_DTYPE, "target is int32");
    REFUSES(target, SPARE(GEOK_F16, 3), GEOK_ERR_SHAPE,
            "(3, 4) and target has shape (3), which do not");
    REFUSES(target, SPARE(GEOK_BF16, 4), GEOK_ERR_DTYPE, "loss is fp16, but must be fp32");
    REFUSES(target, SPARE(GEOK_F16, 2, 1, 1), GEOK_ERR_SHAPE, "but must have shape (2, 3, 4)");
    REFUSES(target, &first_row, GEOK_ERR_ARGUMENT, "loss overlaps target");
    REFUSES(grad, NULL, GEOK_ERR_ARGUMENT, "grad or grad_target is required");
    REFUSES(grad, &repeated, GEOK_ERR_ARGUMENT, "must not overlap itself");
    REFUSES(grad, good.loss, GEOK_ERR_ARGUMENT, "overlaps");
    REFUSES(grad_target, SPARE(GEOK_BF16, 3, 4), GEOK_ERR_DTYPE, "must be fp32 or fp16");
    REFUSES(upstream, SPARE(GEOK_F32, 1, 3, 4), GEOK_ERR_SHAPE, "must broadcast to shape (3, 4)");
    REFUSES(reduction, 3, GEOK_ERR_ARGUMENT, "reduction is 3");
    REFUSES(reduction, MEAN, GEOK_ERR_DTYPE, "loss is fp16, but must be fp32");
    REFUSES(beta, -1, GEOK_ERR_ARGUMENT, "beta is -1");
    REFUSES(beta, NAN, GEOK_ERR_ARGUMENT, "beta is nan");
    args->upstream = good.input;
    REFUSES(reduction, SUM, GEOK_ERR_ARGUMENT, "only for an unreduced loss");
    TRIAL_SWITCH(t, geok_smooth_l1_loss_fwd);
    REFUSES(loss, NULL, GEOK_ERR_ARGUMENT, "geok_smooth_l1_loss_fwd: loss is required");
    assert_ok(trial_run(t));
    assert_ok(trial_expect(t, args->grad, 0, TRIAL_VALUES(NAN))); /* still poisoned */
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, smooth_l1_loss) {
    ADD_LOOP(gives_the_known_values, ON_BOTH, 2 * GEOK_COUNT(known));
    ADD_TEST(broadcasts_and_promotes, ON_BOTH);
    ADD_LOOP(matches_on_random_layouts_and_options, ON_BOTH | SLOW, 2 * 12 * GEOK_COUNT(widths));
    ADD_LOOP(matches_on_a_sample_of_those, ON_GPU, 2 * 12 * GEOK_COUNT(widths) / 7);
    ADD_LOOP(overwrites_its_inputs_on_request, ON_BOTH, 2);
    ADD_LOOP(the_gradient_matches_finite_differences, ON_HOST, 6);
    ADD_LOOP(reaches_past_two_billion_elements, ON_GPU | SLOW, 2);
    ADD_TEST(gives_the_same_bits_however_it_is_launched, ON_GPU);
    ADD_TEST(refuses_bad_arguments, ON_BOTH);
}
