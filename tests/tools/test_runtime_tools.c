/* geok_precompile and geok_diagnostics, as programs, and shipping a cache with them. kv_append is
 * the op with the least to compile. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/fake_gpu.h"
#include "support/files.h"
#include "support/process.h"
#include "workloads/workload.h"

#define PRECOMPILE(...) RUN_BUILT("bin/geok_precompile", __VA_ARGS__)
#define DIAGNOSE(...) RUN_BUILT("bin/geok_diagnostics", __VA_ARGS__)

static ran exits(int status, ran tool) {
    ck_assert_msg(tool.status == status, "exit status %d: %.1000s%.1000s", tool.status, tool.out,
                  tool.err);
    return tool;
}

static long json_integer(const char *json, const char *key) {
    char quoted[64];
    snprintf(quoted, sizeof quoted, "\"%s\": ", key);
    assert_contains(json, quoted);
    return strtol(strstr(json, quoted) + strlen(quoted), NULL, 10);
}

START_TEST(both_have_help_and_a_version) {
    const char *tool = _i == 0 ? "bin/geok_precompile" : "bin/geok_diagnostics";
    const char *help = exits(0, RUN_BUILT(tool, "--help")).out;
    assert_contains(help, "--only OP,...");
    assert_contains(help, "--json");
    const char *version = exits(0, RUN_BUILT(tool, "--version")).out;
    assert_contains(version, geok_version());
    const ran full =
        exits(1, RUN("sh", "-c", "\"$0\" --version >/dev/full", test_build_path(tool)));
    assert_contains(full.err, "cannot write the output");
}
END_TEST

static const char *const bad_usage[][4] = {
    {"bin/geok_precompile", "--arch", "sm_75", "--arch: "},
    {"bin/geok_precompile", "--arch", "--json", "--arch needs a value"},
    {"bin/geok_precompile", "--arch=80", "90", "\"90\" is not an option"},
    {"bin/geok_precompile", "--only", "softmax", "the ops are bnpo_loss"},
    {"bin/geok_precompile", "--jobs", "-1", "--jobs is \"-1\""},
    {"bin/geok_precompile", "-j4x", "--json", "--jobs is \"4x\""},
    {"bin/geok_precompile", "--cuda", "11", "from 12 on"},
    {"bin/geok_precompile", "--cuda", "twelve", "--cuda is \"twelve\""},
    {"bin/geok_precompile", "--cache-dir=", "--json", "--cache-dir needs a value"},
    {"bin/geok_diagnostics", "--json=1", "--json", "takes no value"},
    {"bin/geok_diagnostics", "--json", "--verbose", "no option --verbose"},
    {"bin/geok_diagnostics", "--only", "softmax", "no op \"softmax\""},
    {"bin/geok_precompile", "--only", "own", "known to that application alone"},
};

START_TEST(bad_usage_exits_with_2) {
    const ran tool = exits(2, RUN_BUILT(bad_usage[_i][0], bad_usage[_i][1], bad_usage[_i][2]));
    assert_contains(tool.err, bad_usage[_i][3]);
    ck_assert_str_eq(tool.out, "");
}
END_TEST

START_TEST(precompiles_once_however_the_target_is_spelt) {
    use_fake_gpus("90");
    ran tool = exits(0, PRECOMPILE("--arch", "9.0+PTX", "--only", "kv_append", "--json", "-j2"));
    const long total = json_integer(tool.out, "total");
    ck_assert(total > 0 && json_integer(tool.out, "compiled") == total);
    ck_assert(json_integer(tool.out, "cached") == 0 && json_integer(tool.out, "failed") == 0);
    ck_assert_int_ge(json_integer(tool.out, "min_driver"), 12000);
    ck_assert_str_eq(tool.err, "");

    static const char *const spellings[] = {"sm_90a", "SM90", "90", "sm_90;9.0 90a", "native"};
    for (size_t i = 0; i < GEOK_COUNT(spellings); i++) {
        tool = exits(0, PRECOMPILE("--arch", spellings[i], "--only=KV-append", "--json"));
        ck_assert(json_integer(tool.out, "cached") == total &&
                  json_integer(tool.out, "total") == total);
    }
    tool = exits(
        0, PRECOMPILE("--only", "kv_append", "--arch", "90", "--arch", "80", "--cuda", "13.0"));
    assert_contains(tool.out, "for sm_80, sm_90a: ");
    assert_contains(tool.out, "min_driver: CUDA 1");
    assert_contains(tool.out, test_cache());
}
END_TEST

START_TEST(precompile_reports_failure) {
    use_fake_gpus("");
    ran tool = exits(1, PRECOMPILE("--json"));
    assert_contains(tool.err, "geok_precompile --arch sm_90a");
    assert_contains(tool.out, "\"ok\": false");
    tool = exits(1, PRECOMPILE("--arch", "90", "--cache-dir", "/dev/null/x", "--json"));
    ck_assert(json_integer(tool.out, "failed") > 0 && json_integer(tool.out, "compiled") == 0);
    assert_contains(tool.err, "/dev/null/x");
    assert_contains(tool.err, "--cache-dir"); /* which outranks GEOK_CACHE_DIR */
}
END_TEST

