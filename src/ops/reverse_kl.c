/* Reverse KL: validation, and its kernels. One counts the rows if a mask decides the divisor, one
 * does the rows, and one takes their mean. Each starts before the one ahead of it ends. */
#include <geok/reverse_kl.h>

#include <inttypes.h>

#include "host/reverse_kl.h"
#include "ops/common/catalogue.h"
#include "ops/common/params.h"
#include "ops/rows/count.h"
#include "ops/rows/logits.h"
#include "ops/rows/plan.h"
#include "params/reverse_kl.h"
#include "programs.h"

#define VARIANT(type, kind, defines, is_hopper)                                          \
    {                                                                                    \
        .name = "reverse_kl." type "." kind, .program = &geok_program_reverse_kl,        \
        .entry = "reverse_kl", .options = "-DT=" type " " defines, .hopper = (is_hopper) \
    }
#define ALIKE(type) VARIANT(type, "streamed", "-DSOURCE=streamed", false)
#define MIXED(type, other) VARIANT(type, "teacher_" other, "-DOTHER=" other, false)
#define ON_CHIP(type) VARIANT(type, "on_chip", "-DSOURCE=on_chip", true)

/* By the student's dtype, then the teacher's. */
static geok_variant streamed[] = {
    ALIKE("f32"),         MIXED("f32", "f16"),  MIXED("f32", "bf16"),
    MIXED("f16", "f32"),  ALIKE("f16"),         MIXED("f16", "bf16"),
    MIXED("bf16", "f32"), MIXED("bf16", "f16"), ALIKE("bf16"),
};
static geok_variant on_chip[] = {ON_CHIP("f32"), ON_CHIP("f16"), ON_CHIP("bf16")};
static geok_variant mean[] = {
    {.name = "mean_rows", .program = &geok_program_rows_mean, .entry = "mean_rows", .options = ""}};

const geok_op geok_op_reverse_kl = {"reverse_kl",
                                    {GEOK_VARIANT_TABLE(streamed), GEOK_VARIANT_TABLE(on_chip),
                                     GEOK_VARIANT_TABLE(mean),
                                     GEOK_VARIANT_TABLE(geok_count_rows_variants)}};

static geok_status check_teacher(const geok_tensor *student, const geok_tensor *teacher) {
    if (geok_tensor_width(student) != geok_tensor_width(teacher))
        return GEOK_FAIL(
            GEOK_ERR_SHAPE,
            "student has a vocabulary of %" PRId64 " and teacher one of %" PRId64
            ", but they must be equal; if the larger is only padded, pass a slice of it",
            geok_tensor_width(student), geok_tensor_width(teacher));
    return geok_check_shape("teacher", teacher, student->rank, student->shape, "like student");
}

static geok_status check(geok_call *call, const geok_reverse_kl_args *args, unsigned grad_role) {
    const unsigned per_row = GEOK_PER_ROW | GEOK_OPTIONAL;
    const geok_operand operands[] = {
        {"student", args->student, GEOK_FLOATS, GEOK_ROWS, NULL},
        {"teacher", args->teacher, GEOK_FLOATS, GEOK_ROWS, NULL},
        {"mask", args->mask, GEOK_ANY_DTYPE, per_row, NULL},
        {"loss", args->loss, GEOK_ONLY(GEOK_F32), GEOK_WRITTEN, NULL},
        {"token_kl", args->token_kl, GEOK_ONLY(GEOK_F32), per_row | GEOK_WRITTEN, NULL},
        {"grad", args->grad, GEOK_FLOATS, GEOK_ROWS | GEOK_LIKE_FIRST | GEOK_WRITTEN | grad_role,
         args->student},
    };
    GEOK_TRY(geok_check_operands(call, operands, GEOK_COUNT(operands)));
    GEOK_TRY(geok_check_logits("student", args->student, args->temperature));
    GEOK_TRY(check_teacher(args->student, args->teacher));
    GEOK_TRY(geok_check_single("loss", args->loss));
    GEOK_TRY(geok_check_scalar(call, "denominator", &args->denominator, GEOK_NOT_NEGATIVE, true));
    return geok_check_scalar(call, "grad_scale", &args->grad_scale, GEOK_FINITE, true);
}

