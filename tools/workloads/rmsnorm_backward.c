/* RMSNorm's backward, in bf16. */
#include "core/element.h"
#include "workloads/workload.h"

#define CHECKED_COLUMNS 8

static const struct {
    const char *name;
    int64_t rows, width;
} cases[] = {
    {"bf16 65536x2048", 65536, 2048},
    {"bf16 32768x4096", 32768, 4096},
    {"bf16 16384x7168", 16384, 7168},
    {"bf16 520128x128", 520128, 128},
};

/* The op takes rstd as it is given, so any positive values serve. */
static const geok_rmsnorm_backward_args *build(trial *t, int64_t rows, int64_t width) {
    geok_rmsnorm_backward_args *args = TRIAL_BIND(
        t, geok_rmsnorm_backward, geok_rmsnorm_backward_args, GEOK_RMSNORM_BACKWARD_ARGS_INIT);
    const trial_layout layout = LAYOUT(GEOK_BF16, rows, width);
    const trial_layout columns = LAYOUT(GEOK_BF16, width);
    args->x = trial_tensor(t, "x", TRIAL_IN, layout);
    args->weight = trial_tensor(t, "weight", TRIAL_IN | TRIAL_WHOLE, columns);
    args->rstd = trial_tensor(t, "rstd", TRIAL_IN, LAYOUT(GEOK_F32, rows));
    args->grad_out = trial_tensor(t, "grad_out", TRIAL_IN, layout);
    args->grad_x = trial_tensor(t, "grad_x", TRIAL_OUT, layout);
    args->grad_weight = trial_tensor(t, "grad_weight", TRIAL_OUT | TRIAL_WHOLE, columns);
    trial_fill_normal(t, args->x, 0, 1);
    trial_fill_normal(t, args->weight, 1, 0.25);
    trial_fill_normal(t, args->rstd, 1, 0.05);
    trial_fill_normal(t, args->grad_out, 0, 1);
    return args;
}

/* grad_weight depends on every row, so its last few columns are summed here. */
static geok_status verify_grad_weight(trial *t, const geok_rmsnorm_backward_args *args) {
    const int64_t first = geok_tensor_width(args->x) - CHECKED_COLUMNS;
    const geok_tensor x = trial_fetch(t, args->x);
    const geok_tensor grad_out = trial_fetch(t, args->grad_out);
    const geok_tensor rstd = trial_fetch(t, args->rstd);
    double sums[CHECKED_COLUMNS] = {0};
    for (int64_t row = 0; row < x.shape[0]; row++)
        for (int64_t i = 0; i < CHECKED_COLUMNS; i++)
            sums[i] +=
                geok_get(&x, row * x.strides[0] + (first + i) * x.strides[1]) *
                geok_get(&grad_out, row * grad_out.strides[0] + (first + i) * grad_out.strides[1]) *
                geok_get(&rstd, row * rstd.strides[0]);
    const geok_tensor grad_weight = trial_fetch(t, args->grad_weight);
    const geok_tensor got = trial_narrow(&grad_weight, 0, first, CHECKED_COLUMNS);
    const geok_tensor want = geok_tensor_1d(sums, GEOK_F64, GEOK_HOST, CHECKED_COLUMNS);
    return trial_compare("grad_weight", &got, &want, 0);
}

static void build_self_test(trial *t) {
    build(t, 37, 2048);
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const double rows = (double)cases[index].rows;
    const double row_bytes = 2.0 * (double)cases[index].width;
    cost->bytes_read = rows * (2 * row_bytes + sizeof(float)) + row_bytes;
    cost->bytes_written = rows * row_bytes + row_bytes;
    const geok_rmsnorm_backward_args *args = build(t, cases[index].rows, cases[index].width);
    GEOK_TRY(trial_run(t));
    GEOK_TRY(verify_grad_weight(t, args));
    return trial_verify_rows(t, cases[index].rows - 64, 64, NULL);
}

const workload workload_rmsnorm_backward = {"rmsnorm_backward", build_self_test, case_name,
                                            prepare_case};
