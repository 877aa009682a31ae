/* The questions: geok_is_available(), geok_is_compiled() and geok_diagnostics(). */
#include <stdlib.h>
#include <unistd.h>

#include "api/selection.h"
#include "jit/obtain.h"
#include "support/fake_gpu.h"
#include "support/files.h"
#include "support/process.h"

/* The report lasts until the next one. */
static const char *report_on(const char *ops, uint64_t flags, geok_status expected) {
    static char *report;
    geok_free_string(report);
    const geok_diagnostics_options options = {sizeof options, ops, flags};
    ck_assert_int_eq(geok_diagnostics(&options, &report), expected);
    ck_assert_ptr_nonnull(report);
    return report;
}

START_TEST(asking_never_compiles_or_writes) {
    const fake_driver *fake = use_fake_gpus("75,90");
    ck_assert(geok_is_available());
    ck_assert(!geok_is_compiled());
    assert_contains(geok_last_error(), "is not cached for sm_90a");
    const char *text = report_on(NULL, 0, GEOK_OK);
    assert_contains(text, "is usable");
    assert_contains(text, "CUDA 13.0");
    assert_contains(text, "Fake GPU 75, sm_75: not usable");
    assert_contains(text, "Fake GPU 90, sm_90a\n");
    assert_contains(text, "sm_90a: 0 of ");
    assert_contains(text, test_cache());
    assert_contains(text, "run `geok_precompile`");
    ck_assert(!file_exists(test_cache()));
    ck_assert_int_eq(compiles() + fake->loads + fake->retained_contexts, 0);
}
END_TEST

static const struct {
    const char *gpus;
    const char *setting;
    const char *value;
    geok_status status;
    const char *reason;
} unusable[] = {
    {"", "GEOK_LOG", "info", GEOK_ERR_NO_GPU, "nvidia-smi"},
    {"70,75", "GEOK_LOG", "info", GEOK_ERR_UNSUPPORTED_GPU, "needs sm_80"},
    {"70,90,75", "GEOK_COMPILER", "none", GEOK_ERR_NO_COMPILER, "GEOK_COMPILER=none"},
    {"90", "GEOK_NVRTC", "/no/such/libnvrtc.so", GEOK_ERR_NO_COMPILER, "/no/such/libnvrtc.so"},
    {"90", "GEOK_CHECK", "often", GEOK_ERR_CONFIG, "GEOK_CHECK"},
};

START_TEST(says_why_it_is_not_usable) {
    use_fake_gpus(unusable[_i].gpus);
    unsetenv("GEOK_NVCC");
    setenv(unusable[_i].setting, unusable[_i].value, 1);
    ck_assert(!geok_is_available());
    assert_contains(geok_last_error(), unusable[_i].reason);
    ck_assert(!geok_is_compiled());
    const char *text = report_on(NULL, 0, unusable[_i].status);
    assert_contains(geok_last_error(), unusable[_i].reason);
    assert_contains(text, "is not usable");
    assert_contains(text, unusable[_i].reason);
    const char *json = report_on(NULL, GEOK_DIAGNOSTICS_JSON, unusable[_i].status);
    assert_contains(json, "\"usable\": false");
    assert_contains(json, "\"already_compiled\": false");
    assert_contains(json, "\"cuda_home\": ");
    assert_contains(json, unusable[_i].reason);
}
END_TEST

/* Questions do not load what they find, so one cubin can stand for the whole catalogue's. */
static void fill_cache(const char *target) {
    geok_selection selection;
    geok_setup *setup = NULL;
    const geok_binary binary = {"cubin", 5, "symbol", {"nvrtc", 12, 9}};
    assert_ok(geok_select(NULL, &selection));
    assert_ok(geok_setup_acquire(&setup));
    for (size_t i = 0; i < selection.count; i++) {
        const geok_sha256 seed = geok_cache_seed(&selection.kernels[i]->recipe);
        const geok_cache_key key = geok_cache_key_for(&seed, target);
        if (!selection.kernels[i]->hopper)
            assert_ok(geok_cache_store(&setup->cache, &key, "kernel", target, &binary, NULL));
    }
    geok_setup_release(setup);
    geok_selection_free(&selection);
}

