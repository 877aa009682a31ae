/* The library's only way to print. */
#ifndef GEOK_CORE_LOG_H
#define GEOK_CORE_LOG_H

#include <geok/log.h>

#include "core/error.h"

void geok_log_set_level(geok_log_level level);

/* Leaves the thread's error message as it is. */
GEOK_PRINTF(2) void geok_log(geok_log_level level, const char *format, ...);

#endif
