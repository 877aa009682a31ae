/* The thread's error message, and the one way to fail. */
#ifndef GEOK_CORE_ERROR_H
#define GEOK_CORE_ERROR_H

#include <geok/base.h>

#define GEOK_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define GEOK_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The longest message, with its NUL: room for a compiler's log. A longer one is cut. */
#define GEOK_ERROR_MAX 8192

/* Sets the thread's message. geok_last_error() may be among the arguments. */
GEOK_PRINTF(1) __attribute__((cold)) void geok_set_error(const char *format, ...);

/* Sets the message and yields `status`:  return GEOK_FAIL(GEOK_ERR_SHAPE, "...", ...); */
#define GEOK_FAIL(status, ...) (geok_set_error(__VA_ARGS__), (status))

/* Returns from the enclosing function if `call` fails. */
#define GEOK_TRY(call)                         \
    do {                                       \
        const geok_status geok_tried = (call); \
        if (geok_tried != GEOK_OK)             \
            return geok_tried;                 \
    } while (0)

/* Yields `status`; if that is a failure, the message now starts with "`function`: ". */
static inline geok_status geok_blame(const char *function, geok_status status) {
    return status == GEOK_OK ? status : GEOK_FAIL(status, "%s: %s", function, geok_last_error());
}

#endif