START_TEST(a_complete_cache_needs_no_compiler) {
    use_fake_gpus("86");
    setenv("GEOK_COMPILER", "none", 1);
    fill_cache("sm_80");
    ck_assert(geok_is_available() && geok_is_compiled());
    const char *json = report_on(NULL, GEOK_DIAGNOSTICS_JSON, GEOK_OK);
    assert_contains(json, "\"already_compiled\": true");
    assert_contains(json, "\"reason\": null");
    assert_contains(json, "\"compiler\": null");

    assert_ok(geok_configure("GEOK_ARCH", "80,90"));
    ck_assert(geok_is_available() && !geok_is_compiled());
    assert_ok(geok_configure("GEOK_ARCH", NULL));

    geok_kernel *own = tiny_kernel(1);
    ck_assert(!geok_is_available() && !geok_is_compiled());
    assert_contains(report_on(NULL, 0, GEOK_ERR_NO_COMPILER), "incomplete: own\n");
    assert_contains(report_on("rmsnorm", GEOK_DIAGNOSTICS_JSON, GEOK_OK),
                    "\"already_compiled\": true");
    assert_contains(report_on(NULL, 0, GEOK_ERR_NO_COMPILER), "--arch sm_86 --cuda 13 --cache-dir");
    geok_kernel_destroy(own);

    RUN("find", test_cache(), "-name", "*.geok", "-exec", "truncate", "-s", "-1", "{}", ";",
        "-quit");
    ck_assert(!geok_is_available() && !geok_is_compiled());
    assert_contains(report_on(NULL, 0, GEOK_ERR_CACHE), ".geok");
}
END_TEST

START_TEST(tells_of_each_compiler_passed_over) {
    use_fake_gpus("90");
    unsetenv("GEOK_NVRTC");
    unsetenv("GEOK_NVCC");
    put_text(test_path("a \"toolkit\"/lib64/libnvrtc.so.13"), "not a library");
    setenv("CUDA_HOME", test_path("a \"toolkit\""), 1);
    char *text = NULL;
    geok_diagnostics(NULL, &text);
    assert_contains(text, "a \"toolkit\"/lib64/libnvrtc.so.13");
    assert_contains(text, "CUDA_HOME): it does not load");
    geok_free_string(text);
}
END_TEST

START_TEST(tells_of_caches_that_cannot_serve) {
    use_fake_gpus("90");
    setenv("GEOK_CACHE_DIR", "/dev/null/cache", 1);
    setenv("GEOK_CACHE_PATH", test_path("missing"), 1);
    const char *text = report_on(NULL, 0, GEOK_OK);
    assert_contains(text, "missing, which does not exist");
    assert_contains(text, "set GEOK_CACHE_DIR (or --cache-dir) to a folder that you can write");
}
END_TEST

START_TEST(refuses_bad_options) {
    char *report = "";
    geok_diagnostics_options options = GEOK_DIAGNOSTICS_OPTIONS_INIT;
    options.ops = "conv2d";
    assert_fails(geok_diagnostics(&options, &report), GEOK_ERR_ARGUMENT, "no op \"conv2d\"");
    ck_assert_ptr_null(report);
    options.flags = 2;
    assert_fails(geok_diagnostics(&options, &report), GEOK_ERR_UNSUPPORTED, "0x2");
    assert_fails(geok_diagnostics(NULL, NULL), GEOK_ERR_ARGUMENT, "report is NULL");
}
END_TEST

TEST_SUITE(api, diagnostics) {
    ADD_TEST(asking_never_compiles_or_writes, ON_HOST);
    ADD_LOOP(says_why_it_is_not_usable, ON_HOST, GEOK_COUNT(unusable));
    ADD_TEST(a_complete_cache_needs_no_compiler, ON_HOST);
    ADD_TEST(tells_of_each_compiler_passed_over, ON_HOST);
    ADD_TEST(tells_of_caches_that_cannot_serve, ON_HOST);
    ADD_TEST(refuses_bad_options, ON_HOST);
}
