/* What a cluster does to a cache, from end to end: real processes and files, and the fake driver.
 */
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "cache/cache.h"
#include "core/log.h"
#include "jit/setup.h"
#include "support/fake_gpu.h"
#include "support/faults.h"
#include "support/files.h"
#include "support/process.h"

#define PROCESSES 32
#define KERNELS 4

static bool launches(void *kernel) {
    return launch_on(kernel, 0) == GEOK_OK;
}

static bool launches_without_compiling(void *kernel) {
    return geok_configure("GEOK_COMPILER", "none") == GEOK_OK && launches(kernel);
}

static void in_a_process(bool (*work)(void *), void *user) {
    ck_assert_int_eq(finish_child(start_child(work, user)), 0);
}

/* Loads the compiler in this process, without CUDA, so that each child need not. */
static void load_compiler(void) {
    geok_setup *setup = NULL;
    const geok_compiler *compiler = NULL;
    assert_ok(geok_setup_acquire(&setup));
    assert_ok(geok_setup_choose(setup, (geok_compiler_need){0}, &compiler, NULL));
    geok_setup_release(setup);
}

typedef struct start_line {
    int pipe[2];
    int first_kernel;
} start_line;

static bool await_start(const start_line *line) {
    char nothing = 0;
    close(line->pipe[1]);
    return read(line->pipe[0], &nothing, 1) == 0;
}

static bool race_to_launch(void *user) {
    const start_line *line = user;
    bool succeeded = await_start(line);
    for (int i = 0; i < KERNELS; i++)
        succeeded &= launches(tiny_kernel((line->first_kernel + i) % KERNELS));
    return succeeded;
}

/* It logs a line for each kernel that it compiled, as a first use does. */
static bool race_to_precompile(void *user) {
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    for (int i = 0; i < KERNELS; i++)
        tiny_kernel(i);
    const bool succeeded = await_start(user) && precompile_own("90", &result) == GEOK_OK;
    for (size_t i = 0; i < result.compiled; i++)
        geok_log(GEOK_LOG_INFO, "compiling tiny");
    return succeeded && result.compiled + result.cached == KERNELS;
}

START_TEST(many_processes_compile_each_kernel_once) {
    use_fake_gpus("90");
    start_line line = {0};
    pid_t children[PROCESSES];
    ck_assert_int_eq(pipe(line.pipe), 0);
    for (int i = 0; i < PROCESSES; i++, line.first_kernel++)
        children[i] = start_child(i % 4 < _i * 2 ? race_to_precompile : race_to_launch, &line);
    close(line.pipe[1]);
    for (int i = 0; i < PROCESSES; i++)
        ck_assert_int_eq(finish_child(children[i]), 0);
    ck_assert_int_eq(logged(GEOK_LOG_INFO, "compiling tiny"), KERNELS);
    ck_assert_int_eq(warnings(), 0);
    ck_assert_int_eq(count_files(test_cache(), ".geok"), KERNELS);
    ck_assert_int_eq(count_files(test_cache(), ".tmp") + count_files(test_cache(), ".lock"), 0);
}
END_TEST

static int fatal_signal;
static long fatal_call;

static void raise_fatal_signal(void) {
    raise(fatal_signal);
}

static bool launches_until_struck(void *kernel) {
    faults_start(
        (fault_plan){.folder = test_cache(), .first = fatal_call, .action = raise_fatal_signal});
    return launches(kernel);
}

/* As if the holders had had their locks for that long. */
static void age_locks(int seconds) {
    glob_t locks;
    if (glob(test_path("cache/*/*/*.lock"), 0, NULL, &locks) != 0)
        return;
    for (size_t i = 0; i < locks.gl_pathc; i++)
        set_age(locks.gl_pathv[i], seconds);
    globfree(&locks);
}

/* A process is killed, or stopped, before each of its file calls in turn. Another must finish. */
START_TEST(survives_the_compiling_process) {
    use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    load_compiler();
    fatal_signal = _i == 0 ? SIGKILL : SIGSTOP;
    for (fatal_call = 1;; fatal_call++) {
        const pid_t victim = start_child(launches_until_struck, kernel);
        int how = 0;
        ck_assert_int_eq(waitpid(victim, &how, WUNTRACED), victim);
        if (how == 0)
            break;
        if (WIFSTOPPED(how))
            age_locks(GEOK_CACHE_LOCK_WAIT_MS / 1000 + 1);
        const uint64_t start = uv_hrtime();
        const int other = finish_child(start_child(launches, kernel));
        const uint64_t waited_ms = (uv_hrtime() - start) / 1000000;
        if (WIFSTOPPED(how))
            ck_assert(kill(victim, SIGCONT) == 0 && finish_child(victim) == 0);
        ck_assert_msg(other == 0 && waited_ms < GEOK_CACHE_LOCK_WAIT_MS / 2, "at call %ld",
                      fatal_call);
        in_a_process(launches_without_compiling, kernel);
        remove_tree(test_cache());
    }
    ck_assert_int_gt(fatal_call, 10);
    ck_assert_int_eq(warnings(), 0);
    ck_assert(_i == 0 || logged(GEOK_LOG_INFO, "waiting up to 20 s") > 0);
}
END_TEST

static void delete_cache(void) {
    remove_tree(test_cache());
}

static const struct {
    const char *call;
    int error;
    void (*action)(void);
} troubles[] = {{NULL, ESTALE, NULL},
                {NULL, ENOSPC, NULL},
                {NULL, EDQUOT, NULL},
                {"flock", ENOLCK, NULL},
                {NULL, 0, delete_cache}};

