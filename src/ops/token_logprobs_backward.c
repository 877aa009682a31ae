/* The backward of token log-probs: validation and the launch. */
#include <inttypes.h>
#include <math.h>

#include "core/element.h"
#include "host/softmax.h"
#include "host/token_logprobs.h"
#include "ops/common/catalogue.h"
#include "ops/common/params.h"
#include "ops/rows/logits.h"
#include "ops/rows/plan.h"
#include "programs.h"

#define VARIANT(type)                                                                              \
    {                                                                                              \
        .name = "token_logprobs_backward." type, .program = &geok_program_token_logprobs_backward, \
        .entry = "token_logprobs_backward", .options = "-DT=" type                                 \
    }

static geok_variant variants[] = {VARIANT("f32"), VARIANT("f16"), VARIANT("bf16")};

const geok_op geok_op_token_logprobs_backward = {"token_logprobs_backward",
                                                 {GEOK_VARIANT_TABLE(variants)}};

static bool is_windowed(const geok_token_logprobs_backward_args *args) {
    return args->first_column.kind != GEOK_SCALAR_ABSENT;
}

/* A window does not tell how wide the whole rows are. */
static int64_t vocabulary_of(const geok_token_logprobs_backward_args *args) {
    return is_windowed(args) ? GEOK_MOST_WIDTH : geok_tensor_width(args->logits);
}

static geok_status check_first_column(const geok_call *call, const geok_scalar *first_column) {
    GEOK_TRY(geok_check_scalar(call, "first_column", first_column, GEOK_NOT_NEGATIVE, false));
    const double column = geok_scalar_get(first_column, 0);
    if (column != floor(column) || column > (double)GEOK_MOST_WIDTH)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "first_column is %.17g, but must be a whole number from 0 to %" PRId64,
                         column, GEOK_MOST_WIDTH);
    return GEOK_OK;
}

static geok_status validate(geok_call *call, void *raw) {
    const geok_token_logprobs_backward_args *args = raw;
    const unsigned per_row = GEOK_PER_ROW | GEOK_OPTIONAL;
    const geok_operand operands[] = {
        {"logits", args->logits, GEOK_FLOATS, GEOK_ROWS, NULL},
        {"token_ids", args->token_ids, GEOK_INDICES, GEOK_PER_ROW, NULL},
        {"mask", args->mask, GEOK_ANY_DTYPE, per_row, NULL},
        {"stats", args->stats, GEOK_ONLY(GEOK_F32), GEOK_ROWS, NULL},
        {"grad_logprobs", args->grad_logprobs, GEOK_FLOATS, per_row, NULL},
        {"grad_entropy", args->grad_entropy, GEOK_FLOATS, per_row, NULL},
        {"grad_logits", args->grad_logits, GEOK_FLOATS, GEOK_ROWS | GEOK_LIKE_FIRST | GEOK_WRITTEN,
         args->logits},
    };
    GEOK_TRY(geok_check_operands(call, operands, GEOK_COUNT(operands)));
    GEOK_TRY(geok_check_logits("logits", args->logits, args->temperature));
    GEOK_TRY(geok_check_stats(args->stats, args->logits));
    return check_first_column(call, &args->first_column);
}

static geok_status run_on_host(const void *raw) {
    const geok_token_logprobs_backward_args *args = raw;
    GEOK_TRY(geok_check_token_ids(args->token_ids, args->mask, vocabulary_of(args)));
    geok_host_token_logprobs_backward(args);
    return GEOK_OK;
}

static geok_status run_on_gpu(geok_call *call, const void *raw) {
    const geok_token_logprobs_backward_args *args = raw;
    GEOK_TRY(geok_check_device_ids(call, args->token_ids, args->mask, vocabulary_of(args)));
    const geok_row_work work = {
        .logits = args->logits,
        .output = args->grad_logits,
        .temperature = args->temperature,
        .streamed = &variants[geok_float_index(args->logits->dtype)],
    };
    geok_row_plan plan;
    GEOK_TRY(geok_plan_rows(call, &work, &plan));
    const token_logprobs_backward_params params = {
        .in = geok_scored_rows(&plan.grid, args->logits, args->token_ids, args->mask),
        .first_column = (long long)geok_scalar_get(&args->first_column, 0),
        .windowed = is_windowed(args),
        .stats = geok_row_view(args->stats),
        .grad_logits = geok_row_view(args->grad_logits),
        .grad_logprobs = geok_element_view(args->grad_logprobs),
        .grad_entropy = geok_element_view(args->grad_entropy),
    };
    return geok_call_launch(call, plan.variant, &plan.launch, &params, sizeof params);
}

geok_status geok_token_logprobs_backward(const geok_token_logprobs_backward_args *args,
                                         const geok_exec *exec) {
    static const geok_op_entry entry = {
        "geok_token_logprobs_backward",
        sizeof *args,
        GEOK_SIZE_THROUGH(geok_token_logprobs_backward_args, first_column),
        validate,
        run_on_host,
        run_on_gpu};
    geok_token_logprobs_backward_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}
