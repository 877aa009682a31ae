#ifndef GEOK_PARAMS_REVERSE_KL_H
#define GEOK_PARAMS_REVERSE_KL_H

#include "params/rows.h"

typedef struct reverse_kl_params {
    row_grid grid;
    row_divisor divisor;
    scalar_param grad_scale;
    float *row_kl; /* scratch: (rows) */
    strided_view student, teacher, mask;
    strided_view token_kl, grad; /* either may be absent */
} reverse_kl_params;

#endif
