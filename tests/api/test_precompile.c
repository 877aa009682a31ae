/* geok_precompile(), geok_preload(), and lists of ops. */
#include <stdio.h>
#include <uv.h>

#include "api/selection.h"
#include "support/fake_gpu.h"
#include "support/process.h"
#include "workloads/workload.h"

static geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;

#define assert_counts(want_compiled, want_cached, want_failed)                            \
    ck_assert_msg(result.compiled == (want_compiled) && result.cached == (want_cached) && \
                      result.failed == (want_failed),                                     \
                  "%zu compiled, %zu cached, %zu failed", result.compiled, result.cached, \
                  result.failed)

static geok_precompile_options own_kernels(int count, const char *targets) {
    for (int i = 0; i < count; i++)
        tiny_kernel(i);
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    options.targets = targets;
    options.ops = "own";
    options.result = &result;
    return options;
}

START_TEST(builds_for_the_visible_gpus_once) {
    use_fake_gpus("90,75,80,90");
    const geok_precompile_options options = own_kernels(3, NULL);
    assert_ok(geok_precompile(&options));
    assert_counts(6, 0, 0);
    ck_assert(result.total == 6 && (result.min_driver == 12000 || result.min_driver == 13000));
    assert_ok(geok_precompile(&options));
    assert_counts(0, 6, 0);
    ck_assert_int_eq(logged(GEOK_LOG_INFO, "precompiling"), 1);

    assert_ok(geok_configure("compiler", "none"));
    assert_ok(geok_precompile(&options));
    assert_counts(0, 6, 0);
    assert_ok(launch_on(tiny_kernel(2), 2));
    tiny_kernel(3);
    assert_fails(geok_precompile(&options), GEOK_ERR_NO_COMPILER, "2 of 8 kernels failed");
    assert_counts(0, 6, 2);
}
END_TEST

START_TEST(named_targets_need_no_driver) {
    const fake_driver *fake = use_fake_gpus("");
    geok_precompile_options options = own_kernels(1, NULL);
    assert_fails(geok_precompile(NULL), GEOK_ERR_NO_GPU, "--arch sm_90a");
    const int calls = fake->calls;
    assert_ok(geok_configure("arch", "86"));
    assert_ok(geok_precompile(&options));
    assert_counts(1, 0, 0);
    options.targets = "sm_90a, SM90 9.0+PTX;8.6";
    assert_ok(geok_precompile(&options));
    assert_counts(1, 1, 0);
    ck_assert_int_eq(fake->calls, calls);
}
END_TEST

START_TEST(goes_on_past_a_kernel_or_target_that_fails) {
    use_fresh_settings();
    geok_kernel_args args = GEOK_KERNEL_ARGS_INIT;
    geok_kernel *broken = NULL;
    args.source = (geok_source){"broken.cu", "__global__ void k() { oops; }"};
    args.entry = "k";
    assert_ok(geok_kernel_create(&args, &broken));
    geok_precompile_options options = own_kernels(2, "90");
    assert_fails(geok_precompile(&options), GEOK_ERR_COMPILE, "broken.cu(1)");
    assert_counts(2, 0, 1);
    geok_kernel_destroy(broken);
    options.targets = "8.5 8.0";
    assert_fails(geok_precompile(&options), GEOK_ERR_NO_COMPILER, "sm_85");
    ck_assert_uint_eq(result.compiled, 2);
}
END_TEST

START_TEST(cuda_major_limits_the_compiler) {
    use_fresh_settings();
    geok_precompile_options options = own_kernels(1, "90");
    assert_ok(geok_precompile(&options));
    options.cuda_major = 12;
    const geok_status status = geok_precompile(&options);
    if (status == GEOK_OK)
        ck_assert_int_eq(result.min_driver, 12000);
    else
        assert_fails(status, GEOK_ERR_NO_COMPILER, "nvidia-cuda-nvrtc-cu12");
}
END_TEST

START_TEST(fails_if_the_cache_cannot_keep_them) {
    use_fresh_settings();
    geok_precompile_options options = own_kernels(4, "90");
    options.jobs = 1;
    assert_ok(geok_configure("cache_dir", "/dev/null/cache"));
    assert_fails(geok_precompile(&options), GEOK_ERR_CACHE, "/dev/null/cache");
    assert_counts(0, 0, 4);
    assert_ok(geok_configure("cache_dir", NULL));
    assert_ok(geok_configure("cache_max_size", "2K"));
    assert_fails(geok_precompile(&options), GEOK_ERR_CACHE, "GEOK_CACHE_MAX_SIZE");
    ck_assert_uint_gt(result.failed, 0);
}
END_TEST

typedef struct watcher {
    uv_thread_t thread;
    size_t calls;
    size_t stop_at;
} watcher;

static bool watch(const geok_precompile_result *so_far, const char *kernel, const char *target,
                  void *user) {
    watcher *seen = user;
    const uv_thread_t self = uv_thread_self();
    ck_assert(uv_thread_equal(&self, &seen->thread));
    ck_assert_uint_eq(so_far->compiled + so_far->cached, ++seen->calls);
    ck_assert_uint_eq(so_far->total, 12);
    ck_assert_str_eq(kernel, "tiny");
    ck_assert_str_eq(target, "sm_80");
    return seen->calls != seen->stop_at;
}

