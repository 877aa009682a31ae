#include <geok/kv_append.h>

#include "core/element.h"
#include "support/suite.h"
#include "trial/trial.h"

typedef struct sizes {
    int32_t dtype, slots_dtype;
    int64_t tokens, heads, dim, pages, page_size;
    int64_t multiple; /* of the random strides; 0: contiguous */
} sizes;

static const sizes small = {GEOK_BF16, GEOK_I64, 3, 2, 8, 4, 2, 0};

static geok_tensor *add(trial *t, const char *name, unsigned role, trial_layout layout,
                        int64_t multiple) {
    return trial_tensor(t, name, role, multiple ? trial_scatter(t, layout, 1, multiple) : layout);
}

/* The caches hold 9, and the slots are still to be filled. */
static geok_kv_append_args *build(trial *t, sizes n) {
    geok_kv_append_args *args =
        TRIAL_BIND(t, geok_kv_append, geok_kv_append_args, GEOK_KV_APPEND_ARGS_INIT);
    const trial_layout rows = LAYOUT(n.dtype, n.tokens, n.heads, n.dim);
    const trial_layout cache = LAYOUT(n.dtype, n.pages, n.page_size, n.heads, n.dim);
    const trial_layout slots = LAYOUT(n.slots_dtype, n.tokens);
    args->k = add(t, "k", TRIAL_IN, rows, n.multiple);
    args->v = add(t, "v", TRIAL_IN, rows, n.multiple);
    args->slots =
        trial_tensor(t, "slots", TRIAL_IN, n.multiple ? trial_scatter(t, slots, 0, 1) : slots);
    args->k_cache = add(t, "k_cache", TRIAL_IN_OUT, cache, n.multiple);
    args->v_cache = add(t, "v_cache", TRIAL_IN_OUT, cache, n.multiple);
    trial_fill_normal(t, args->k, 0, 1);
    trial_fill_normal(t, args->v, 0, 1);
    trial_fill(t, args->k_cache, 9);
    trial_fill(t, args->v_cache, 9);
    return args;
}

/* Each slot holds exactly the rows of the token that names it, or still 9. */
static void check_cache(trial *t, const geok_tensor *cache, const geok_tensor *rows,
                        const geok_tensor *slots) {
    const geok_tensor got = trial_fetch(t, cache);
    const geok_tensor from = trial_fetch(t, rows);
    const geok_tensor names = trial_fetch(t, slots);
    const int64_t width = rows->shape[1] * rows->shape[2];
    for (int64_t slot = 0; slot < geok_tensor_count(cache, 2); slot++) {
        int64_t token = names.shape[0] - 1;
        while (token >= 0 && geok_get(&names, token * names.strides[0]) != (double)slot)
            token--;
        int64_t wrong = 0;
        for (int64_t i = 0; i < width; i++)
            wrong +=
                geok_get(&got, geok_element_offset(&got, slot * width + i)) !=
                (token < 0 ? 9 : geok_get(&from, geok_element_offset(&from, token * width + i)));
        ck_assert_msg(wrong == 0, "slot %d is wrong", (int)slot);
    }
}

static void check_caches(trial *t, const geok_kv_append_args *args) {
    check_cache(t, args->k_cache, args->k, args->slots);
    check_cache(t, args->v_cache, args->v, args->slots);
}

START_TEST(scatters_rows_and_skips_minus_one) {
    static const int32_t floats[] = {GEOK_BF16, GEOK_F16, GEOK_F32};
    static const int64_t dims[] = {128, 1, 7, 64, 1032};
    trial *t = trial_new(test_device(), (uint64_t)_i);
    sizes n = {floats[_i % 3], _i % 2 ? GEOK_I32 : GEOK_I64, 11, .dim = dims[_i % 5], .pages = 13};
    n.heads = trial_pick(t, 1, 4);
    n.page_size = trial_pick(t, 1, 4);
    n.multiple = (int64_t[]){0, 8, 8, 1}[_i % 4];
    const geok_kv_append_args *args = build(t, n);
    const int64_t count = n.pages * n.page_size;
    for (int64_t token = 0; token < n.tokens; token++)
        trial_put(t, args->slots, token,
                  token % 4 == 3 ? -1 : (double)(count - 1 - token * 5 % count));
    assert_ok(trial_verify(t));
    check_caches(t, args);
    trial_free(t);
}
END_TEST

