/* The environment and geok_configure(). */
#include <stdlib.h>
#include <unistd.h>

#include "jit/jit.h"
#include "jit/setup.h"
#include "support/fake_gpu.h"

/* It lasts until the next call, whatever is configured meanwhile. */
static const geok_setup *current(void) {
    static geok_setup *setup;
    geok_setup *earlier = setup;
    assert_ok(geok_setup_acquire(&setup));
    geok_setup_release(earlier);
    return setup;
}

START_TEST(has_defaults) {
    use_fresh_settings();
    setenv("GEOK_CACHE_DIR", "", 1);
    setenv("XDG_CACHE_HOME", "/somewhere", 1);
    const geok_setup *setup = current();
    ck_assert_str_eq(setup->cache.dir, "/somewhere/geok");
    ck_assert(setup->cache.dir_is_default && !setup->cache.trust && !setup->cache.layer_count);
    ck_assert_uint_eq(setup->cache.max_size, 1 << 30);
    ck_assert(!setup->config.portable && !setup->config.check && !setup->config.targets.count);
    ck_assert_int_eq(setup->config.compiler, GEOK_USE_ANY);
    ck_assert_int_eq(setup->config.log_level, GEOK_LOG_INFO);
}
END_TEST

START_TEST(takes_values_as_people_type_them) {
    static const char *const typed[][2] = {{"GEOK_CACHE_DIR", "~/my cache"},
                                           {"GEOK_CACHE_PATH", ":/a::b c:~:"},
                                           {"GEOK_CACHE_MAX_SIZE", "500M"},
                                           {"GEOK_CACHE_TRUST", "Yes"},
                                           {"GEOK_ARCH", "8.0;9.0+PTX"},
                                           {"GEOK_COMPILER", "NVCC"},
                                           {"GEOK_NVRTC", "lib/x.so"},
                                           {"GEOK_NVCC", "nvcc"},
                                           {"GEOK_KERNELS", " portable\r"},
                                           {"GEOK_CHECK", "true"},
                                           {"GEOK_LOG", "WARN"}};
    use_fresh_settings();
    setenv("HOME", "/home/me", 1);
    ck_assert_int_eq(chdir("/usr"), 0);
    for (size_t i = 0; i < GEOK_COUNT(typed); i++) {
        if (_i == 0)
            setenv(typed[i][0], typed[i][1], 1);
        else
            assert_ok(geok_configure(typed[i][0], typed[i][1]));
    }
    const geok_setup *setup = current();
    ck_assert_str_eq(setup->cache.dir, "/home/me/my cache");
    ck_assert_uint_eq(setup->cache.layer_count, 3);
    ck_assert_str_eq(setup->cache.layers[0], "/a");
    ck_assert_str_eq(setup->cache.layers[1], "/usr/b c");
    ck_assert_str_eq(setup->cache.layers[2], "/home/me");
    ck_assert_uint_eq(setup->cache.max_size, 500 << 20);
    ck_assert(setup->cache.trust && !setup->cache.dir_is_default);
    ck_assert_str_eq(setup->config.targets.items[1].name, "sm_90a");
    ck_assert_int_eq(setup->config.compiler, GEOK_USE_NVCC);
    ck_assert_str_eq(setup->config.nvrtc, "/usr/lib/x.so");
    ck_assert_str_eq(setup->config.nvcc, "nvcc");
    ck_assert(setup->config.portable && setup->config.check);
    ck_assert_int_eq(setup->config.log_level, GEOK_LOG_WARNING);
}
END_TEST

static const char *const bad_values[][3] = {
    {"GEOK_CACHE_MAX_SIZE", "lots", "lots"},
    {"GEOK_CACHE_MAX_SIZE", "0", "leaves no room"},
    {"GEOK_CACHE_TRUST", "maybe", "1 or 0"},
    {"GEOK_ARCH", "sm_75", "sm_75"},
    {"GEOK_COMPILER", "clang", "auto, nvrtc, nvcc or none"},
    {"GEOK_KERNELS", "port", "auto or portable"},
    {"GEOK_CHECK", "11", "1 or 0"},
    {"GEOK_LOG", "loud", "info or debug"},
};

START_TEST(refuses_a_bad_value) {
    use_fake_gpus("90");
    const char *name = bad_values[_i][0];
    const geok_setup *before = current();
    assert_fails(geok_configure(name, bad_values[_i][1]), GEOK_ERR_CONFIG, bad_values[_i][2]);
    assert_contains(geok_last_error(), name);
    ck_assert_ptr_eq(current(), before);

    geok_scope scope;
    setenv(name, bad_values[_i][1], 1);
    geok_shutdown();
    assert_fails(geok_jit_enter(&scope, 0, NULL), GEOK_ERR_CONFIG, name);
    ck_assert(!geok_is_available());
    assert_ok(geok_configure(name, ""));
    assert_ok(geok_jit_enter(&scope, 0, NULL));
}
END_TEST

START_TEST(refuses_an_unknown_name) {
    assert_fails(geok_configure("GEOK_CACHE", "x"), GEOK_ERR_CONFIG,
                 "GEOK_CACHE_DIR, GEOK_CACHE_PATH");
    assert_fails(geok_configure(NULL, "x"), GEOK_ERR_ARGUMENT, "name is NULL");
}
END_TEST

static bool takes_the_hopper_path(void) {
    geok_scope scope;
    assert_ok(geok_jit_enter(&scope, 0, NULL));
    geok_jit_leave(&scope);
    return scope.hopper;
}

START_TEST(configure_wins_until_it_hands_back) {
    use_fake_gpus("90");
    setenv("GEOK_KERNELS", "portable", 1);
    ck_assert(!takes_the_hopper_path());
    assert_ok(geok_configure("kernels", "auto"));
    ck_assert(takes_the_hopper_path());
    assert_ok(geok_configure("Geok_Kernels", NULL));
    ck_assert(!takes_the_hopper_path());
    assert_ok(geok_configure("kernels", "auto"));
    geok_shutdown();
    ck_assert(!takes_the_hopper_path());
}
END_TEST

START_TEST(the_log_level_silences_a_compile) {
    use_fake_gpus("90");
    assert_ok(geok_configure("log", "warning"));
    assert_ok(launch_on(tiny_kernel(1), 0));
    ck_assert_int_eq(compiles(), 0);
    assert_ok(geok_configure("log", NULL));
    assert_ok(launch_on(tiny_kernel(2), 0));
    ck_assert_int_eq(compiles(), 1);
}
END_TEST

TEST_SUITE(api, settings) {
    ADD_TEST(has_defaults, ON_HOST);
    ADD_LOOP(takes_values_as_people_type_them, ON_HOST, 2);
    ADD_LOOP(refuses_a_bad_value, ON_HOST, GEOK_COUNT(bad_values));
    ADD_TEST(refuses_an_unknown_name, ON_HOST);
    ADD_TEST(configure_wins_until_it_hands_back, ON_HOST);
    ADD_TEST(the_log_level_silences_a_compile, ON_HOST);
}
