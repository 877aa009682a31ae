/* How rows as wide as a vocabulary are spread over a GPU. */
#ifndef GEOK_OPS_ROWS_PLAN_H
#define GEOK_OPS_ROWS_PLAN_H

#include "ops/common/call.h"
#include "params/rows.h"

/* A grid's y and z number the rows. */
#define GEOK_MOST_ROWS ((int64_t)65535 * 65535)
#define GEOK_MOST_WIDTH ((int64_t)1 << 30)

typedef struct geok_row_work {
    const geok_tensor *logits;
    const geok_tensor *beside; /* optional: more logits, whose rows are read side by side */
    const geok_tensor *output; /* optional: like the logits */
    double temperature;
    bool reduces;
    geok_variant *streamed;
    geok_variant *on_chip; /* optional, for work that reduces and has an output */
} geok_row_work;

typedef struct geok_row_plan {
    geok_variant *variant;
    geok_launch launch;
    row_grid grid;
} geok_row_plan;

/* Chooses the kernel and its launch, and loads it. How a row is divided never depends on the number
 * of rows. */
geok_status geok_plan_rows(geok_call *call, const geok_row_work *work, geok_row_plan *plan);

#endif
