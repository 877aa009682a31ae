/* Attention on small cases whose results are known. */
#include <math.h>

#include "attention/batch.h"
#include "support/suite.h"

/* Fills position `index` of the first dimension: a page, or a token. */
static void fill_at(trial *t, const geok_tensor *tensor, int64_t index, double value) {
    const geok_tensor part = trial_narrow(tensor, 0, index, 1);
    trial_fill(t, &part, value);
}

static void expect_token(trial *t, const geok_paged_attention_args *args, int64_t token, double out,
                         double lse) {
    const geok_tensor out_rows = trial_narrow(args->out, 0, token, 1);
    const geok_tensor lse_rows = trial_narrow(args->lse, 0, token, 1);
    assert_ok(trial_expect(t, &out_rows, 0, &out, 1));
    assert_ok(trial_expect(t, &lse_rows, 1e-6, &lse, 1));
}

/* q = 0, and key j on page j with K = 0 and V = values[j]: a row is the mean of the V it sees. */
static geok_paged_attention_args *build_means(trial *t, batch shape, const double *values,
                                              int64_t count) {
    geok_paged_attention_args *args = batch_build(t, shape);
    trial_fill(t, args->q, 0);
    trial_fill(t, args->k_cache, 0);
    for (int64_t j = 0; j < count; j++) {
        trial_put(t, args->kv_indices, j, (double)j);
        fill_at(t, args->v_cache, j, values[j]);
    }
    return args;
}

/* The only key is on the cache's last page but `after`, and every other page is NaN. */
static void check_lone_page(int page, int after, double value) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args = batch_build(
        t, (batch){.q_lens = LENGTHS(1), .kv_lens = LENGTHS(1), .pages = page + 1 + after});
    trial_fill(t, args->q, 0);
    trial_fill(t, args->k_cache, NAN);
    trial_fill(t, args->v_cache, NAN);
    fill_at(t, args->k_cache, page, 0);
    fill_at(t, args->v_cache, page, value);
    trial_fill(t, args->kv_indices, page);
    assert_ok(trial_run(t));
    expect_token(t, args, 0, value, 0);
    trial_free(t);
}

START_TEST(ignores_unlisted_pages) {
    check_lone_page(5, 3, 2);
}
END_TEST

START_TEST(reaches_a_page_past_2_to_the_31_elements) {
    check_lone_page(4194304, 0, 7);
}
END_TEST

START_TEST(aligns_the_last_query_with_the_last_key) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args =
        build_means(t, (batch){.q_lens = LENGTHS(3), .kv_lens = LENGTHS(2)}, TRIAL_VALUES(2, 4));
    assert_ok(trial_verify(t));
    expect_token(t, args, 0, 0, -INFINITY);
    expect_token(t, args, 1, 2, 0);
    expect_token(t, args, 2, 3, 1);
    trial_free(t);
}
END_TEST

START_TEST(writes_empty_requests_and_padding) {
    trial *t = trial_new(test_device(), 1);
    const batch shape = {
        .q_lens = LENGTHS(1, 0, 1), .kv_lens = LENGTHS(0, 0, 1), .spare_tokens = 20 * _i};
    const geok_paged_attention_args *args = build_means(t, shape, TRIAL_VALUES(7));
    assert_ok(trial_verify(t));
    for (int token = 0; token < 2 + shape.spare_tokens; token++)
        expect_token(t, args, token, token == 1 ? 7 : 0, token == 1 ? 0 : -INFINITY);
    trial_free(t);
}
END_TEST

START_TEST(writes_the_rows_before_the_first_request) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args =
        build_means(t, (batch){.q_lens = LENGTHS(3), .kv_lens = LENGTHS(2)}, TRIAL_VALUES(2, 4));
    trial_put(t, args->qo_indptr, 0, 2);
    trial_put(t, args->kv_indptr, 0, 1);
    assert_ok(trial_verify(t));
    expect_token(t, args, 0, 0, -INFINITY);
    expect_token(t, args, 1, 0, -INFINITY);
    expect_token(t, args, 2, 4, 0);
    trial_free(t);
}
END_TEST

START_TEST(gives_lse_in_base_2_or_e) {
    trial *t = trial_new(test_device(), 1);
    geok_paged_attention_args *args =
        build_means(t, (batch){.q_lens = LENGTHS(1), .kv_lens = LENGTHS(3)}, TRIAL_VALUES(0, 3, 6));
    assert_ok(trial_verify(t));
    expect_token(t, args, 0, 3, log2(3));
    args->flags = GEOK_ATTENTION_NATURAL_LSE;
    assert_ok(trial_verify(t));
    expect_token(t, args, 0, 3, log(3));
    trial_free(t);
}
END_TEST

START_TEST(keeps_a_very_low_score) {
    trial *t = trial_new(test_device(), 1);
    const int keys = _i ? 4096 : 1; /* the longer is split */
    const geok_paged_attention_args *args =
        batch_build(t, (batch){.q_lens = LENGTHS(1), .kv_lens = LENGTHS(keys), .pages = 1});
    trial_fill(t, args->q, 1);
    trial_fill(t, args->k_cache, -512);
    trial_fill(t, args->v_cache, 3);
    assert_ok(trial_run(t));
    expect_token(t, args, 0, 3, -512 * sqrt(128) * M_LOG2E + log2(keys));
    trial_free(t);
}
END_TEST

