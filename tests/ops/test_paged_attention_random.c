/* Attention on seeded random batches: a GPU against the host path, and either against the formula.
 */
#include <math.h>

#include "attention/batch.h"
#include "core/element.h"
#include "support/suite.h"

#define MOST_REQUESTS 40
#define PICK(t, array) (array)[trial_pick(t, 0, (int64_t)GEOK_COUNT(array) - 1)]

static const int dims[] = {128, 64, 128, 256};
static const int groups[] = {1, 2, 3, 4, 7, 8, 16, 130};
static const int page_sizes[] = {1, 1, 2, 5, 16, 64, 200};
/* Around the edges of strips, tiles and blocks. */
static const int edges[] = {0,  1,  2,  15,  16,  17,  31,  32,  33,
                            63, 64, 65, 127, 128, 129, 256, 257, 385};

static int64_t int_at(const geok_tensor *list, int64_t i) {
    return (int64_t)geok_get(list, geok_element_offset(list, i));
}

/* The header's formula for the last element of a row, apart from the host path's code. */
static void check_row(trial *t, const geok_paged_attention_args *args, batch shape, int b,
                      int query, int head) {
    const geok_tensor q = trial_fetch(t, args->q);
    const geok_tensor k = trial_fetch(t, args->k_cache);
    const geok_tensor v = trial_fetch(t, args->v_cache);
    const geok_tensor pages = trial_fetch(t, args->kv_indices);
    const int64_t row = ((int64_t)trial_get(t, args->qo_indptr, b) + query) * shape.heads + head;
    const int64_t first_page = (int64_t)trial_get(t, args->kv_indptr, b);
    const int position = query + shape.kv_lens.of[b] - shape.q_lens.of[b];
    double sum = 0;
    double weighted = 0;
    for (int j = 0; j < shape.kv_lens.of[b]; j++) {
        if ((j > position && !(args->flags & GEOK_ATTENTION_NOT_CAUSAL)) ||
            j < position - geok_scalar_get(&args->window_left, INFINITY))
            continue;
        const int64_t page = int_at(&pages, first_page + j / shape.page_size);
        const int64_t key = (page * shape.page_size + j % shape.page_size) * shape.kv_heads +
                            head / (shape.heads / shape.kv_heads);
        double score = 0;
        for (int d = 0; d < shape.dim; d++)
            score += geok_get(&q, geok_row_offset(&q, row) + d) *
                     geok_get(&k, geok_row_offset(&k, key) + d);
        const double weight = exp(score * geok_scalar_get(&args->sm_scale, 1 / sqrt(shape.dim)));
        sum += weight;
        weighted += weight * geok_get(&v, geok_row_offset(&v, key) + shape.dim - 1);
    }
    const double want = sum > 0 ? weighted / sum : 0;
    ck_assert_double_eq_tol(trial_get(t, args->out, (row + 1) * shape.dim - 1), want,
                            0.01 * fmax(fabs(want), 1));
    if (args->lse && sum > 0)
        ck_assert_double_eq_tol(trial_get(t, args->lse, row), log2(sum), 1e-3);
}

static void pick_options(trial *t, geok_paged_attention_args *args) {
    static const double scales[] = {0, -0.1, 0.01, 0.5}; /* the last makes the top move often */
    if (trial_pick(t, 0, 2) == 0)
        args->flags = GEOK_ATTENTION_NOT_CAUSAL;
    if (trial_pick(t, 0, 2) == 0)
        args->window_left = geok_scalar_value(PICK(t, edges) * (double)trial_pick(t, 1, 2));
    if (trial_pick(t, 0, 1) == 0)
        args->sm_scale = geok_scalar_value(PICK(t, scales));
    if (trial_pick(t, 0, 7) == 0)
        args->lse = NULL;
}

/* A few requests are scheduled without the planner, unless kv_indices is long. The host path sets
 * the limit on a batch's size. */
