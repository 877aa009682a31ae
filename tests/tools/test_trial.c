/* The checks that the op suites rely on can fail. */
#include <math.h>

#include "core/element.h"
#include "support/suite.h"
#include "trial/trial.h"

static geok_status compare_with_ones(int32_t dtype, double usual, double last, double slack) {
    trial *t = trial_new(GEOK_HOST, 1);
    const geok_tensor *got = trial_tensor(t, "got", TRIAL_OUT, LAYOUT(dtype, 100, 100));
    const geok_tensor *want = trial_tensor(t, "want", TRIAL_IN, LAYOUT(GEOK_F64, 100, 100));
    trial_fill(t, want, 1);
    trial_fill(t, got, usual);
    trial_put(t, got, 9999, last);
    const geok_status status = trial_compare("got", got, want, slack);
    trial_free(t);
    return status;
}

START_TEST(the_comparison_finds_each_kind_of_error) {
    assert_ok(compare_with_ones(GEOK_F32, 1.00009, 1, 0));
    assert_fails(compare_with_ones(GEOK_F32, 1.00011, 1, 0), TRIAL_WRONG, "relative error");
    assert_ok(compare_with_ones(GEOK_F32, 1.00011, 1, 2e-5));
    assert_fails(compare_with_ones(GEOK_BF16, 1, 1.25, 0), TRIAL_WRONG, "is 1.25 at (99, 99)");
    assert_fails(compare_with_ones(GEOK_F16, 1, NAN, 1e9), TRIAL_WRONG, "is nan");
    assert_fails(compare_with_ones(GEOK_F16, 1, INFINITY, 1e9), TRIAL_WRONG, "is inf");
}
END_TEST

typedef struct faulty_args {
    const geok_tensor *written;
    int64_t offset;
    geok_status status;
    double value;
} faulty_args;

static geok_status faulty_op(faulty_args *args, const geok_exec *exec) {
    if (!exec->prepare)
        geok_set(args->written, args->offset, args->value++);
    return args->status;
}

START_TEST(verifying_finds_stray_writes) {
    trial *t = trial_new(GEOK_HOST, 1);
    trial_layout padded = LAYOUT(GEOK_F32, 2, 4);
    padded.view.strides[0] = 5;
    const geok_tensor *in = trial_tensor(t, "in", TRIAL_IN, padded);
    const geok_tensor *out = trial_tensor(t, "out", TRIAL_OUT, padded);
    faulty_args *args = TRIAL_BIND(t, faulty_op, faulty_args, {.written = out});
    assert_ok(trial_verify(t));
    assert_fails(trial_expect(t, out, 1, TRIAL_VALUES(0)), TRIAL_WRONG, "nan at (0, 1)");
    assert_fails(trial_verify_repeats(t, 2), TRIAL_WRONG, "bits differ");
    args->offset = 9;
    assert_fails(trial_verify(t), TRIAL_WRONG, "outside out");
    args->offset = 4;
    assert_fails(trial_verify(t), TRIAL_WRONG, "around out");
    *args = (faulty_args){.written = out, .status = GEOK_ERR_SHAPE};
    assert_fails(trial_run(t), TRIAL_WRONG, "a refused call wrote to out");
    *args = (faulty_args){.written = in};
    assert_fails(trial_verify(t), TRIAL_WRONG, "around in");
    trial_free(t);
}
END_TEST

TEST_SUITE(tools, trial) {
    ADD_TEST(the_comparison_finds_each_kind_of_error, ON_HOST);
    ADD_TEST(verifying_finds_stray_writes, ON_HOST);
}
