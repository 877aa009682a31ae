/* Reverse KL, with its gradient and without. */
#include "core/element.h"
#include "workloads/workload.h"

enum {
    FORWARD = 1,
    HALF_MASKED = 2,
    BF16_TEACHER = 4
};

typedef struct kl_case {
    const char *name;
    int64_t rows, width;
    int32_t dtype;
    unsigned traits;
} kl_case;

static const kl_case cases[] = {
    {"bf16 8192x32000", 8192, 32000, GEOK_BF16, 0},
    {"bf16 4096x151936", 4096, 151936, GEOK_BF16, 0},
    {"bf16 8192x248320", 8192, 248320, GEOK_BF16, 0},
    {"bf16 8192x32000 forward", 8192, 32000, GEOK_BF16, FORWARD},
    {"bf16 4096x151936 forward", 4096, 151936, GEOK_BF16, FORWARD},
    {"bf16 8192x248320 forward", 8192, 248320, GEOK_BF16, FORWARD},
    {"fp32 4096x151936", 4096, 151936, GEOK_F32, 0},
    {"bf16 8192x50257", 8192, 50257, GEOK_BF16, 0},
    {"bf16 4096x151936 half masked", 4096, 151936, GEOK_BF16, HALF_MASKED},
    {"bf16 64x248320", 64, 248320, GEOK_BF16, 0},
    {"bf16 131072x1000", 131072, 1000, GEOK_BF16, 0},
    {"fp32 1024x151936 bf16 teacher", 1024, 151936, GEOK_F32, BF16_TEACHER},
};

static geok_reverse_kl_args *build(trial *t, const kl_case *c) {
    geok_reverse_kl_args *args =
        TRIAL_BIND(t, geok_reverse_kl, geok_reverse_kl_args, GEOK_REVERSE_KL_ARGS_INIT);
    const trial_layout layout = LAYOUT(c->dtype, c->rows, c->width);
    args->student = trial_tensor(t, "student", TRIAL_IN, layout);
    args->teacher =
        trial_tensor(t, "teacher", TRIAL_IN,
                     LAYOUT(c->traits & BF16_TEACHER ? GEOK_BF16 : c->dtype, c->rows, c->width));
    args->loss = trial_tensor(t, "loss", TRIAL_OUT | TRIAL_WHOLE, LAYOUT(GEOK_F32, 1));
    args->token_kl = trial_tensor(t, "token_kl", TRIAL_OUT, LAYOUT(GEOK_F32, c->rows));
    trial_fill_normal(t, args->student, 0, 2);
    trial_fill_normal(t, args->teacher, 0, 2);
    if (c->traits & FORWARD)
        TRIAL_SWITCH(t, geok_reverse_kl_fwd);
    else
        args->grad = trial_tensor(t, "grad", TRIAL_OUT, layout);
    if (c->traits & HALF_MASKED) {
        /* As padding does it: the second half of each sequence. */
        double sequence[512] = {0};
        for (size_t i = 0; i < GEOK_COUNT(sequence) / 2; i++)
            sequence[i] = 1;
        args->mask = trial_tensor(t, "mask", TRIAL_IN, LAYOUT(GEOK_BOOL, c->rows));
        trial_fill_cycle(t, args->mask, sequence, GEOK_COUNT(sequence));
    }
    return args;
}

static void build_self_test(trial *t) {
    build(t, &(kl_case){.rows = 3, .width = 50257, .dtype = GEOK_BF16, .traits = HALF_MASKED});
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

/* The first and last rows against the host path, and the loss against the rows' own KL. */
static geok_status check(trial *t, const geok_reverse_kl_args *args, int64_t rows, double counted) {
    geok_reverse_kl_args sample = *args;
    sample.denominator = geok_scalar_value(counted);
    GEOK_TRY(trial_verify_rows(t, 0, 2, &sample));
    GEOK_TRY(trial_verify_rows(t, rows - 2, 2, &sample));
    const geok_tensor kl = trial_fetch(t, args->token_kl);
    double sum = 0;
    for (int64_t row = 0; row < geok_tensor_numel(&kl); row++)
        sum += geok_get(&kl, row);
    return trial_expect(t, args->loss, 1e-6, TRIAL_VALUES(sum / counted));
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const kl_case *c = &cases[index];
    const double counted = (double)c->rows / (c->traits & HALF_MASKED ? 2 : 1);
    const double size = (double)geok_dtype_size(c->dtype);
    cost->bytes_read = counted * (double)c->width * (size + (c->traits & BF16_TEACHER ? 2 : size));
    cost->bytes_written = c->traits & FORWARD ? 0 : (double)(c->rows * c->width) * size;
    const geok_reverse_kl_args *args = build(t, c);
    GEOK_TRY(trial_run(t));
    return check(t, args, c->rows, counted);
}

const workload workload_reverse_kl = {"reverse_kl", build_self_test, case_name, prepare_case};
