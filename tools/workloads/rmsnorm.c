/* RMSNorm's forward. */
#include "workloads/workload.h"

typedef struct rmsnorm_case {
    const char *name;
    int64_t rows, width;
    int32_t dtype;
    bool residual;
} rmsnorm_case;

static const rmsnorm_case cases[] = {
    {"bf16 1x2048", 1, 2048, GEOK_BF16, false},
    {"bf16 34x2048", 34, 2048, GEOK_BF16, false},
    {"bf16 79x2048", 79, 2048, GEOK_BF16, false},
    {"bf16 16254x2048", 16254, 2048, GEOK_BF16, false},
    {"bf16 131072x2048", 131072, 2048, GEOK_BF16, false},
    {"bf16 32768x7168", 32768, 7168, GEOK_BF16, false},
    {"bf16 520128x128", 520128, 128, GEOK_BF16, false},
    {"bf16 14418x4096 residual", 14418, 4096, GEOK_BF16, true},
    {"bf16 16384x7168 residual", 16384, 7168, GEOK_BF16, true},
    {"bf16 65536x2047", 65536, 2047, GEOK_BF16, false},
    {"fp32 32768x4096", 32768, 4096, GEOK_F32, false},
};

static void build(trial *t, const rmsnorm_case *c) {
    geok_rmsnorm_args *args =
        TRIAL_BIND(t, geok_rmsnorm, geok_rmsnorm_args, GEOK_RMSNORM_ARGS_INIT);
    const trial_layout layout = LAYOUT(c->dtype, c->rows, c->width);
    args->x = trial_tensor(t, "x", TRIAL_IN, layout);
    args->weight = trial_tensor(t, "weight", TRIAL_IN | TRIAL_WHOLE, LAYOUT(c->dtype, c->width));
    args->out = trial_tensor(t, "out", TRIAL_OUT, layout);
    trial_fill_normal(t, args->x, 0, 1);
    trial_fill_normal(t, args->weight, 1, 0.25);
    if (c->residual) {
        args->residual = trial_tensor(t, "residual", TRIAL_IN, layout);
        args->residual_out = trial_tensor(t, "residual_out", TRIAL_OUT, layout);
        trial_fill_normal(t, args->residual, 0, 1);
    }
}

static void build_self_test(trial *t) {
    build(t, &(rmsnorm_case){.rows = 37, .width = 2048, .dtype = GEOK_BF16});
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const rmsnorm_case *c = &cases[index];
    const double row_bytes = (double)c->width * (double)geok_dtype_size(c->dtype);
    cost->bytes_written = row_bytes * (double)c->rows * (c->residual ? 2 : 1);
    cost->bytes_read = cost->bytes_written + row_bytes;
    build(t, c);
    GEOK_TRY(trial_run(t));
    const int64_t sample = geok_min(c->rows, 64);
    GEOK_TRY(trial_verify_rows(t, 0, sample, NULL));
    return trial_verify_rows(t, c->rows - sample, sample, NULL);
}

const workload workload_rmsnorm = {"rmsnorm", build_self_test, case_name, prepare_case};
