/* Where geok's messages go. The setting GEOK_LOG chooses how many there are. */
#ifndef GEOK_LOG_H
#define GEOK_LOG_H

#include "base.h"

GEOK_BEGIN_DECLS

typedef enum geok_log_level {
    GEOK_LOG_OFF = 0,
    GEOK_LOG_ERROR = 1,
    GEOK_LOG_WARNING = 2,
    GEOK_LOG_INFO = 3, /* the default: a line for each compile that a call waits for */
    GEOK_LOG_DEBUG = 4
} geok_log_level;

/* Receives one message, without a final newline. It may run on any thread, on several at once, and
 * must not call geok. */
typedef void (*geok_log_callback)(geok_log_level level, const char *message, void *user);

/* Sends messages to `callback`; NULL restores the default, which prints them on stderr. A message
 * already on its way may still reach the callback that this call replaces. */
GEOK_API void geok_set_log_callback(geok_log_callback callback, void *user);

GEOK_END_DECLS

#endif