/* The trouble starts at each file call in turn and then lasts, through two first uses. The three
 * errors take turns, since they are handled alike. */
START_TEST(runs_whatever_the_file_system_does) {
    use_fake_gpus("90");
    geok_kernel *kernels[] = {tiny_kernel(1), tiny_kernel(2)};
    const long step = troubles[_i].call || troubles[_i].action ? 1 : 3;
    faults_start((fault_plan){.folder = test_cache(), .call = troubles[_i].call});
    assert_ok(launch_on(kernels[0], 0));
    const long calls = faults_stop();
    ck_assert_int_ge(calls, step);
    for (long first = 1 + _i % step; first <= calls; first += step) {
        geok_shutdown();
        remove_tree(test_cache());
        const int warned = warnings();
        faults_start((fault_plan){test_cache(), troubles[_i].call, first, !troubles[_i].action,
                                  troubles[_i].error, troubles[_i].action});
        ck_assert_msg(launches(kernels[0]) && launches(kernels[1]), "at call %ld: %s", first,
                      geok_last_error());
        faults_stop();
        if (troubles[_i].action)
            ck_assert_int_le(warnings() - warned, 1);
        else
            ck_assert_int_eq(warnings() - warned, 1);
        ck_assert_int_eq(count_files(test_cache(), ".tmp"), 0);
    }
}
END_TEST

START_TEST(precompiles_without_locks_after_one_warning) {
    use_fresh_settings();
    tiny_kernel(1);
    tiny_kernel(2);
    faults_start((fault_plan){test_cache(), "flock", 1, true, ENOSYS, NULL});
    assert_ok(precompile_own("90", NULL));
    faults_stop();
    ck_assert(warnings() == 1 && logged(GEOK_LOG_WARNING, "no working file locks") == 1);
    ck_assert(count_files(test_cache(), ".geok") == 2 && count_files(test_cache(), ".lock") == 0);
}
END_TEST

START_TEST(runs_from_memory_without_a_home) {
    const fake_driver *fake = use_fake_gpus("90");
    unsetenv("GEOK_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    if (_i == 1) {
        ck_assert_int_eq(mkdir(test_path("home"), 0555), 0);
        setenv("HOME", test_path("home"), 1);
        load_compiler();
        drop_privileges();
    }
    for (int i = 0; i < 4; i++)
        assert_ok(launch_on(tiny_kernel(i % 2), 0));
    ck_assert(fake->launches == 4 && compiles() == 2);
    ck_assert_int_eq(warnings(), 1);
    ck_assert_int_eq(logged(GEOK_LOG_WARNING, "GEOK_CACHE_DIR"), 1);
    assert_fails(precompile_own("90", NULL), GEOK_ERR_CACHE, "GEOK_CACHE_DIR");
}
END_TEST

static const char *only_entry(void) {
    glob_t entries;
    ck_assert(glob(test_path("cache/*/*/*/*.geok"), 0, NULL, &entries) == 0 &&
              entries.gl_pathc == 1);
    const char *path = test_path("%s", entries.gl_pathv[0] + strlen(test_folder()) + 1);
    globfree(&entries);
    return path;
}

START_TEST(the_driver_never_sees_a_damaged_entry) {
    const fake_driver *fake = use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    assert_ok(precompile_own("90", NULL));
    size_t size = 0;
    char *bytes = get_file(only_entry(), &size);
    bytes[size - 20] = (char)(bytes[size - 20] ^ _i);
    put_file(only_entry(), bytes, _i == 0 ? size - 1 : size);
    free(bytes);

    assert_ok(geok_configure("GEOK_COMPILER", "none"));
    assert_fails(launch_on(kernel, 0), GEOK_ERR_CACHE, only_entry());
    ck_assert_int_eq(fake->loads, 0);
    assert_ok(geok_configure("GEOK_COMPILER", NULL));
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_eq(logged(GEOK_LOG_WARNING, "being rebuilt"), 1);
    geok_shutdown();
    ck_assert(launches_without_compiling(kernel));
}
END_TEST

START_TEST(a_world_writable_cache_is_loaded_only_on_trust) {
    use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    assert_ok(precompile_own("90", NULL));
    ck_assert_int_eq(chmod(test_cache(), 0777), 0);
    assert_ok(launch_on(kernel, 0));
    ck_assert(logged(GEOK_LOG_INFO, "compiling tiny") == 1 && warnings() == 1);
    ck_assert_int_eq(logged(GEOK_LOG_WARNING, "GEOK_CACHE_TRUST"), 1);
    geok_shutdown();
    assert_ok(geok_configure("GEOK_COMPILER", "none"));
    assert_fails(launch_on(kernel, 0), GEOK_ERR_CACHE, "GEOK_CACHE_TRUST");
    assert_ok(geok_configure("GEOK_CACHE_TRUST", "1"));
    assert_ok(launch_on(kernel, 0));
}
END_TEST

TEST_SUITE(jit, faults) {
    ADD_LOOP(many_processes_compile_each_kernel_once, ON_HOST, 2);
    ADD_LOOP(survives_the_compiling_process, ON_HOST, 2);
    ADD_LOOP(runs_whatever_the_file_system_does, ON_HOST, GEOK_COUNT(troubles));
    ADD_TEST(precompiles_without_locks_after_one_warning, ON_HOST);
    ADD_LOOP(runs_from_memory_without_a_home, ON_HOST, 2);
    ADD_LOOP(the_driver_never_sees_a_damaged_entry, ON_HOST, 2);
    ADD_TEST(a_world_writable_cache_is_loaded_only_on_trust, ON_HOST);
}