START_TEST(reports_progress_and_stops_when_told) {
    use_fresh_settings();
    watcher seen = {uv_thread_self(), 0, 2};
    geok_precompile_options options = own_kernels(12, "80");
    options.jobs = 1 + _i;
    options.progress = watch;
    options.user = &seen;
    assert_fails(geok_precompile(&options), GEOK_ERR_CANCELLED, "callback");
    ck_assert(seen.calls == 2 && result.compiled < 12 && result.failed == 0);
    seen.calls = seen.stop_at = 0;
    assert_ok(geok_precompile(&options));
    ck_assert(seen.calls == 12 && result.cached >= 2);
}
END_TEST

START_TEST(refuses_bad_options) {
    use_fresh_settings();
    geok_precompile_options options = own_kernels(0, "pascal9");
    assert_fails(geok_precompile(&options), GEOK_ERR_ARGUMENT, "pascal9");
    options = own_kernels(0, "90");
    options.jobs = -1;
    assert_fails(geok_precompile(&options), GEOK_ERR_ARGUMENT, "jobs is -1");
    options.jobs = 0;
    options.cuda_major = 12040;
    assert_fails(geok_precompile(&options), GEOK_ERR_ARGUMENT, "cuda_major is 12040");
    options.cuda_major = 0;
    options.ops = "rmsnorm,softmax";
    assert_fails(geok_precompile(&options), GEOK_ERR_ARGUMENT, "no op \"softmax\"");
    for (size_t i = 0; geok_op_name(i); i++)
        assert_contains(geok_last_error(), geok_op_name(i));
    options.ops = " , ";
    assert_fails(geok_precompile(&options), GEOK_ERR_ARGUMENT, "empty");
    options.result = &(geok_precompile_result){0};
    assert_fails(geok_precompile(&options), GEOK_ERR_ARGUMENT, "GEOK_PRECOMPILE_RESULT_INIT");
}
END_TEST

static const char *const op_lists[][2] = {
    {"rmsnorm", "rmsnorm rmsnorm_backward "},
    {"geok_RMS-Norm", "rmsnorm rmsnorm_backward "},
    {"rmsnorm_backward", "rmsnorm_backward "},
    {"rmsnorm_bwd", "rmsnorm rmsnorm_backward "},
    {" grpo; bnpo_loss_fwd,,smooth-l1 ", "bnpo_loss grpo_loss smooth_l1_loss "},
    {"ReverseKL own", "reverse_kl own "},
};

START_TEST(reads_op_names_as_people_type_them) {
    geok_op_set set = 0;
    char names[256] = "";
    assert_ok(geok_op_set_parse(op_lists[_i][0], &set));
    for (int bit = 0; bit <= GEOK_OWN_BIT; bit++)
        if (set >> bit & 1)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s ",
                     geok_op_set_name(bit));
    ck_assert_str_eq(names, op_lists[_i][1]);
}
END_TEST

static size_t kernels_of(const char *ops) {
    geok_selection selection;
    assert_ok(geok_select(ops, &selection));
    const size_t count = selection.count;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            ck_assert_str_ne(selection.kernels[i]->name, selection.kernels[j]->name);
    geok_selection_free(&selection);
    return count;
}

START_TEST(counts_a_shared_kernel_once) {
    ck_assert_uint_lt(kernels_of("bnpo,grpo"), kernels_of("bnpo") + kernels_of("grpo"));
    const size_t built_in = kernels_of("all");
    ck_assert_uint_lt(built_in, 200);
    tiny_kernel(1);
    ck_assert_uint_eq(kernels_of(NULL), built_in + 1);
}
END_TEST

START_TEST(nothing_touches_the_disk_after_a_preload) {
    const fake_driver *fake = use_fake_gpus("80,90");
    geok_kernel *kernel = tiny_kernel(1);
    assert_ok(geok_preload(GEOK_CUDA(1), "kv_append,own"));
    ck_assert_uint_eq(fake->loads, kernels_of("kv_append,own"));
    ck_assert_int_eq(fake->launches, 0);

    ck_assert_int_eq(RUN("rm", "-r", test_cache()).status, 0);
    assert_ok(geok_configure("compiler", "none"));
    trial *t = trial_new(GEOK_CUDA(1), 1);
    workload_kv_append.build_self_test(t);
    assert_ok(trial_run(t));
    trial_free(t);
    assert_ok(launch_on(kernel, 1));
    assert_fails(geok_preload(GEOK_CUDA(0), "own"), GEOK_ERR_NO_COMPILER, "sm_80");
    assert_fails(geok_preload(GEOK_CUDA(1), "nothing"), GEOK_ERR_ARGUMENT, "no op");
    assert_fails(geok_preload(1, NULL), GEOK_ERR_ARGUMENT, "device is 1");
}
END_TEST

TEST_SUITE(api, precompile) {
    ADD_TEST(builds_for_the_visible_gpus_once, ON_HOST);
    ADD_TEST(named_targets_need_no_driver, ON_HOST);
    ADD_TEST(goes_on_past_a_kernel_or_target_that_fails, ON_HOST);
    ADD_TEST(cuda_major_limits_the_compiler, ON_HOST);
    ADD_TEST(fails_if_the_cache_cannot_keep_them, ON_HOST);
    ADD_LOOP(reports_progress_and_stops_when_told, ON_HOST, 2);
    ADD_TEST(refuses_bad_options, ON_HOST);
    ADD_LOOP(reads_op_names_as_people_type_them, ON_HOST, GEOK_COUNT(op_lists));
    ADD_TEST(counts_a_shared_kernel_once, ON_HOST);
    ADD_TEST(nothing_touches_the_disk_after_a_preload, ON_HOST);
}
