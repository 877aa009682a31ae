/* Attention's schedule: batches that fill the GPU, graphs, streams and the workspace. */
#include "attention/batch.h"
#include "ops/attention/schedule.h"
#include "support/fake_gpu.h"
#include "support/suite.h"

#define MOST_REQUESTS 1500

/* Cuts `total` into `count` random lengths, any of which may be 0. */
static lengths cut(trial *t, int *lens, int count, int total) {
    for (int b = 0; b < count; b++) {
        const int left = count - b;
        lens[b] = left == 1 ? total : (int)trial_pick(t, 0, geok_min(2 * total / left + 1, total));
        total -= lens[b];
    }
    return (lengths){lens, count};
}

typedef struct totals {
    int requests, queries, keys, pages;
} totals;

static geok_paged_attention_args *build(trial *t, totals all) {
    int q_lens[MOST_REQUESTS];
    int kv_lens[MOST_REQUESTS];
    batch shape = {.q_lens = cut(t, q_lens, all.requests, all.queries), .pages = all.pages};
    shape.kv_lens = cut(t, kv_lens, all.requests, all.keys);
    return batch_build(t, shape);
}

static void check_large(totals all, int seed) {
    trial *t = trial_new(test_device(), (uint64_t)seed);
    const geok_paged_attention_args *args = build(t, all);
    assert_ok(trial_run(t));
    assert_ok(batch_referee(t, args));
    ck_assert_uint_le(trial_workspace_size(t), 64 << 20);
    trial_free(t);
}

/* The sizes of the valid paged prefills that FlashInfer-Bench recorded from real serving. */
static const totals recorded[] = {
    {1, 1, 33, 50},          {28, 12383, 1, 85},       {1, 16, 2, 86},
    {3, 80, 4, 15898},       {28, 15783, 25, 62875},   {35, 9145, 39, 114143},
    {63, 13108, 94, 139067}, {63, 8342, 88, 181724},   {1, 178, 2, 61699},
    {42, 15910, 55, 224323}, {1, 16384, 2, 27915},     {18, 7938, 16403, 291614},
    {1, 42, 2, 15898},       {51, 16189, 57, 274149},  {1, 398, 2, 16732},
    {2, 14, 2, 184865},      {22, 5404, 28, 224501},   {1, 2, 2, 15615},
    {61, 9823, 133, 403995}, {4, 126, 11, 138584},     {26, 4061, 47, 401913},
    {63, 9277, 117, 514213}, {8, 10143, 37, 553157},   {27, 15344, 48, 556622},
    {1, 1210, 1, 176707},    {1, 1200, 3, 444449},     {63, 14263, 142, 626709},
    {1, 5, 1, 683},          {62, 11763, 148, 612942}, {1, 13, 2, 62875},
    {15, 14823, 16, 9254},
};

START_TEST(matches_on_the_recorded_shapes) {
    check_large(recorded[_i], _i);
}
END_TEST

/* From prefill to decode, with more requests than the planner has threads. */
static const totals kinds[] = {
    {1, 700, 700, 0},       {1, 300, 9000, 0},       {1, 1, 200000, 4096},
    {1, 16, 30000, 0},      {3, 3, 50000, 4096},     {5, 600, 30000, 0},
    {12, 5000, 9000, 0},    {24, 700, 700, 0},       {25, 40, 60000, 4096},
    {70, 90, 200000, 4096}, {511, 600, 90000, 4096}, {1500, 3000, 99000, 4096},
};

START_TEST(matches_on_each_kind_of_batch) {
    check_large(kinds[_i], _i);
}
END_TEST

START_TEST(splits_one_long_request_among_many) {
    trial *t = trial_new(test_device(), 1);
    int q_lens[1100];
    int kv_lens[1100];
    for (int b = 0; b < 1100; b++) {
        q_lens[b] = b % 2 ? 1 : 0;
        kv_lens[b] = b == 3 || b == 1051 ? 60000 : 5;
    }
    const geok_paged_attention_args *args = batch_build(
        t, (batch){.q_lens = {q_lens, 1100}, .kv_lens = {kv_lens, 1100}, .pages = 1024});
    assert_ok(trial_run(t));
    assert_ok(batch_referee(t, args));
    trial_free(t);
}
END_TEST

/* A prefill first, last, and among the decodes. */
START_TEST(mixes_prefill_and_decode) {
    trial *t = trial_new(test_device(), (uint64_t)_i);
    int q_lens[61];
    int kv_lens[61];
    for (int b = 0; b < 61; b++) {
        q_lens[b] = b == 30 * _i ? 777 : 1;
        kv_lens[b] = q_lens[b] + (int)trial_pick(t, 0, 3000);
    }
    const geok_paged_attention_args *args =
        batch_build(t, (batch){.q_lens = {q_lens, 61}, .kv_lens = {kv_lens, 61}, .pages = 1024});
    assert_ok(trial_verify_repeats(t, 4));
    assert_ok(batch_referee(t, args));
    trial_free(t);
}
END_TEST

/* `make gpu-kit` fills its cache by running the tests of this name. */
START_TEST(its_kernels_compile) {
    geok_kernel *kernel = NULL;
    assert_ok(batch_referee_kernel(&kernel));
    assert_ok(geok_configure("GEOK_LOG", "warning"));
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    assert_ok(precompile_own("sm_80,sm_90a", &result));
    ck_assert_uint_eq(result.compiled + result.cached, 2);
    geok_kernel_destroy(kernel);
}
END_TEST

