/* A first use's steps, with a fault at each of its file calls in turn. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/samples.h"
#include "core/file.h"
#include "support/faults.h"

static geok_cache cache;

/* With `full` the cache holds another entry, which the store has to evict. */
static void start_over(bool full) {
    if (!cache.dir)
        cache = cache_at(test_path("cache"));
    cache.max_size = SAMPLE_BYTES * 2;
    remove_tree(cache.dir);
    if (full)
        assert_ok(store_sample(&cache, 2));
}

static geok_status first_use(void) {
    const geok_cache_key key = sample_key(1);
    find_sample(&cache, 1);
    geok_cache_lock lock = geok_cache_lock_key(&cache, &key, 50);
    const geok_status status = store_sample(&cache, 1);
    geok_cache_unlock(&lock);
    return status;
}

static long calls_of_a_first_use(bool full) {
    start_over(full);
    faults_start((fault_plan){.folder = cache.dir});
    assert_ok(first_use());
    const long calls = faults_stop();
    ck_assert_int_gt(calls, 30);
    return calls;
}

static int lowest_free_fd(void) {
    const int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

static const int errors[] = {ESTALE, ENOSPC, EDQUOT};

START_TEST(a_failing_call_leaves_a_whole_entry_or_none) {
    const bool full = _i & 1, persists = _i & 2;
    const int error = errors[_i / 4], free_fd = lowest_free_fd();
    int failures = 0;
    for (long call = calls_of_a_first_use(full); call > 0; call--) {
        start_over(full);
        faults_start((fault_plan){cache.dir, NULL, call, persists, error, NULL});
        const geok_status status = first_use();
        faults_stop();
        failures += status != GEOK_OK;
        if (status != GEOK_OK)
            assert_fails(status, GEOK_ERR_CACHE, strerror(error));
        ck_assert_int_eq(find_sample(&cache, 1),
                         status == GEOK_OK ? GEOK_CACHE_HIT : GEOK_CACHE_ABSENT);
        ck_assert_msg(count_files(test_path("cache/v1/tmp"), "") == 0,
                      "a fault at call %ld left a file", call);
    }
    ck_assert_int_gt(failures, 0);
    ck_assert_int_eq(lowest_free_fd(), free_fd);
}
END_TEST

START_TEST(a_failing_lookup_is_unreadable_and_never_wrong) {
    start_over(true);
    faults_start((fault_plan){.folder = cache.dir});
    find_sample(&cache, 2);
    int misses = 0;
    for (long call = faults_stop(); call > 0; call--) {
        faults_start((fault_plan){.folder = cache.dir, .first = call, .error = errors[_i]});
        const geok_cache_outcome outcome = find_sample(&cache, 2);
        faults_stop();
        if (outcome == GEOK_CACHE_HIT)
            continue;
        misses++;
        ck_assert_int_eq(outcome, GEOK_CACHE_UNREADABLE);
        assert_contains(geok_last_error(), strerror(errors[_i]));
    }
    ck_assert_int_gt(misses, 5);
}
END_TEST

static void delete_the_cache(void) {
    geok_remove_tree(cache.dir);
}

START_TEST(the_cache_may_be_deleted_at_any_point) {
    for (long call = calls_of_a_first_use(_i); call > 0; call--) {
        start_over(_i);
        faults_start((fault_plan){.folder = cache.dir, .first = call, .action = delete_the_cache});
        assert_ok(first_use());
        faults_stop();
        ck_assert_int_le(find_sample(&cache, 1), GEOK_CACHE_ABSENT);
        ck_assert_int_eq(count_files(test_path("cache/v1/tmp"), ""), 0);
    }
}
END_TEST

static void die(void) {
    raise(SIGKILL);
}

START_TEST(the_process_may_be_killed_at_any_point) {
    for (long call = calls_of_a_first_use(true); call > 0; call--) {
        start_over(true);
        const pid_t child = fork();
        if (child == 0) {
            faults_start((fault_plan){.folder = cache.dir, .first = call, .action = die});
            _exit(first_use());
        }
        int status;
        ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
        ck_assert_int_le(find_sample(&cache, 1), GEOK_CACHE_ABSENT);
        const geok_cache_key key = sample_key(1);
        geok_cache_lock lock = geok_cache_lock_key(&cache, &key, 0);
        ck_assert_ptr_nonnull(lock.path);
        assert_ok(store_sample(&cache, 1));
        geok_cache_unlock(&lock);
        ck_assert(has_sample(&cache, 1));
    }
}
END_TEST

START_TEST(a_file_system_without_fsync_will_do) {
    start_over(false);
    faults_start((fault_plan){.folder = cache.dir, .call = "fsync", .first = 1, .error = EINVAL});
    assert_ok(first_use());
    ck_assert_int_eq(faults_stop(), 1);
    ck_assert(has_sample(&cache, 1));
}
END_TEST

START_TEST(a_file_in_the_caches_place_is_left_alone) {
    const geok_cache file = cache_at(test_path("file"));
    put_text(file.dir, "mine");
    ck_assert_int_eq(find_sample(&file, 1), GEOK_CACHE_ABSENT);
    assert_fails(store_sample(&file, 1), GEOK_ERR_CACHE, "Not a directory");
    ck_assert_int_eq(count_files(test_folder(), "file"), 1);
}
END_TEST

TEST_SUITE(cache, faults) {
    ADD_LOOP(a_failing_call_leaves_a_whole_entry_or_none, ON_HOST, 4 * GEOK_COUNT(errors));
    ADD_LOOP(a_failing_lookup_is_unreadable_and_never_wrong, ON_HOST, GEOK_COUNT(errors));
    ADD_LOOP(the_cache_may_be_deleted_at_any_point, ON_HOST, 2);
    ADD_TEST(the_process_may_be_killed_at_any_point, ON_HOST);
    ADD_TEST(a_file_system_without_fsync_will_do, ON_HOST);
    ADD_TEST(a_file_in_the_caches_place_is_left_alone, ON_HOST);
}