static void check_batch(int seed, int most_rows, int long_keys) {
    trial *t = trial_new(test_device(), (uint64_t)seed);
    int q_lens[MOST_REQUESTS] = {0};
    int kv_lens[MOST_REQUESTS] = {0};
    const int requests =
        (int)(seed % 5 == 0 ? trial_pick(t, 25, MOST_REQUESTS) : trial_pick(t, 1, 4));
    const int group = PICK(t, groups);
    batch shape = {.q_lens = {q_lens, requests},
                   .kv_lens = {kv_lens, requests},
                   .dtype = seed / 4 % 2 ? GEOK_F16 : GEOK_BF16,
                   .dim = dims[seed % 4],
                   .scattered = seed % 3 != 0};
    shape.kv_heads = (int)trial_pick(t, 1, requests > 4 ? 1 : 3);
    shape.heads = group * shape.kv_heads;
    shape.page_size = PICK(t, page_sizes);
    shape.pages = 1 + (int)trial_pick(t, 100, 400) / shape.page_size;
    shape.spare_tokens = trial_pick(t, 0, 2) == 0 ? PICK(t, edges) / group : 0;
    shape.spare_indices = trial_pick(t, 0, 2) == 0 ? 20000 : 0;
    for (int b = 0; b < requests; b++) {
        const int rows = PICK(t, edges) % (b < 4 ? most_rows : 20);
        q_lens[b] = (int)geok_ceil_div(rows, group);
        kv_lens[b] = PICK(t, edges) + (trial_pick(t, 0, 1) ? q_lens[b] : 0);
        kv_lens[b] += b == 0 || trial_pick(t, 0, requests) == 0 ? long_keys : 0;
    }
    geok_paged_attention_args *args = batch_build(t, shape);
    pick_options(t, args);
    assert_ok(trial_verify(t));
    const int b = (int)trial_pick(t, 0, requests - 1);
    if (q_lens[b] > 0) {
        const int query = (int)trial_pick(t, 0, q_lens[b] - 1);
        check_row(t, args, shape, b, query, (int)trial_pick(t, 0, shape.heads - 1));
    }
    trial_free(t);
}

START_TEST(matches_on_short_queries) {
    check_batch(_i, 40, 0);
}
END_TEST

START_TEST(matches_at_tile_edges) {
    check_batch(100 + _i, 400, 0);
}
END_TEST

START_TEST(matches_with_split_keys) {
    check_batch(200 + _i, _i % 3 ? 34 : 140, 1900);
}
END_TEST

/* q is a slice of a fused QKV, and the caches are the two halves of one HND tensor. */
START_TEST(reads_fused_and_transposed_layouts) {
    trial *t = trial_new(test_device(), 1);
    geok_paged_attention_args *args = batch_build(t, (batch){.q_lens = LENGTHS(20, 1),
                                                             .kv_lens = LENGTHS(30, 90),
                                                             .heads = 14,
                                                             .kv_heads = 2,
                                                             .page_size = 16});
    const geok_tensor *qkv = trial_tensor(t, "qkv", TRIAL_IN, LAYOUT(GEOK_BF16, 21, 18, 128));
    const geok_tensor *kv = trial_tensor(t, "kv", TRIAL_IN, LAYOUT(GEOK_BF16, 8, 4, 16, 128));
    trial_fill_normal(t, qkv, 0, 1);
    trial_fill_normal(t, kv, 0, 1);
    geok_tensor nhd = *kv;
    nhd.shape[1] = 16, nhd.strides[1] = kv->strides[2];
    nhd.shape[2] = 4, nhd.strides[2] = kv->strides[1];
    args->q = trial_view(t, "q", TRIAL_IN, trial_narrow(qkv, 1, 0, 14));
    args->k_cache = trial_view(t, "k_cache", TRIAL_IN, trial_narrow(&nhd, 2, 0, 2));
    args->v_cache = trial_view(t, "v_cache", TRIAL_IN, trial_narrow(&nhd, 2, 2, 2));
    assert_ok(trial_verify(t));
    const batch shape = {NULL,          LENGTHS(20, 1), LENGTHS(30, 90), .heads = 14,
                         .kv_heads = 2, .dim = 128,     .page_size = 16};
    check_row(t, args, shape, 1, 0, 9);
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, paged_attention_random) {
    ADD_LOOP(matches_on_short_queries, ON_BOTH, 24);
    ADD_LOOP(matches_at_tile_edges, ON_GPU, 48);
    ADD_LOOP(matches_with_split_keys, ON_GPU, 40);
    ADD_TEST(reads_fused_and_transposed_layouts, ON_BOTH);
}