START_TEST(fills_a_single_cache) {
    trial *t = trial_new(test_device(), 1);
    geok_kv_append_args *args = build(t, small);
    const geok_tensor *left_out = args->v_cache;
    trial_fill_cycle(t, args->slots, TRIAL_VALUES(7, -1, 2));
    args->v = NULL;
    assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "v is NULL, but v and v_cache must be given");
    args->v_cache = NULL;
    assert_ok(trial_verify(t));
    check_cache(t, args->k_cache, args->k, args->slots);
    assert_ok(trial_expect(t, left_out, 0, TRIAL_VALUES(9)));
    trial_free(t);
}
END_TEST

static const double wild_slots[] = {8, -2, 0x1p32, -0x1p63};

START_TEST(skips_or_refuses_a_slot_out_of_range) {
    trial *t = trial_new(test_device(), 1);
    const geok_kv_append_args *args = build(t, small);
    trial_fill_cycle(t, args->slots, TRIAL_VALUES(7, wild_slots[_i], 1));
    assert_ok(geok_configure("GEOK_CHECK", "1"));
    const geok_status checked = trial_run(t);
    const bool named = strstr(geok_last_error(), "geok_kv_append: slots[1] is") != NULL;
    assert_ok(geok_configure("GEOK_CHECK", NULL));
    ck_assert(checked == GEOK_ERR_INDEX && named);
    assert_ok(trial_expect(t, args->k_cache, 0, TRIAL_VALUES(9)));
    if (test_device() != GEOK_HOST) {
        assert_ok(trial_run(t));
        check_caches(t, args);
    }
    trial_free(t);
}
END_TEST

START_TEST(takes_empty_input) {
    trial *t = trial_new(test_device(), 1);
    sizes n = small;
    *(int64_t *[]){&n.tokens, &n.dim, &n.pages}[_i] = 0;
    const geok_kv_append_args *args = build(t, n);
    trial_fill(t, args->slots, n.pages > 0 ? 0 : -1);
    assert_ok(trial_verify(t));
    check_caches(t, args);
    trial_free(t);
}
END_TEST

START_TEST(reaches_a_slot_past_2_to_the_31_elements) {
    trial *t = trial_new(test_device(), 1);
    const geok_kv_append_args *args =
        build(t, (sizes){GEOK_BF16, GEOK_I32, 1, 4, 128, 4194305, 1, 0});
    trial_fill(t, args->v, 7);
    trial_fill(t, args->slots, 4194304);
    assert_ok(trial_run(t));
    const geok_tensor last = trial_narrow(args->v_cache, 0, 4194304, 1);
    assert_ok(trial_expect(t, &last, 0, TRIAL_VALUES(7)));
    trial_free(t);
}
END_TEST

START_TEST(refuses_tensors_that_do_not_match) {
    trial *t = trial_new(test_device(), 1);
    geok_kv_append_args *args = build(t, small);
    args->slots = trial_tensor(t, "slots", TRIAL_IN, LAYOUT(GEOK_I32, 2));
    assert_fails(trial_run(t), GEOK_ERR_SHAPE, "one slot for each token of k");
    args->k = args->v = trial_tensor(t, "k", TRIAL_IN, LAYOUT(GEOK_BF16, 2, 3, 8));
    assert_fails(trial_run(t), GEOK_ERR_SHAPE,
                 "must have shape (2, 2, 8), with the caches' kv_heads");
    args->k = args->v = trial_tensor(t, "k", TRIAL_IN, LAYOUT(GEOK_F16, 2, 2, 8));
    assert_fails(trial_run(t), GEOK_ERR_DTYPE, "k_cache is bf16, but must be fp16 like k");
    args->v_cache = args->k_cache;
    assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "k_cache overlaps v_cache");
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, kv_append) {
    ADD_LOOP(scatters_rows_and_skips_minus_one, ON_BOTH, 30);
    ADD_TEST(fills_a_single_cache, ON_BOTH);
    ADD_LOOP(skips_or_refuses_a_slot_out_of_range, ON_BOTH, GEOK_COUNT(wild_slots));
    ADD_LOOP(takes_empty_input, ON_BOTH, 3);
    ADD_TEST(reaches_a_slot_past_2_to_the_31_elements, ON_GPU | SLOW);
    ADD_TEST(refuses_tensors_that_do_not_match, ON_HOST);
}
