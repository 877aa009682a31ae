/* For a test with a trial `t`, its bound `args`, and a copy of those that are `good`. */
#ifndef GEOK_TESTS_OPS_REFUSALS_H
#define GEOK_TESTS_OPS_REFUSALS_H

#include "support/suite.h"
#include "trial/trial.h"

/* With one field changed, the op fails and leaves its outputs alone. */
#define REFUSES(field, value, status, message)   \
    args->field = (value);                       \
    assert_fails(trial_run(t), status, message); \
    *args = good

/* A tensor of this dtype and shape, to stand in for a good one. */
#define SPARE(...) trial_tensor(t, "spare", TRIAL_OUT, LAYOUT(__VA_ARGS__))

#endif