static const struct {
    uint64_t flags;
    double window;
    double out[3], keys_seen[3];
} masks[] = {
    {0, -1, {3, 4, 5}, {2, 3, 4}},
    {0, 1e12, {3, 4, 5}, {2, 3, 4}},
    {0, 0, {4, 6, 8}, {1, 1, 1}},
    {0, 1, {3, 5, 7}, {2, 2, 2}},
    {GEOK_ATTENTION_NOT_CAUSAL, -1, {5, 5, 5}, {4, 4, 4}},
    {GEOK_ATTENTION_NOT_CAUSAL, 1, {5, 6, 7}, {4, 3, 2}},
};

START_TEST(applies_the_mask_and_the_window) {
    trial *t = trial_new(test_device(), 1);
    geok_paged_attention_args *args = build_means(
        t, (batch){.q_lens = LENGTHS(3), .kv_lens = LENGTHS(4)}, TRIAL_VALUES(2, 4, 6, 8));
    args->flags = masks[_i].flags;
    args->window_left = geok_scalar_value(masks[_i].window);
    assert_ok(trial_verify(t));
    for (int token = 0; token < 3; token++)
        expect_token(t, args, token, masks[_i].out[token], log2(masks[_i].keys_seen[token]));
    trial_free(t);
}
END_TEST

START_TEST(ignores_slots_past_the_last_length) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args =
        build_means(t, (batch){.q_lens = LENGTHS(1), .kv_lens = LENGTHS(20), .page_size = 16},
                    TRIAL_VALUES(1, 6));
    for (int i = 0; i < 2; i++) {
        const geok_tensor page = trial_narrow(i ? args->v_cache : args->k_cache, 0, 1, 1);
        const geok_tensor unused = trial_narrow(&page, 1, 4, 12);
        trial_fill(t, &unused, NAN);
    }
    assert_ok(trial_verify(t));
    expect_token(t, args, 0, 2, log2(20));
    trial_free(t);
}
END_TEST

START_TEST(takes_full_pages_without_last_lengths) {
    trial *t = trial_new(test_device(), 1);
    geok_paged_attention_args *args =
        build_means(t, (batch){.q_lens = LENGTHS(1), .kv_lens = LENGTHS(20), .page_size = 16},
                    TRIAL_VALUES(1, 6));
    args->kv_last_page_len = NULL;
    assert_ok(trial_verify(t));
    expect_token(t, args, 0, 3.5, 5);
    trial_free(t);
}
END_TEST

START_TEST(keeps_a_nan_within_its_request) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args =
        build_means(t, (batch){.q_lens = LENGTHS(1, 1, 1, 1), .kv_lens = LENGTHS(1, 1, 1, 1)},
                    TRIAL_VALUES(1, NAN, 3, 4));
    fill_at(t, args->k_cache, 3, NAN);
    assert_ok(trial_verify(t));
    expect_token(t, args, 0, 1, 0);
    expect_token(t, args, 1, NAN, 0);
    expect_token(t, args, 2, 3, 0);
    expect_token(t, args, 3, NAN, NAN);
    trial_free(t);
}
END_TEST

START_TEST(takes_empty_input) {
    const batch shapes[] = {
        {.q_lens = LENGTHS(0, 0), .kv_lens = LENGTHS(3, 0)},
        {.q_lens = LENGTHS(2), .kv_lens = LENGTHS(0)},
        {.spare_tokens = 2},
        {.spare_tokens = 0},
    };
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args = batch_build(t, shapes[_i]);
    assert_ok(trial_verify(t));
    assert_ok(trial_expect(t, args->out, 0, TRIAL_VALUES(0)));
    assert_ok(trial_expect(t, args->lse, 0, TRIAL_VALUES(-INFINITY)));
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, paged_attention) {
    ADD_TEST(ignores_unlisted_pages, ON_BOTH);
    ADD_TEST(reaches_a_page_past_2_to_the_31_elements, ON_GPU | SLOW);
    ADD_TEST(aligns_the_last_query_with_the_last_key, ON_BOTH);
    ADD_LOOP(writes_empty_requests_and_padding, ON_BOTH, 2);
    ADD_TEST(writes_the_rows_before_the_first_request, ON_BOTH);
    ADD_TEST(gives_lse_in_base_2_or_e, ON_BOTH);
    ADD_LOOP(keeps_a_very_low_score, ON_BOTH, 2);
    ADD_LOOP(applies_the_mask_and_the_window, ON_BOTH, GEOK_COUNT(masks));
    ADD_TEST(ignores_slots_past_the_last_length, ON_BOTH);
    ADD_TEST(takes_full_pages_without_last_lengths, ON_BOTH);
    ADD_TEST(keeps_a_nan_within_its_request, ON_BOTH);
    ADD_LOOP(takes_empty_input, ON_BOTH, 4);
}
