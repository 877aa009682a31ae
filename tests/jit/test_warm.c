/* A warm call does no allocation, formatting, locking, hashing, file access or synchronisation. The
 * linker sends the library's calls of the functions below through these counters. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>
#include <uv.h>

#include "core/sha256.h"
#include "support/fake_gpu.h"
#include "workloads/workload.h"

static _Thread_local int slow_calls;
static _Thread_local const char *latest_call = "";

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations
#define COUNTED(type, name, parameters, statement) \
    type __real_##name parameters;                 \
    type __wrap_##name parameters {                \
        slow_calls++;                              \
        latest_call = #name;                       \
        statement;                                 \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
COUNTED(void *, malloc, (size_t size), return __real_malloc(size))
COUNTED(void *, calloc, (size_t count, size_t size), return __real_calloc(count, size))
COUNTED(void *, realloc, (void *memory, size_t size), return __real_realloc(memory, size))
COUNTED(char *, strdup, (const char *text), return __real_strdup(text))
COUNTED(void, uv_mutex_lock, (uv_mutex_t *lock), __real_uv_mutex_lock(lock))
COUNTED(void, geok_sha256_add, (geok_sha256 *hash, const void *bytes, size_t count),
        __real_geok_sha256_add(hash, bytes, count))
COUNTED(int, vsnprintf, (char *text, size_t size, const char *format, va_list args),
        return __real_vsnprintf(text, size, format, args))
// clang-format on

int __wrap_snprintf(char *text, size_t size, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int length = __wrap_vsnprintf(text, size, format, args);
    va_end(args);
    return length;
}

/* Reports any use of the cache's folder, or of what is directly in it. */
static int watch_cache(void) {
    const int watch = inotify_init1(IN_NONBLOCK);
    ck_assert_int_ge(inotify_add_watch(watch, test_cache(), IN_ALL_EVENTS), 0);
    return watch;
}

static bool was_touched(int watch) {
    char events[4096];
    const bool touched = read(watch, events, sizeof events) > 0;
    close(watch);
    return touched;
}

static void expect_warm(const workload *load, fake_driver *fake) {
    trial *t = trial_new(GEOK_CUDA(0), 1);
    load->build_self_test(t);
    assert_ok(trial_run(t));

    const int watch = watch_cache();
    const int launches = fake->launches;
    const int slow_driver_calls =
        fake->loads + fake->attributes_set + fake->occupancy_queries + fake->synchronizations;
    slow_calls = 0;
    const geok_status status = trial_launch(t, NULL);
    const int counted = slow_calls;
    ck_assert_msg(counted == 0, "a warm %s called %s", load->op, latest_call);
    assert_ok(status);
    ck_assert(!was_touched(watch));
    ck_assert_int_gt(fake->launches, launches);
    ck_assert_int_eq(fake->loads + fake->attributes_set + fake->occupancy_queries +
                         fake->synchronizations,
                     slow_driver_calls);
    trial_free(t);
}

START_TEST(ops_do_nothing_slow) {
    fake_driver *fake = use_fake_gpus("90");
    for (const workload *const *load = workloads; *load; load++)
        expect_warm(*load, fake);
}
END_TEST

START_TEST(own_kernels_do_nothing_slow) {
    fake_driver *fake = use_fake_gpus("90");
    fake->push_new_context(0);
    geok_kernel *kernel = tiny_kernel(1);
    assert_ok(launch_on(kernel, 0));

    int watch = watch_cache();
    const int driver_calls = fake->calls;
    slow_calls = 0;
    const geok_status status = launch_on(kernel, 0);
    const int counted = slow_calls;
    ck_assert_int_eq(counted, 0);
    assert_ok(status);
    ck_assert(!was_touched(watch));
    /* Which context, which GPU, and the launch. */
    ck_assert_int_eq(fake->calls - driver_calls, 3);
    ck_assert(!fake->last.extended);

    /* A first use trips both detectors. */
    kernel = tiny_kernel(2);
    watch = watch_cache();
    slow_calls = 0;
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_gt(slow_calls, 0);
    ck_assert(was_touched(watch));
}
END_TEST

TEST_SUITE(jit, warm) {
    ADD_TEST(ops_do_nothing_slow, ON_HOST);
    ADD_TEST(own_kernels_do_nothing_slow, ON_HOST);
}
