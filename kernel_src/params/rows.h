/* What the kernels that work on rows as wide as a vocabulary have in common. */
#ifndef GEOK_PARAMS_ROWS_H
#define GEOK_PARAMS_ROWS_H

#include "params/common.h"

enum {
    ROW_MOST_BLOCKS = 16,    /* that reduce one row together */
    ROW_MOST_PARTS = 32,     /* in which one group of rows is counted */
    ROW_CHIP_THREADS = 256,  /* at most, in a block that keeps its slice in shared memory */
    ROW_STATIC_SHARED = 768, /* bytes, at most, that such a block needs besides */
    ROW_IGNORED_TOKEN = -100 /* GEOK_IGNORE_TOKEN */
};

/* The grid's x runs over the slices of a row, and its y and z over the rows. */
typedef struct row_grid {
    long long rows;
    int width;
    int slice; /* on chip: 16-byte vectors of each input that one block takes */
    int pitch; /* vectors from one input's slice to the next in shared memory */
    float inverse_temperature;
    float exponent_scale; /* log2(e) / temperature */
} row_grid;

/* What a row's loss is divided by: `factor`, times its group's count of rows or 1 if that is 0. */
typedef struct row_divisor {
    scalar_param factor;
    unsigned *counts; /* (groups, parts), to be added up; NULL: the factor is all */
    int parts;
} row_divisor;

/* Which rows count, and the token that each one scores. Either view may be absent. */
typedef struct row_choice {
    strided_view mask, token_ids;
} row_choice;

typedef struct count_rows_params {
    row_choice choice;
    long long groups, group_rows;
    unsigned *counts;
    int parts;
    unsigned char *counted; /* optional output: 1 or 0 for each row */
} count_rows_params;

typedef struct mean_rows_params {
    const float *values;
    long long rows;
    row_divisor divisor;
    float *mean;
} mean_rows_params;

#endif
