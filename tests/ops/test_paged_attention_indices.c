/* Indices out of range: NaN in just the rows that they affect, or a refusal where they are checked.
 */
#include <math.h>

#include "attention/batch.h"
#include "support/suite.h"

enum list {
    QO_INDPTR,
    KV_INDPTR,
    KV_INDICES,
    LAST_PAGE_LEN
};

/* For qo_indptr [0, 2, 8, 9, 12] of 13 rows, kv_indptr [0, 1, 4, 304, 306] and pages of 4 keys. */
static const struct {
    enum list list;
    int index;
    double value;
    const char *tokens; /* x: NaN; ?: its request has other keys now */
    const char *message;
} faults[] = {
    {KV_INDICES, 0, 50, "xx...........", "kv_indices[0] is 50, but the caches have 50 pages"},
    {KV_INDICES, 3, -1, "......xx.....", "kv_indices[3] is -1"},
    {KV_INDICES, 200, INT32_MAX, "........x....", "kv_indices[200] is 2147483647"},
    {KV_INDICES, 304, INT32_MIN, ".........xxx.", "kv_indices[304] is -2147483648"},
    {LAST_PAGE_LEN, 1, 0, "..xxxxxx.....", "kv_last_page_len[1] is 0, but must be from 1 to"},
    {LAST_PAGE_LEN, 2, 5, "........x....", "kv_last_page_len[2] is 5"},
    {LAST_PAGE_LEN, 0, INT32_MIN, "xx...........", "kv_last_page_len[0] is -2147483648"},
    {KV_INDPTR, 0, -1, "xx...........", "kv_indptr[0] is -1, but must be from 0 to"},
    {KV_INDPTR, 2, 0, "..xxxxxx?....", "kv_indptr[2] is 0 after 1, but an indptr must not"},
    {KV_INDPTR, 3, INT32_MAX, "........xxxx.", "kv_indptr[3] is 2147483647"},
    {KV_INDPTR, 4, 99999, ".........xxx.", "the length of kv_indices"},
    {QO_INDPTR, 0, -5, "xx...........", "qo_indptr[0] is -5"},
    {QO_INDPTR, 2, INT32_MAX, "..xxxxxxx....", "qo_indptr[2] is 2147483647"},
    {QO_INDPTR, 2, INT32_MIN, "..xxxxxxx....", "qo_indptr[2] is -2147483648"},
    {QO_INDPTR, 3, 5, "..xxxxxxxxxx.", "qo_indptr[3] is 5 after 8"},
    {QO_INDPTR, 4, 14, ".........xxxx",
     "qo_indptr[4] is 14, but must be from 0 to 13, the length of q"},
};

static geok_paged_attention_args *build(trial *t, int spare_indices) {
    return batch_build(t, (batch){.q_lens = LENGTHS(2, 6, 1, 3),
                                  .kv_lens = LENGTHS(3, 10, 1200, 8),
                                  .heads = 8,
                                  .kv_heads = 2,
                                  .page_size = 4,
                                  .pages = 50,
                                  .spare_tokens = 1,
                                  .spare_indices = spare_indices});
}

static const geok_tensor *list_of(const geok_paged_attention_args *args, enum list list) {
    const geok_tensor *const lists[] = {args->qo_indptr, args->kv_indptr, args->kv_indices,
                                        args->kv_last_page_len};
    return lists[list];
}

static void check_token(trial *t, const geok_tensor *output, const geok_tensor *before, int token,
                        char expected) {
    const geok_tensor rows = trial_narrow(output, 0, token, 1);
    const geok_tensor got = trial_fetch(t, &rows);
    const geok_tensor want = trial_narrow(before, 0, token, 1);
    if (expected == 'x')
        assert_ok(trial_expect(t, &rows, 0, TRIAL_VALUES(NAN)));
    else if (expected == '.')
        assert_ok(trial_compare("a token that is not affected", &got, &want, 0));
}

/* Each fault without the planner, and with it. */
START_TEST(spoils_the_affected_rows_alone) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args = build(t, _i % 2 * 20000);
    assert_ok(trial_run(t));
    const geok_tensor out = trial_fetch(t, args->out);
    const geok_tensor lse = trial_fetch(t, args->lse);
    trial_put(t, list_of(args, faults[_i / 2].list), faults[_i / 2].index, faults[_i / 2].value);
    /* Over zeros, so that a row that is not written does not pass for NaN. */
    trial_fill(t, args->out, 0);
    trial_fill(t, args->lse, 0);
    assert_ok(trial_launch(t, NULL));
    for (int token = 0; token < 13; token++) {
        check_token(t, args->out, &out, token, faults[_i / 2].tokens[token]);
        check_token(t, args->lse, &lse, token, faults[_i / 2].tokens[token]);
    }
    trial_free(t);
}
END_TEST

