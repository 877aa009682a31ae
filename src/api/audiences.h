/* Whom a precompile or a question is about: the named targets, or else the visible GPUs. */
#ifndef GEOK_API_AUDIENCES_H
#define GEOK_API_AUDIENCES_H

#include "jit/obtain.h"

/* One for each capability. */
typedef struct geok_audiences {
    size_t count;
    geok_audience items[GEOK_MAX_TARGETS];
} geok_audiences;

/* With any `named` targets it does not touch the driver. Of the visible GPUs it passes over those
 * that are too old, and fails if that leaves none. */
geok_status geok_audiences_find(const geok_targets *named, geok_audiences *audiences);

#endif
