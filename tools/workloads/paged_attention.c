/* Paged attention: the batches of attention.jsonl, in the headline shape. */
#include "attention/batch.h"
#include "workloads/workload.h"

#define LEAST_PAGES 262144

static const batch cases[] = {
#include "attention_cases.h"
};

/* A prefill beside a decode whose keys are split, so that the planner and the merge run too. */
static void build_self_test(trial *t) {
    batch_build(t, (batch){.q_lens = LENGTHS(40, 1, 0, 3),
                           .kv_lens = LENGTHS(150, 2500, 9, 70),
                           .heads = 8,
                           .kv_heads = 1,
                           .page_size = 16,
                           .spare_indices = 1000});
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    batch shape = cases[index];
    double keys = 0;
    double pairs = 0; /* of a query and a key that it sees */
    for (int b = 0; b < shape.q_lens.count; b++) {
        const double seeing = (double)geok_min(shape.q_lens.of[b], shape.kv_lens.of[b]);
        keys += shape.kv_lens.of[b];
        pairs += seeing * (shape.kv_lens.of[b] - (seeing - 1) / 2);
    }
    shape.pages = (int)geok_max(2 * (int64_t)keys, LEAST_PAGES);
    const geok_paged_attention_args *args = batch_build(t, shape);
    const double q_bytes = 2 * (double)geok_tensor_numel(args->q);
    const double row_elements = (double)args->q->shape[2];
    cost->bytes_read = q_bytes + keys * (4 * (double)args->k_cache->shape[2] * row_elements + 4);
    cost->bytes_written = q_bytes + 4 * (double)geok_tensor_numel(args->lse);
    cost->flops = 4 * pairs * (double)args->q->shape[1] * row_elements;
    GEOK_TRY(trial_run(t));
    return batch_referee(t, args);
}

const workload workload_paged_attention = {"paged_attention", build_self_test, case_name,
                                           prepare_case};