START_TEST(the_referee_sees_one_wrong_element) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args = build(t, (totals){1, 20, 300, 0});
    assert_ok(trial_verify(t));
    assert_ok(batch_referee(t, args));
    const int64_t index = (7 * 32 + 5) * 128 + 99;
    trial_put(t, args->out, index, trial_get(t, args->out, index) + 0.03);
    assert_fails(batch_referee(t, args), TRIAL_WRONG,
                 "1 of 640 rows differ from the fp32 reference, the first at token 7, head 5");
    trial_free(t);
}
END_TEST

/* With no split, with even splits, and with the planner. */
static const totals schedules[] = {{6, 200, 200, 256}, {1, 4, 9000, 256}, {9, 100, 20000, 256}};

START_TEST(gives_the_same_bits_every_time) {
    trial *t = trial_new(test_device(), 1);
    trial *other = trial_new(test_device(), 2);
    build(t, schedules[_i]);
    build(other, schedules[2]);
    assert_ok(trial_verify_repeats(t, 12));
    assert_ok(trial_verify_streams(t, other));
    trial_free(t);
    trial_free(other);
}
END_TEST

static void change_lengths(trial *t, void *raw) {
    const geok_paged_attention_args *args = raw;
    const int requests = (int)args->qo_indptr->shape[0] - 1;
    int q_lens[MOST_REQUESTS];
    int kv_lens[MOST_REQUESTS];
    const lengths queries = cut(t, q_lens, requests, (int)trial_pick(t, 1, args->q->shape[0]));
    const int keys = (int)trial_pick(t, 1, args->kv_indices->shape[0]);
    batch_set_lengths(t, args, queries, cut(t, kv_lens, requests, keys));
}

START_TEST(a_graph_follows_the_lengths) {
    trial *t = trial_new(test_device(), 1);
    const geok_paged_attention_args *args = build(t, schedules[_i]);
    assert_ok(trial_verify_graph(t, change_lengths));
    assert_ok(batch_referee(t, args));
    trial_free(t);
}
END_TEST

START_TEST(the_workspace_does_not_grow_with_the_keys) {
    trial *t = trial_new(test_device(), 1);
    geok_paged_attention_args *args = build(t, (totals){4, 30, 30, 0});
    assert_ok(trial_run(t));
    const geok_tensor many = geok_tensor_1d(NULL, GEOK_I32, test_device(), 1 << 30);
    size_t size = 0;
    args->kv_indices = &many;
    assert_ok(geok_paged_attention(args, &(geok_exec){.prepare = &size}));
    ck_assert_uint_eq(size, trial_workspace_size(t));
    trial_free(t);
}
END_TEST

/* Without the planner nothing on the device checks that the partial rows fit. */
START_TEST(even_splits_fit_the_workspace) {
    trial *t = trial_new(GEOK_HOST, 1);
    int split = 0;
    for (int round = 0; round < 100000; round++) {
        const int sm_count = (int)trial_pick(t, 1, 200);
        attention_params p = {.page_size.value = 1, .log2_block_keys = 6};
        p.batch = (int)trial_pick(t, 0, 8);
        p.total_q = (int)trial_pick(t, 1, 1 << trial_pick(t, 0, 10));
        p.index_count = (int)trial_pick(t, 0, 1 << trial_pick(t, 0, 20));
        p.kv_heads = (int)trial_pick(t, 1, 8);
        p.group.value = (int)trial_pick(t, 1, 16);
        p.dim = 64 << trial_pick(t, 0, 2);
        p.log2_tile_rows = p.dim == 256 ? 6 : 7;
        p.workers = sm_count * (int)trial_pick(t, 1, 2);
        const int splits = geok_attention_direct_splits(&p);
        geok_attention_size_workspace(&p, sm_count);
        split += splits > 1;
        if (splits > 1 && p.total_q * p.kv_heads * p.group.value * splits > p.partial_capacity)
            ck_abort_msg("%d splits do not fit in round %d", splits, round);
    }
    ck_assert_int_gt(split, 1000);
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, paged_attention_schedule) {
    ADD_LOOP(matches_on_the_recorded_shapes, ON_GPU | SLOW, GEOK_COUNT(recorded));
    ADD_LOOP(matches_on_each_kind_of_batch, ON_GPU | SLOW, GEOK_COUNT(kinds));
    ADD_TEST(splits_one_long_request_among_many, ON_GPU | SLOW);
    ADD_LOOP(mixes_prefill_and_decode, ON_GPU | SLOW, 3);
    ADD_TEST(its_kernels_compile, ON_HOST);
    ADD_TEST(the_referee_sees_one_wrong_element, ON_GPU);
    ADD_LOOP(gives_the_same_bits_every_time, ON_GPU | SLOW, GEOK_COUNT(schedules));
    ADD_LOOP(a_graph_follows_the_lengths, ON_GPU, GEOK_COUNT(schedules));
    ADD_TEST(the_workspace_does_not_grow_with_the_keys, ON_GPU);
    ADD_TEST(even_splits_fit_the_workspace, ON_HOST);
}
