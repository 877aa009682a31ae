#ifndef GEOK_TOOLS_MEDIAN_H
#define GEOK_TOOLS_MEDIAN_H

#include <stdlib.h>

static inline int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The middle one of an odd number of values, which it sorts. */
static inline double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

#endif
