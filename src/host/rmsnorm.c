#include "host/rmsnorm.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/element.h"
#include "core/error.h"
#include "core/tensor.h"

/* One row of a tensor. An absent tensor's reads as zeros. */
typedef struct row_of {
    const geok_tensor *tensor;
    int64_t offset;
} row_of;

static row_of row_in(const geok_tensor *tensor, int64_t row) {
    return (row_of){tensor, tensor ? geok_row_offset(tensor, row) : 0};
}

static double at(row_of row, int64_t column) {
    return row.tensor ? geok_get(row.tensor, row.offset + column) : 0;
}

static void put(row_of row, int64_t column, double value) {
    if (row.tensor)
        geok_set(row.tensor, row.offset + column, value);
}

static double gain(const geok_tensor *weight, double offset, int64_t column) {
    return weight ? geok_get(weight, column) + offset : 1;
}

/* What the weight multiplies. */
static double normalised(double value, const geok_tensor *x, uint64_t flags) {
    return flags & GEOK_RMSNORM_ROUND_BEFORE_WEIGHT ? geok_round_to(x->dtype, value) : value;
}

static double input_at(row_of x, row_of residual, int64_t column) {
    return residual.tensor ? (float)(at(x, column) + at(residual, column)) : at(x, column);
}

static void forward_row(const geok_rmsnorm_args *args, int64_t row) {
    const int64_t width = geok_tensor_width(args->x);
    const row_of x = row_in(args->x, row);
    const row_of residual = row_in(args->residual, row);
    double squares = 0;
    for (int64_t column = 0; column < width; column++) {
        const double value = input_at(x, residual, column);
        squares += value * value;
    }
    const double rstd = 1 / sqrt(squares / (double)width + args->eps);
    if (args->rstd)
        geok_set(args->rstd, geok_element_offset(args->rstd, row), rstd);

    const row_of out = row_in(args->out, row);
    const row_of residual_out = row_in(args->residual_out, row);
    for (int64_t column = 0; column < width; column++) {
        const double value = input_at(x, residual, column);
        put(residual_out, column, value);
        put(out, column,
            normalised(value * rstd, args->x, args->flags) *
                gain(args->weight, args->weight_offset, column));
    }
}

void geok_host_rmsnorm(const geok_rmsnorm_args *args) {
    const int64_t rows =
        geok_tensor_width(args->x) > 0 || args->rstd ? geok_tensor_rows(args->x) : 0;
    for (int64_t row = 0; row < rows; row++)
        forward_row(args, row);
}

static void backward_row(const geok_rmsnorm_backward_args *args, int64_t row, double *weight_sums) {
    const int64_t width = geok_tensor_width(args->x);
    const double rstd = geok_get(args->rstd, geok_element_offset(args->rstd, row));
    const row_of x = row_in(args->x, row);
    const row_of grad_out = row_in(args->grad_out, row);
    double products = 0;
    for (int64_t column = 0; column < width; column++)
        products += at(grad_out, column) * gain(args->weight, args->weight_offset, column) *
                    at(x, column) * rstd;

    const row_of grad_residual = row_in(args->grad_residual, row);
    const row_of grad_x = row_in(args->grad_x, row);
    for (int64_t column = 0; column < width; column++) {
        const double n = at(x, column) * rstd;
        const double g = at(grad_out, column) * gain(args->weight, args->weight_offset, column);
        if (weight_sums)
            weight_sums[column] += at(grad_out, column) * normalised(n, args->x, args->flags);
        put(grad_x, column, rstd * (g - n * products / (double)width) + at(grad_residual, column));
    }
}

geok_status geok_host_rmsnorm_backward(const geok_rmsnorm_backward_args *args) {
    const int64_t width = geok_tensor_width(args->x);
    if (width == 0)
        return GEOK_OK;
    double *weight_sums = args->grad_weight ? calloc((size_t)width, sizeof *weight_sums) : NULL;
    if (args->grad_weight && !weight_sums)
        return GEOK_FAIL(GEOK_ERR_MEMORY, "no memory for the sums of %" PRId64 " columns", width);
    for (int64_t row = 0; row < geok_tensor_rows(args->x); row++)
        backward_row(args, row, weight_sums);
    for (int64_t column = 0; weight_sums && column < width; column++)
        geok_set(args->grad_weight, column, weight_sums[column]);
    free(weight_sums);
    return GEOK_OK;
}
