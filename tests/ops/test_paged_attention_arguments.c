/* What attention refuses from its arguments alone. */
#include <math.h>

#include "attention/batch.h"
#include "support/suite.h"

static trial *t;
static geok_paged_attention_args *args;

static void build(void) {
    t = trial_new(test_device(), 1);
    args =
        batch_build(t, (batch){.q_lens = LENGTHS(2, 1), .kv_lens = LENGTHS(4, 3), .page_size = 2});
}

/* Puts a tensor of another layout in an argument's place for one call. */
static geok_status run_with(const geok_tensor **field, trial_layout layout) {
    const geok_tensor *usual = *field;
    *field = trial_tensor(t, "a stand-in", TRIAL_IN, layout);
    const geok_status status = trial_run(t);
    *field = usual;
    return status;
}

START_TEST(lists_the_head_dims) {
    t = trial_new(test_device(), 1);
    batch_build(t, (batch){.q_lens = LENGTHS(1), .kv_lens = LENGTHS(1), .dim = 96});
    assert_fails(trial_run(t), GEOK_ERR_UNSUPPORTED,
                 "geok_paged_attention: q has head dim 96, but only 64, 128 and 256 are supported");
    trial_free(t);
}
END_TEST

START_TEST(needs_a_whole_ratio_of_heads) {
    t = trial_new(test_device(), 1);
    batch_build(t, (batch){.q_lens = LENGTHS(1), .kv_lens = LENGTHS(1), .heads = 6});
    assert_fails(trial_run(t), GEOK_ERR_SHAPE,
                 "q has 6 heads, but must have a positive multiple of the caches' 4 KV heads");
    trial_free(t);
}
END_TEST

START_TEST(refuses_wrong_shapes) {
    build();
    assert_fails(run_with(&args->k_cache, LAYOUT(GEOK_BF16, 8, 4, 128)), GEOK_ERR_SHAPE,
                 "must have shape (pages, page_size, kv_heads, dim)");
    assert_fails(run_with(&args->k_cache, LAYOUT(GEOK_BF16, 4, 2, 4, 64)), GEOK_ERR_SHAPE,
                 "k_cache has head dim 64, but q has 128");
    assert_fails(run_with(&args->k_cache, LAYOUT(GEOK_BF16, 4, 2, 0, 128)), GEOK_ERR_SHAPE,
                 "page_size and kv_heads must be at least 1");
    assert_fails(run_with(&args->v_cache, LAYOUT(GEOK_BF16, 3, 2, 4, 128)), GEOK_ERR_SHAPE,
                 "like k_cache");
    assert_fails(run_with(&args->qo_indptr, LAYOUT(GEOK_I32, 0)), GEOK_ERR_SHAPE,
                 "qo_indptr is empty");
    assert_fails(run_with(&args->kv_indptr, LAYOUT(GEOK_I32, 2)), GEOK_ERR_SHAPE, "like qo_indptr");
    assert_fails(run_with(&args->kv_indices, LAYOUT(GEOK_I32, 2, 2)), GEOK_ERR_SHAPE,
                 "a flat list of pages");
    assert_fails(run_with(&args->kv_last_page_len, LAYOUT(GEOK_I32, 3)), GEOK_ERR_SHAPE,
                 "one length for each request");
    assert_fails(run_with(&args->lse, LAYOUT(GEOK_F32, 32, 3)), GEOK_ERR_SHAPE, "lse has shape");
    trial_free(t);
}
END_TEST

START_TEST(refuses_wrong_dtypes) {
    build();
    assert_fails(run_with(&args->q, LAYOUT(GEOK_F32, 3, 32, 128)), GEOK_ERR_DTYPE,
                 "q is fp32, but must be fp16 or bf16");
    assert_fails(run_with(&args->v_cache, LAYOUT(GEOK_F16, 4, 2, 4, 128)), GEOK_ERR_DTYPE,
                 "v_cache is fp16, but must be bf16 like q");
    assert_fails(run_with(&args->kv_indices, LAYOUT(GEOK_I64, 4)), GEOK_ERR_DTYPE,
                 "kv_indices is int64, but must be int32");
    trial_free(t);
}
END_TEST

START_TEST(refuses_bad_options) {
    static const double windows[] = {-2, 0.5, NAN, -INFINITY};
    build();
    for (size_t i = 0; i < GEOK_COUNT(windows); i++) {
        args->window_left = geok_scalar_value(windows[i]);
        assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "window_left is");
    }
    args->window_left = geok_scalar_value(INFINITY);
    assert_ok(trial_run(t));
    args->sm_scale = geok_scalar_value(INFINITY);
    assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "sm_scale is inf");
    args->flags = 4;
    assert_fails(trial_run(t), GEOK_ERR_UNSUPPORTED, "flags has the bits 0x4");
    args->out = args->q;
    assert_fails(trial_run(t), GEOK_ERR_ARGUMENT, "out overlaps q");
    trial_free(t);
}
END_TEST

/* Validation comes before the driver, so this needs no GPU. */
START_TEST(states_what_a_gpu_needs) {
    const geok_device gpu = GEOK_CUDA(0);
    geok_tensor q = geok_tensor_3d(NULL, GEOK_BF16, gpu, 2, 8, 64);
    geok_tensor out = q;
    const geok_tensor cache = geok_tensor_4d(NULL, GEOK_BF16, gpu, 4, 1, 2, 64);
    const geok_tensor list = geok_tensor_1d(NULL, GEOK_I32, gpu, 2);
    const geok_paged_attention_args call = {sizeof call, &q,    &cache, &cache,
                                            &list,       &list, &list,  .out = &out};
    size_t size = 0;
    const geok_exec exec = {.prepare = &size};
    q.strides[0] += 4;
    assert_fails(geok_paged_attention(&call, &exec), GEOK_ERR_UNSUPPORTED,
                 "strides (516, 64, 1), but only rows aligned to 16 bytes are supported");
    q.shape[0] = out.shape[0] = 1 << 27;
    assert_fails(geok_paged_attention(&call, &exec), GEOK_ERR_UNSUPPORTED,
                 "total_q * heads is 1073741824, but must be below 2^30");
}
END_TEST

TEST_SUITE(ops, paged_attention_arguments) {
    ADD_TEST(lists_the_head_dims, ON_HOST);
    ADD_TEST(needs_a_whole_ratio_of_heads, ON_HOST);
    ADD_TEST(refuses_wrong_shapes, ON_HOST);
    ADD_TEST(refuses_wrong_dtypes, ON_HOST);
    ADD_TEST(refuses_bad_options, ON_HOST);
    ADD_TEST(states_what_a_gpu_needs, ON_HOST);
}
