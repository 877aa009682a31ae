/* The kernels that a list of op names stands for. */
#ifndef GEOK_API_SELECTION_H
#define GEOK_API_SELECTION_H

#include "jit/kernel.h"

/* Bit i is geok_op_name(i). The top one is the application's own kernels. */
typedef uint64_t geok_op_set;
#define GEOK_OWN_BIT 63

/* The name of a set's bit, or NULL if it has none. */
const char *geok_op_set_name(int bit);

/* Reads "rmsnorm, Reverse-KL"; NULL is every op. An op brings its backward with it. */
geok_status geok_op_set_parse(const char *names, geok_op_set *set);

/* Each kernel once, even if ops share it. */
typedef struct geok_selection {
    geok_kernel **kernels;
    geok_op_set *ops; /* for each kernel, the chosen ops that use it */
    size_t count;
    geok_kernel **own; /* held until the selection is freed */
    size_t own_count;
} geok_selection;

/* Free it whatever the result. */
geok_status geok_select(const char *names, geok_selection *selection);
void geok_selection_free(geok_selection *selection);

#endif
