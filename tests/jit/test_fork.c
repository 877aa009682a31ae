/* Hosts that fork, or that may start no more threads. */
#include <signal.h>
#include <unistd.h>
#include <uv.h>

#include "jit/setup.h"
#include "support/fake_gpu.h"
#include "support/process.h"

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

static bool precompiles_and_launches(void *kernel) {
    signal(SIGALRM, SIG_DFL);
    alarm(60);
    return launch_on(kernel, 0) == GEOK_OK && launch_on(tiny_kernel(100), 0) == GEOK_OK &&
           precompile_own("80", NULL) == GEOK_OK;
}

START_TEST(a_child_works_after_a_precompile_for_named_targets) {
    const fake_driver *fake = use_fake_gpus("90");
    const struct sigaction mine = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction before;
    struct sigaction after;
    ck_assert(sigaction(SIGINT, &mine, NULL) == 0 && sigaction(SIGINT, NULL, &before) == 0);
    geok_kernel *kernel = tiny_kernel(1);
    tiny_kernel(2);
    assert_ok(precompile_own("90", NULL));
    ck_assert_int_eq(sigaction(SIGINT, NULL, &after), 0);
    ck_assert(after.sa_sigaction == on_signal && after.sa_flags == before.sa_flags);
    ck_assert_int_eq(fake->inits, 0);
    ck_assert_int_eq(finish_child(start_child(precompiles_and_launches, kernel)), 0);
}
END_TEST

/* The sanitizers do not survive the fork of a process with several threads: AddressSanitizer's
 * allocator can stay locked in the child, and ThreadSanitizer refuses to go on. */
#ifndef SANITIZED
static atomic_int precompiled;

static void precompile_in_background(void *argument) {
    (void)argument;
    precompiled = precompile_own("90", NULL) == GEOK_OK ? 1 : -1;
}

/* The forks fall on the search for a compiler, on compiles and on stores. */
START_TEST(a_child_works_when_forked_during_a_compile) {
    use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(0);
    for (int i = 1; i < 8; i++)
        tiny_kernel(i);
    uv_thread_t thread;
    pid_t children[6];
    size_t count = 0;
    ck_assert_int_eq(uv_thread_create(&thread, precompile_in_background, NULL), 0);
    do {
        children[count++] = start_child(precompiles_and_launches, kernel);
        uv_sleep(1U << count);
    } while (count < GEOK_COUNT(children) && !precompiled);
    uv_thread_join(&thread);
    ck_assert_int_eq(precompiled, 1);
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(finish_child(children[i]), 0);
}
END_TEST

static uv_sem_t choosing, forked;

static geok_status dawdle(geok_compilers *compilers, void *user) {
    (void)compilers, (void)user;
    uv_sem_post(&choosing);
    uv_sem_wait(&forked);
    return GEOK_OK;
}

static void hold_the_compilers(void *setup) {
    geok_setup_with_compilers(setup, dawdle, NULL);
}

START_TEST(a_child_does_not_wait_for_its_parents_threads) {
    use_fake_gpus("90");
    geok_setup *setup = NULL;
    uv_thread_t thread;
    assert_ok(geok_setup_acquire(&setup));
    ck_assert(uv_sem_init(&choosing, 0) == 0 && uv_sem_init(&forked, 0) == 0);
    ck_assert_int_eq(uv_thread_create(&thread, hold_the_compilers, setup), 0);
    uv_sem_wait(&choosing);
    ck_assert_int_eq(finish_child(start_child(precompiles_and_launches, tiny_kernel(1))), 0);
    uv_sem_post(&forked);
    uv_thread_join(&thread);
    geok_setup_release(setup);
}
END_TEST
#endif

/* The linker sends the library's attempts to start a thread here. */
static atomic_int threads_left = INT32_MAX;
static atomic_int threads_refused;

int __real_uv_thread_create_ex(uv_thread_t *thread, const uv_thread_options_t *options,
                               uv_thread_cb entry, void *argument);
int __wrap_uv_thread_create_ex(uv_thread_t *thread, const uv_thread_options_t *options,
                               uv_thread_cb entry, void *argument) {
    if (threads_left-- > 0)
        return __real_uv_thread_create_ex(thread, options, entry, argument);
    threads_refused++;
    return UV_EAGAIN;
}

START_TEST(precompiles_when_threads_run_out) {
    use_fresh_settings();
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    options.targets = "80,90";
    options.ops = "own";
    options.jobs = 4;
    options.result = &result;
    tiny_kernel(1);
    tiny_kernel(2);
    threads_left = _i;
    assert_ok(geok_precompile(&options));
    ck_assert_uint_eq(result.compiled, 4);
    ck_assert_int_gt(threads_refused, 0);
}
END_TEST

TEST_SUITE(jit, fork) {
    ADD_TEST(a_child_works_after_a_precompile_for_named_targets, ON_HOST);
#ifndef SANITIZED
    ADD_TEST(a_child_works_when_forked_during_a_compile, ON_HOST);
    ADD_TEST(a_child_does_not_wait_for_its_parents_threads, ON_HOST);
#endif
    ADD_LOOP(precompiles_when_threads_run_out, ON_HOST, 2);
}
