/* What the suites of the ops on rows of logits share. */
#ifndef GEOK_TESTS_OPS_LOGITS_H
#define GEOK_TESTS_OPS_LOGITS_H

#include <math.h>

#include "ops/refusals.h"

/* Random case `i` of LOGIT_CASES has one of the three dtypes at a width where the row's edges, the
 * blocks or the kernel change. Its rank is 3, with fewer rows the wider they are. */
#define LOGIT_CASES (3 * 26)
trial_layout logit_case(trial *t, int i);

/* The same layout, or a scattered one whose rows are aligned or not. */
trial_layout any_rows(trial *t, trial_layout layout);

/* A scattered tensor with one element for each row of `logits`. */
geok_tensor *per_row(trial *t, const char *name, unsigned role, int32_t dtype,
                     const geok_tensor *logits);

/* Normal logits, now and then with a run of -inf. */
void fill_logits(trial *t, const geok_tensor *logits);

/* A mask of any dtype. The rows that it skips become NaN in `logits`. */
const geok_tensor *random_mask(trial *t, const geok_tensor *logits);

/* Ids of either dtype, often at a row's ends or GEOK_IGNORE_TOKEN. Their logits become finite. */
const geok_tensor *random_ids(trial *t, const geok_tensor *logits);

/* Absent, or `value` given directly or through a pointer. */
void random_scalar(trial *t, geok_scalar *scalar, double value);

/* The trial fails with GEOK_ERR_INDEX and this message: on a GPU, while GEOK_CHECK is on. */
void assert_refuses_id(trial *t, const char *message);

/* Compares `grad` with central differences of `loss` in each element of the fp32 `logits`. */
void assert_is_gradient(trial *t, const geok_tensor *logits, const geok_tensor *grad,
                        double (*loss)(trial *t, const void *args), const void *args);

/* `a` gives the same bits 100 times, beside `b` on two streams, and in a graph on new data. */
void assert_same_bits_and_free(trial *a, trial *b, void (*change)(trial *t, void *args));

#endif
