/* Token log-probs: validation and the launch. */
#include "host/token_logprobs.h"
#include "host/softmax.h"
#include "ops/common/catalogue.h"
#include "ops/common/params.h"
#include "ops/rows/logits.h"
#include "ops/rows/plan.h"
#include "programs.h"

#define VARIANT(type)                                                            \
    {                                                                            \
        .name = "token_logprobs." type, .program = &geok_program_token_logprobs, \
        .entry = "token_logprobs", .options = "-DT=" type                        \
    }

static geok_variant variants[] = {VARIANT("f32"), VARIANT("f16"), VARIANT("bf16")};

const geok_op geok_op_token_logprobs = {"token_logprobs", {GEOK_VARIANT_TABLE(variants)}};

static geok_status validate(geok_call *call, void *raw) {
    const geok_token_logprobs_args *args = raw;
    const unsigned fp32 = GEOK_ONLY(GEOK_F32);
    const unsigned result = GEOK_PER_ROW | GEOK_WRITTEN;
    const geok_operand operands[] = {
        {"logits", args->logits, GEOK_FLOATS, GEOK_ROWS, NULL},
        {"token_ids", args->token_ids, GEOK_INDICES, GEOK_PER_ROW, NULL},
        {"mask", args->mask, GEOK_ANY_DTYPE, GEOK_PER_ROW | GEOK_OPTIONAL, NULL},
        {"logprobs", args->logprobs, fp32, result, NULL},
        {"entropy", args->entropy, fp32, result | GEOK_OPTIONAL, NULL},
        {"lse", args->lse, fp32, result | GEOK_OPTIONAL, NULL},
        {"stats", args->stats, fp32, GEOK_ROWS | GEOK_WRITTEN | GEOK_OPTIONAL, NULL},
    };
    GEOK_TRY(geok_check_operands(call, operands, GEOK_COUNT(operands)));
    GEOK_TRY(geok_check_logits("logits", args->logits, args->temperature));
    return geok_check_stats(args->stats, args->logits);
}

static geok_status run_on_host(const void *raw) {
    const geok_token_logprobs_args *args = raw;
    GEOK_TRY(geok_check_token_ids(args->token_ids, args->mask, geok_tensor_width(args->logits)));
    geok_host_token_logprobs(args);
    return GEOK_OK;
}

static geok_status run_on_gpu(geok_call *call, const void *raw) {
    const geok_token_logprobs_args *args = raw;
    GEOK_TRY(
        geok_check_device_ids(call, args->token_ids, args->mask, geok_tensor_width(args->logits)));
    const geok_row_work work = {
        .logits = args->logits,
        .temperature = args->temperature,
        .reduces = true,
        .streamed = &variants[geok_float_index(args->logits->dtype)],
    };
    geok_row_plan plan;
    GEOK_TRY(geok_plan_rows(call, &work, &plan));
    const token_logprobs_params params = {
        .in = geok_scored_rows(&plan.grid, args->logits, args->token_ids, args->mask),
        .logprobs = geok_element_view(args->logprobs),
        .entropy = geok_element_view(args->entropy),
        .lse = geok_element_view(args->lse),
        .stats = geok_row_view(args->stats),
    };
    return geok_call_launch(call, plan.variant, &plan.launch, &params, sizeof params);
}

geok_status geok_token_logprobs(const geok_token_logprobs_args *args, const geok_exec *exec) {
    static const geok_op_entry entry = {"geok_token_logprobs",
                                        sizeof *args,
                                        GEOK_SIZE_THROUGH(geok_token_logprobs_args, temperature),
                                        validate,
                                        run_on_host,
                                        run_on_gpu};
    geok_token_logprobs_args copy;
    return geok_call_op(&entry, &copy, args, exec);
}
