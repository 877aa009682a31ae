#include "host/reverse_kl.h"

#include <math.h>

#include "core/element.h"
#include "core/tensor.h"
#include "host/softmax.h"

typedef struct row_pair {
    geok_softmax student, teacher;
    int64_t student_start, teacher_start;
} row_pair;

/* ln p - ln q in one column; `p` receives the student's probability. */
static double log_ratio(const row_pair *pair, int64_t column, double *p) {
    const double log_p = geok_softmax_logprob(
        &pair->student, geok_get(pair->student.logits, pair->student_start + column));
    const double log_q = geok_softmax_logprob(
        &pair->teacher, geok_get(pair->teacher.logits, pair->teacher_start + column));
    *p = exp(log_p);
    return log_p - log_q;
}

static double kl_of(const row_pair *pair) {
    if (isnan(pair->student.log_sum) || isnan(pair->teacher.log_sum))
        return NAN;
    double kl = 0;
    for (int64_t column = 0; column < geok_tensor_width(pair->student.logits); column++) {
        double p = 0;
        const double ratio = log_ratio(pair, column, &p);
        if (ratio == INFINITY) /* the teacher's -inf against a finite logit, however small p is */
            return INFINITY;
        kl += p == 0 ? 0 : p * ratio;
    }
    return kl;
}

/* `weight` is d loss / d KL. */
static void write_gradient(const row_pair *pair, double kl, double weight,
                           const geok_tensor *grad) {
    const int64_t start = geok_row_offset(grad, pair->student.row);
    for (int64_t column = 0; column < geok_tensor_width(grad); column++) {
        double p = 0;
        const double slope = (log_ratio(pair, column, &p) - kl) / pair->student.temperature;
        geok_set(grad, start + column, p == 0 && !isnan(kl) ? 0 : weight * p * slope);
    }
}

/* Returns the row's KL, and writes its gradient. */
static double do_row(const geok_reverse_kl_args *args, int64_t row, double divisor) {
    if (geok_token_of(NULL, args->mask, row) == GEOK_IGNORE_TOKEN) {
        geok_fill_row(args->grad, row, 0);
        return 0;
    }
    const row_pair pair = {geok_softmax_of(args->student, row, args->temperature),
                           geok_softmax_of(args->teacher, row, args->temperature),
                           geok_row_offset(args->student, row),
                           geok_row_offset(args->teacher, row)};
    const double kl = kl_of(&pair);
    if (args->grad && divisor != 0)
        write_gradient(&pair, kl, geok_scalar_get(&args->grad_scale, 1) / divisor, args->grad);
    else
        geok_fill_row(args->grad, row, 0);
    return kl;
}

void geok_host_reverse_kl(const geok_reverse_kl_args *args) {
    const int64_t rows = geok_tensor_rows(args->student);
    int64_t counted = 0;
    for (int64_t row = 0; row < rows; row++)
        counted += geok_token_of(NULL, args->mask, row) != GEOK_IGNORE_TOKEN;
    const double divisor = geok_scalar_get(&args->denominator, (double)geok_max(counted, 1));

    double sum = 0;
    for (int64_t row = 0; row < rows; row++) {
        const double kl = do_row(args, row, divisor);
        geok_set_at(args->token_kl, row, kl);
        sum += kl;
    }
    geok_set(args->loss, 0, divisor == 0 ? 0 : sum / divisor);
}
