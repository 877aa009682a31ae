/* The KV append, with 4 KV heads of dim 128 in bf16. */
#include <geok/kv_append.h>

#include <stdlib.h>

#include "workloads/workload.h"

#define PAGE_SIZE 16
/* Odd, so that token * SLOT_STEP visits each of a power of two of slots once. */
#define SLOT_STEP 7919

static const struct {
    const char *name;
    int64_t tokens;
} cases[] = {{"bf16 64x4x128", 64}, {"bf16 16384x4x128", 16384}};

static geok_kv_append_args *build(trial *t, int64_t tokens) {
    geok_kv_append_args *args =
        TRIAL_BIND(t, geok_kv_append, geok_kv_append_args, GEOK_KV_APPEND_ARGS_INIT);
    const trial_layout rows = LAYOUT(GEOK_BF16, tokens, 4, 128);
    const trial_layout cache = LAYOUT(GEOK_BF16, 2 * tokens / PAGE_SIZE, PAGE_SIZE, 4, 128);
    args->k = trial_tensor(t, "k", TRIAL_IN, rows);
    args->v = trial_tensor(t, "v", TRIAL_IN, rows);
    args->slots = trial_tensor(t, "slots", TRIAL_IN, LAYOUT(GEOK_I64, tokens));
    args->k_cache = trial_tensor(t, "k_cache", TRIAL_IN_OUT, cache);
    args->v_cache = trial_tensor(t, "v_cache", TRIAL_IN_OUT, cache);
    trial_fill_normal(t, args->k, 0, 1);
    trial_fill_normal(t, args->v, 0, 1);
    double *slots = malloc((size_t)tokens * sizeof *slots);
    if (!slots)
        abort();
    for (int64_t token = 0; token < tokens; token++)
        slots[token] = (double)(token * SLOT_STEP % (2 * tokens));
    trial_fill_cycle(t, args->slots, slots, tokens);
    free(slots);
    return args;
}

static void build_self_test(trial *t) {
    trial_put(t, build(t, 32)->slots, 5, -1);
}

static const char *case_name(size_t index) {
    return index < GEOK_COUNT(cases) ? cases[index].name : NULL;
}

static geok_status prepare_case(trial *t, size_t index, workload_cost *cost) {
    const geok_kv_append_args *args = build(t, cases[index].tokens);
    cost->bytes_written = 4 * (double)geok_tensor_numel(args->k);
    cost->bytes_read = cost->bytes_written + 8 * (double)cases[index].tokens;
    return trial_verify(t);
}

const workload workload_kv_append = {"kv_append", build_self_test, case_name, prepare_case};