START_TEST(precompile_draws_a_bar_on_a_terminal) {
    use_fresh_settings();
    setenv("TERM", "xterm", 1);
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    const int kept_open = open(ptsname(terminal), O_RDWR | O_NOCTTY);
    exits(0, RUN("sh", "-c", "\"$0\" --arch 90 --only kv_append 2>\"$1\"",
                 test_build_path("bin/geok_precompile"), ptsname(terminal)));
    char drawn[4096] = "";
    ck_assert_int_gt(read(terminal, drawn, sizeof drawn - 1), 0);
    assert_contains(drawn, "\r[########################] ");
    close(kept_open);
}
END_TEST

START_TEST(diagnostics_gives_the_version_of_a_driver_that_fails) {
    use_fake_gpus("90");
    setenv("FAKE_CUDA_VERSION", "12040", 1);
    setenv("FAKE_CUDA_FAIL", "cuInit=803", 1);
    const char *json = exits(1, DIAGNOSE("--json")).out;
    ck_assert_int_eq(json_integer(json, "driver"), 12040);
    ck_assert_int_eq(json_integer(json, "status"), GEOK_ERR_NO_DRIVER);
    assert_contains(json, "does not match the kernel module");
}
END_TEST

/* The fake driver runs no kernel, so every result is wrong: the self-test must notice. */
START_TEST(the_self_test_compares_results) {
    use_fake_gpus("90");
    const char *json = exits(0, DIAGNOSE("--json")).out;
    assert_contains(json, "\"usable\": true");
    ck_assert(!strstr(json, "self_test") && !file_exists(test_cache()));
    ran tool = exits(1, DIAGNOSE("--self-test", "--only", "kv_append"));
    assert_contains(tool.out, "self-test kv_append on GPU 0: FAILED");
    ck_assert_ptr_null(strstr(tool.out, "self-test rmsnorm"));
    tool = exits(1, DIAGNOSE("--self-test", "--only", "kv_append", "--json"));
    assert_contains(tool.out, "\"self_test_passed\": false");
    setenv("FAKE_CUDA_GPUS", "", 1);
    assert_contains(exits(1, DIAGNOSE("--self-test")).out, "self-test not run");
}
END_TEST

static bool serves_as_another_user(void *user) {
    (void)user;
    drop_privileges();
    trial *t = trial_new(GEOK_CUDA(0), 1);
    workload_kv_append.build_self_test(t);
    return geok_preload(GEOK_CUDA(0), "kv_append") == GEOK_OK && trial_run(t) == GEOK_OK;
}

START_TEST(a_cache_ships_to_a_machine_with_no_compiler) {
    use_fake_gpus("90");
    setenv("FAKE_CUDA_GPUS", "", 1);
    exits(0,
          PRECOMPILE("--arch", "sm_90a", "--only", "kv_append", "--cache-dir", test_path("built")));
    const char *shipped = test_path("im age/k\xc3\xa4sch\xc3\xa9");
    exits(0, RUN("mkdir", test_path("im age")));
    exits(0, RUN("cp", "-r", test_path("built"), shipped));
    remove_tree(test_path("built"));
    exits(0, RUN("chmod", "-R", "a-w", shipped));

    setenv("FAKE_CUDA_GPUS", "90", 1);
    setenv("GEOK_CACHE_PATH", shipped, 1);
    setenv("GEOK_CACHE_DIR", "/dev/null/cache", 1);
    setenv("GEOK_COMPILER", "none", 1);
    ck_assert_int_eq(finish_child(start_child(serves_as_another_user, NULL)), 0);
    ck_assert_int_eq(compiles() + warnings(), 0);
    const char *json = exits(0, DIAGNOSE("--only", "kv_append", "--json")).out;
    assert_contains(json, "\"already_compiled\": true");
    exits(0, PRECOMPILE("--only", "kv_append"));
    json = exits(1, DIAGNOSE("--only", "kv_append,reverse_kl", "--json")).out;
    assert_contains(json, "\"incomplete_ops\": [\n        \"reverse_kl\"\n");
    /* A folder to be shipped must be filled, whatever the layers hold. */
    exits(1, PRECOMPILE("--only", "kv_append", "--cache-dir", test_path("other")));
    exits(0, RUN("chmod", "-R", "u+w", shipped));
}
END_TEST

TEST_SUITE(tools, runtime_tools) {
    ADD_LOOP(both_have_help_and_a_version, ON_HOST, 2);
    ADD_LOOP(bad_usage_exits_with_2, ON_HOST, GEOK_COUNT(bad_usage));
    ADD_TEST(precompiles_once_however_the_target_is_spelt, ON_HOST);
    ADD_TEST(precompile_reports_failure, ON_HOST);
    ADD_TEST(precompile_draws_a_bar_on_a_terminal, ON_HOST);
    ADD_TEST(diagnostics_gives_the_version_of_a_driver_that_fails, ON_HOST);
    ADD_TEST(the_self_test_compares_results, ON_HOST);
    ADD_TEST(a_cache_ships_to_a_machine_with_no_compiler, ON_HOST);
}
