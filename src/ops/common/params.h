/* Turns checked arguments into the pieces of a kernel's parameter struct. */
#ifndef GEOK_OPS_COMMON_PARAMS_H
#define GEOK_OPS_COMMON_PARAMS_H

#include <geok/tensor.h>

#include "params/common.h"

/* A view indexed by row, and one indexed by element. A NULL tensor gives a view with NULL data. */
strided_view geok_row_view(const geok_tensor *tensor);
strided_view geok_element_view(const geok_tensor *tensor);

/* Whether every index of the view falls on a multiple of `bytes`, a power of two. */
bool geok_view_aligned(const strided_view *view, size_t bytes);

/* `absent` is the value of a scalar that holds none. */
scalar_param geok_scalar_param(const geok_scalar *scalar, float absent);

#endif