START_TEST(refuses_where_indices_are_checked) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args = build(t, 9);
    assert_ok(geok_configure("GEOK_CHECK", test_device() == GEOK_HOST ? "0" : "1"));
    const geok_status before = trial_run(t);
    trial_put(t, list_of(args, faults[_i].list), faults[_i].index, faults[_i].value);
    const geok_status after = trial_run(t);
    char message[GEOK_ERROR_MAX];
    memcpy(message, geok_last_error(), strlen(geok_last_error()) + 1);
    assert_ok(geok_configure("GEOK_CHECK", NULL));
    ck_assert_int_eq(before, GEOK_OK);
    ck_assert_int_eq(after, GEOK_ERR_INDEX);
    assert_contains(message, faults[_i].message);
    trial_free(t);
}
END_TEST

START_TEST(ignores_pages_before_the_window) {
    trial *t = trial_new(test_device(), 1);
    geok_paged_attention_args *args = build(t, 0);
    args->window_left = geok_scalar_value(39); /* the long request sees its last 10 pages */
    const geok_tensor released = trial_narrow(args->kv_indices, 0, 4, 290);
    trial_fill(t, &released, -1);
    assert_ok(trial_verify(t));
    trial_free(t);
}
END_TEST

START_TEST(spoils_rows_that_list_pages_of_an_empty_cache) {
    trial *t = trial_new(test_device(), 1);
    geok_paged_attention_args *args =
        batch_build(t, (batch){.q_lens = LENGTHS(34), .kv_lens = LENGTHS(2)});
    args->k_cache = trial_view(t, "no keys", TRIAL_IN, trial_narrow(args->k_cache, 0, 0, 0));
    args->v_cache = trial_view(t, "no values", TRIAL_IN, trial_narrow(args->v_cache, 0, 0, 0));
    assert_ok(trial_run(t));
    const geok_tensor blind = trial_narrow(args->out, 0, 0, 32);
    const geok_tensor seeing = trial_narrow(args->out, 0, 32, 2);
    assert_ok(trial_expect(t, &blind, 0, TRIAL_VALUES(0)));
    assert_ok(trial_expect(t, &seeing, 0, TRIAL_VALUES(NAN)));
    trial_free(t);
}
END_TEST

/* The guards, and compute-sanitizer where it runs, watch the bounds. */
START_TEST(writes_every_row_whatever_the_indices) {
    static const int dims[] = {128, 64, 256};
    static const double wild[] = {-1, INT32_MIN, INT32_MAX, 1 << 30, 0};
    trial *t = trial_new(test_device(), (uint64_t)_i);
    int lens[600];
    const int requests = _i % 4 == 0 ? 600 : (int)trial_pick(t, 1, 30);
    for (int b = 0; b < requests; b++)
        lens[b] = (int)trial_pick(t, 1, 1 + 1000 / requests);
    const geok_paged_attention_args *args = batch_build(t, (batch){.q_lens = {lens, requests},
                                                                   .kv_lens = {lens, requests},
                                                                   .heads = 3,
                                                                   .kv_heads = 1,
                                                                   .dim = dims[_i % 3],
                                                                   .page_size = 2});
    for (int fault = 0; fault < 24; fault++) {
        const geok_tensor *list = list_of(args, (enum list)(fault % 4));
        const double value = fault % 3 ? (double)trial_pick(t, 0, 600) : wild[trial_pick(t, 0, 4)];
        if (trial_pick(t, 0, 1))
            trial_put(t, list, trial_pick(t, 0, list->shape[0] - 1), value);
    }
    assert_ok(trial_verify_repeats(t, 3));
    const geok_tensor lse = trial_fetch(t, args->lse);
    for (int64_t row = 0; row < geok_tensor_numel(&lse); row++)
        if (((const uint32_t *)lse.data)[row] == UINT32_MAX) /* poison; a GPU's NaN is positive */
            ck_abort_msg("row %d was not written", (int)row);
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, paged_attention_indices) {
    ADD_LOOP(spoils_the_affected_rows_alone, ON_GPU, 2 * GEOK_COUNT(faults));
    ADD_LOOP(refuses_where_indices_are_checked, ON_BOTH, GEOK_COUNT(faults));
    ADD_TEST(ignores_pages_before_the_window, ON_BOTH);
    ADD_TEST(spoils_rows_that_list_pages_of_an_empty_cache, ON_GPU);
    ADD_LOOP(writes_every_row_whatever_the_indices, ON_GPU, 24);
}
