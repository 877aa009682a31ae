/* How a test file joins the runner. tests/ops/test_rmsnorm.c ends with
 *
 *     TEST_SUITE(ops, rmsnorm) {
 *         ADD_TEST(refuses_a_wrong_shape, ON_HOST);
 *         ADD_LOOP(matches_the_table, ON_BOTH, GEOK_COUNT(cases));
 *     }
 */
#ifndef GEOK_TESTS_SUITE_H
#define GEOK_TESTS_SUITE_H

#include <check.h>
#include <string.h>

#include <geok/geok.h>

#include "core/error.h"

enum test_place {
    /* In a process of its own, in which geok has not started. It may change the environment. */
    ON_HOST = 1,
    /* On GPU 0, once for each kernel path, all in one process. Skipped where there is no GPU. */
    ON_GPU = 2,
    ON_BOTH = ON_HOST | ON_GPU,
    /* Added to one of those for a test too large for --quick, as under compute-sanitizer. */
    SLOW = 4
};

void suite_add(const TTest *test, unsigned place, int loops);

#define TEST_SUITE(folder, name) void suite_##folder##_##name(void)
#define ADD_TEST(test, place) suite_add(test, place, 1)
#define ADD_LOOP(test, place, loops) suite_add(test, place, (int)(loops))

/* Where the running test's tensors go: GEOK_HOST, or GEOK_CUDA(0) in a GPU pass. */
geok_device test_device(void);

/* The absolute path of a file in the build folder, such as "bin/geok_cache". It is never freed. */
const char *test_build_path(const char *relative);

/* An empty folder for this ON_HOST test alone, removed when the run ends. */
const char *test_folder(void);

#define assert_ok(call)                                                              \
    do {                                                                             \
        const geok_status returned = (call);                                         \
        ck_assert_msg(returned == GEOK_OK, "%s: %.2000s", #call, geok_last_error()); \
    } while (0)

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part) != NULL, "\"%s\" is not in: %.2000s", part, text)

/* The call fails with this status, and with a message that holds `part`. */
#define assert_fails(call, status, part)                                                       \
    do {                                                                                       \
        const geok_status returned = (call);                                                   \
        ck_assert_msg(returned == (status), "%s gave \"%s\", not " #status ": %.2000s", #call, \
                      geok_status_string(returned), geok_last_error());                        \
        assert_contains(geok_last_error(), part);                                              \
    } while (0)

#endif
