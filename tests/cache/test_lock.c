#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "cache/samples.h"
#include "support/faults.h"

static geok_cache_lock lock_sample(int number, int wait_ms) {
    const geok_cache cache = cache_at(test_folder());
    const geok_cache_key key = sample_key(number);
    return geok_cache_lock_key(&cache, &key, wait_ms);
}

static int64_t now_ms(void) {
    return (int64_t)(uv_hrtime() / 1000000);
}

/* A process that has taken sample 1's lock, and is stopped. */
static pid_t stopped_holder(void) {
    test_folder();
    const pid_t child = fork();
    if (child == 0) {
        if (lock_sample(1, 0).path)
            raise(SIGSTOP);
        _exit(1);
    }
    int status;
    ck_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    return child;
}

static void end(pid_t child) {
    ck_assert(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

START_TEST(the_wait_for_a_stopped_holder_is_bounded) {
    const pid_t holder = stopped_holder();
    int64_t start = now_ms();
    geok_cache_lock lock = lock_sample(1, 100);
    const int64_t waited = now_ms() - start;

    const geok_cache_key key = sample_key(1);
    set_age(test_path("v1/tmp/%s.lock", geok_key_format(&key).text),
            GEOK_CACHE_LOCK_WAIT_MS / 1000 + 2);
    start = now_ms();
    geok_cache_lock late = lock_sample(1, GEOK_CACHE_LOCK_WAIT_MS);
    const int64_t waited_late = now_ms() - start;
    geok_cache_lock other = lock_sample(2, 0);
    end(holder);

    ck_assert(!lock.path && lock.busy && waited >= 100 && waited < 5000);
    ck_assert(!late.path && late.busy && waited_late < 5000);
    ck_assert_ptr_nonnull(other.path);
    geok_cache_unlock(&lock);
    geok_cache_unlock(&other);
    ck_assert_int_eq(count_files(test_folder(), ".lock"), 1);
}
END_TEST

START_TEST(a_killed_holder_frees_the_lock) {
    end(stopped_holder());
    geok_cache_lock lock = lock_sample(1, 0);
    ck_assert_ptr_nonnull(lock.path);
    geok_cache_unlock(&lock);
    ck_assert_int_eq(count_files(test_folder(), ""), 0);
}
END_TEST

START_TEST(a_forked_child_does_not_keep_the_lock) {
    geok_cache_lock lock = lock_sample(1, 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(pause());
    faults_start(
        (fault_plan){.folder = test_folder(), .call = "unlink", .first = 1, .error = ESTALE});
    geok_cache_unlock(&lock);
    faults_stop();
    lock = lock_sample(1, 0);
    end(child);
    ck_assert_ptr_nonnull(lock.path);
    geok_cache_unlock(&lock);
}
END_TEST

START_TEST(without_lock_support_nobody_waits) {
    const int errors[] = {ENOLCK, ENOSYS, ENOTSUP};
    faults_start((fault_plan){.folder = test_folder(),
                              .call = "flock",
                              .first = 1,
                              .persists = true,
                              .error = errors[_i]});
    geok_cache_lock lock = lock_sample(1, GEOK_CACHE_LOCK_WAIT_MS);
    ck_assert(!lock.path && !lock.busy && lock.unsupported);
    assert_contains(geok_last_error(), "no working file locks");
    const geok_cache cache = cache_at(test_folder());
    assert_ok(store_sample(&cache, 1));
    geok_cache_unlock(&lock);
    ck_assert_int_eq(faults_stop(), 1);
    ck_assert_int_eq(count_files(test_path("v1/tmp"), ""), 0);
}
END_TEST

#define WORKERS 8
#define KEYS 20

static void build_what_is_missing(void *builds) {
    const geok_cache cache = cache_at(test_folder());
    for (int i = 0; i < KEYS; i++) {
        geok_cache_lock lock = lock_sample(i, GEOK_CACHE_LOCK_WAIT_MS);
        if (!has_sample(&cache, i) && store_sample(&cache, i) == GEOK_OK)
            ++*(_Atomic int *)builds;
        geok_cache_unlock(&lock);
    }
}

START_TEST(each_key_is_built_once) {
    _Atomic int builds = 0;
    uv_thread_t threads[WORKERS];
    test_folder();
    for (int i = 0; i < WORKERS; i++)
        ck_assert_int_eq(uv_thread_create(&threads[i], build_what_is_missing, (void *)&builds), 0);
    for (int i = 0; i < WORKERS; i++)
        uv_thread_join(&threads[i]);
    ck_assert_int_eq(builds, KEYS);
    ck_assert_int_eq(count_files(test_path("v1/tmp"), ""), 0);
}
END_TEST

TEST_SUITE(cache, lock) {
    ADD_TEST(the_wait_for_a_stopped_holder_is_bounded, ON_HOST);
    ADD_TEST(a_killed_holder_frees_the_lock, ON_HOST);
    ADD_TEST(a_forked_child_does_not_keep_the_lock, ON_HOST);
    ADD_LOOP(without_lock_support_nobody_waits, ON_HOST, 3);
    ADD_TEST(each_key_is_built_once, ON_HOST);
}