static geok_status validate(geok_call *call, void *args) {
    return check(call, args, 0);
}

static geok_status validate_forward(geok_call *call, void *raw) {
    geok_reverse_kl_args *args = raw;
    args->grad = NULL;
    args->grad_scale = (geok_scalar)GEOK_SCALAR_NONE;
    return check(call, args, GEOK_OPTIONAL);
}

static geok_status run_on_host(const void *args) {
    geok_host_reverse_kl(args);
    return GEOK_OK;
}

static geok_status plan_rows(geok_call *call, const geok_reverse_kl_args *args,
                             geok_row_plan *plan) {
    const size_t student = geok_float_index(args->student->dtype);
    const size_t teacher = geok_float_index(args->teacher->dtype);
    const geok_row_work work = {
        .logits = args->student,
        .beside = args->teacher,
        .output = args->grad,
        .temperature = args->temperature,
        .reduces = true,
        .streamed = &streamed[student * GEOK_COUNT(on_chip) + teacher],
        .on_chip = student == teacher ? &on_chip[student] : NULL,
    };
    return geok_plan_rows(call, &work, plan);
}

static geok_status take_mean(geok_call *call, const reverse_kl_params *rows, float *loss) {
    const mean_rows_params params = {rows->row_kl, rows->grid.rows, rows->divisor, loss};
    const geok_launch launch = {
        .grid = {1}, .block = {params.rows > 2048 ? 1024 : 256}, .early = params.rows > 0};
    return geok_call_launch(call, mean, &launch, &params, sizeof params);
}

static geok_status run_on_gpu(geok_call *call, const void *raw) {
    const geok_reverse_kl_args *args = raw;
    geok_row_plan plan;
    GEOK_TRY(plan_rows(call, args, &plan));
    GEOK_TRY(geok_jit_load(&call->scope, mean));

    const int64_t rows = plan.grid.rows;
    const row_choice choice = {.mask = geok_element_view(args->mask)};
    count_rows_params count = geok_row_count(&choice, 1, rows);
    const size_t kl_bytes = (size_t)rows * sizeof(float);
    void *workspace = NULL;
    GEOK_TRY(geok_call_workspace(call, kl_bytes + geok_row_count_bytes(&count), &workspace));

    reverse_kl_params params = {
        .grid = plan.grid,
        .divisor = {geok_scalar_param(&args->denominator, (float)geok_max(rows, 1))},
        .grad_scale = geok_scalar_param(&args->grad_scale, 1),
        .row_kl = workspace,
        .student = geok_row_view(args->student),
        .teacher = geok_row_view(args->teacher),
        .mask = choice.mask,
        .token_kl = geok_element_view(args->token_kl),
        .grad = geok_row_view(args->grad),
    };
    if (args->mask && args->denominator.kind == GEOK_SCALAR_ABSENT) {
        count.counts = workspace ? (unsigned *)((char *)workspace + kl_bytes) : NULL;
        params.divisor = (row_divisor){{.value = 1}, count.counts, count.parts};
        GEOK_TRY(geok_count_rows(call, &count));
        plan.launch.early = true;
    }
    GEOK_TRY(geok_call_launch(call, plan.variant, &plan.launch, &params, sizeof params));
    return take_mean(call, &params, args->loss->data);
}

#define ENTRY(name, validation)                                                                  \
    {                                                                                            \
        name, sizeof(geok_reverse_kl_args), GEOK_SIZE_THROUGH(geok_reverse_kl_args, grad_scale), \
            validation, run_on_host, run_on_gpu                                                  \
    }

geok_status geok_reverse_kl(const geok_reverse_kl_args *args, const geok_exec *exec) {
    static const geok_op_entry entry = ENTRY("geok_reverse_kl", validate);
    geok_reverse_kl_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}

geok_status geok_reverse_kl_fwd(const geok_reverse_kl_args *args, const geok_exec *exec) {
    static const geok_op_entry entry = ENTRY("geok_reverse_kl_fwd", validate_forward);
    geok_reverse_kl_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}
