#include "core/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static _Atomic geok_log_level threshold = GEOK_LOG_INFO;

/* The callback and its argument change together. They are guarded by a version that is odd during
 * a change, since a lock that one thread holds while another forks would hang the child's logging.
 */
static atomic_uint sink_version;
static _Atomic geok_log_callback sink_callback;
static void *_Atomic sink_user;

void geok_set_log_callback(geok_log_callback callback, void *user) {
    unsigned even = 0;
    do
        even = sink_version & ~1U;
    while (!atomic_compare_exchange_weak(&sink_version, &even, even + 1));
    sink_callback = callback;
    sink_user = user;
    sink_version = even + 2;
}

void geok_log_set_level(geok_log_level level) {
    threshold = level;
}

static void deliver(geok_log_level level, const char *message) {
    geok_log_callback callback = NULL;
    void *user = NULL;
    unsigned even = 0;
    do {
        even = sink_version & ~1U;
        callback = sink_callback;
        user = sink_user;
    } while (sink_version != even);

    if (callback)
        callback(level, message, user);
    else if (level <= GEOK_LOG_WARNING)
        fprintf(stderr, "geok: %s: %s\n", level == GEOK_LOG_ERROR ? "error" : "warning", message);
    else
        fprintf(stderr, "geok: %s\n", message);
}

void geok_log(geok_log_level level, const char *format, ...) {
    if (level > threshold)
        return;
    char message[GEOK_ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    deliver(level, message);
}
