/* Smooth L1. */
#include <geok/smooth_l1_loss.h>

#include "workloads/workload.h"

#define SAMPLE_ROWS 64

typedef struct smooth_l1_case {
    const char *name;
    int64_t rows, width;
    int32_t dtype;
    geok_reduction reduction;
    bool gradient;
    bool broadcast; /* the target is one row */
} smooth_l1_case;

static const smooth_l1_case cases[] = {
    {"fp32 2^27 none", 32768, 4096, GEOK_F32, GEOK_REDUCTION_NONE, false, false},
    {"fp32 2^27 mean", 32768, 4096, GEOK_F32, GEOK_REDUCTION_MEAN, false, false},
    {"fp32 2^27 mean with gradient", 32768, 4096, GEOK_F32, GEOK_REDUCTION_MEAN, true, false},
    {"bf16 2^27 none", 32768, 4096, GEOK_BF16, GEOK_REDUCTION_NONE, false, false},
    {"bf16 2^27 mean", 32768, 4096, GEOK_BF16, GEOK_REDUCTION_MEAN, false, false},
    {"bf16 2^27 mean with gradient", 32768, 4096, GEOK_BF16, GEOK_REDUCTION_MEAN, true, false},
    {"fp32 2^20 mean with gradient", 256, 4096, GEOK_F32, GEOK_REDUCTION_MEAN, true, false},
    {"fp32 2^27 none, broadcast", 32768, 4096, GEOK_F32, GEOK_REDUCTION_NONE, false, true},
};

static geok_smooth_l1_loss_args *build(trial *t, const smooth_l1_case *c) {
    geok_smooth_l1_loss_args *args =
        TRIAL_BIND(t, c->gradient ? geok_smooth_l1_loss : geok_smooth_l1_loss_fwd,
                   geok_smooth_l1_loss_args, GEOK_SMOOTH_L1_LOSS_ARGS_INIT);
    const trial_layout layout = LAYOUT(c->dtype, c->rows, c->width);
    args->reduction = c->reduction;
    args->input = trial_tensor(t, "input", TRIAL_IN, layout);
    args->target =
        c->broadcast ? trial_tensor(t, "target", TRIAL_IN | TRIAL_WHOLE, LAYOUT(c->dtype, c->width))
                     : trial_tensor(t, "target", TRIAL_IN, layout);
    args->loss = c->reduction == GEOK_REDUCTION_NONE
                     ? trial_tensor(t, "loss", TRIAL_OUT, layout)
                     : trial_tensor(t, "loss", TRIAL_OUT | TRIAL_WHOLE, LAYOUT(GEOK_F32, 1));
    if (c->gradient)
        args->grad = trial_tensor(t, "grad", TRIAL_OUT, layout);
    trial_fill_normal(t, args->input, 0, 1);
    trial_fill_normal(t, args->target, 0, 1);
    return args;
}

static void build_self_test(trial *t) {
    build(t, &(smooth_l1_case){"", 37, 1001, GEOK_BF16, GEOK_REDUCTION_MEAN, true, false});
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const smooth_l1_case *c = &cases[index];
    const bool reduced = c->reduction != GEOK_REDUCTION_NONE;
    const double bytes = (double)(c->rows * c->width) * (double)geok_dtype_size(c->dtype);
    cost->bytes_read = bytes + (c->broadcast ? bytes / (double)c->rows : bytes);
    cost->bytes_written = bytes * (!reduced + c->gradient);
    geok_smooth_l1_loss_args part = *build(t, c);
    part.grad_scale = geok_scalar_value(reduced ? SAMPLE_ROWS / (double)c->rows : 1);
    GEOK_TRY(trial_run(t));
    GEOK_TRY(trial_verify_rows(t, 0, SAMPLE_ROWS, &part));
    GEOK_TRY(trial_verify_rows(t, c->rows - SAMPLE_ROWS, SAMPLE_ROWS, &part));
    /* The expected loss of the difference of two standard normal numbers. */
    return reduced ? trial_expect(t, part.loss, 0.005, TRIAL_VALUES(0.7201)) : GEOK_OK;
}

const workload workload_smooth_l1_loss = {"smooth_l1_loss", build_self_test, case_name,
                                          prepare_case};
