/* A trial is one op call with its tensors, on the host or a GPU. The tests, the self-test and the
 * benchmark all build their cases as trials.
 *
 * Every buffer lies between guard bytes and starts as poison (0xff: NaN, or -1). If building a
 * trial fails, as without memory, later steps do nothing and the first one that returns a status
 * says so.
 *
 * TRIAL_GUARDS=0 leaves the guards out, so that a memory checker sees each buffer's true ends. */
#ifndef GEOK_TOOLS_TRIAL_H
#define GEOK_TOOLS_TRIAL_H

#include <geok/geok.h>

#include "core/error.h"
#include "core/tensor.h"

/* The status of a check that ran and found a wrong result. geok_last_error() has the details. */
#define TRIAL_WRONG ((geok_status)31)

typedef struct trial trial;

trial *trial_new(geok_device device, uint64_t seed);
void trial_free(trial *t);
geok_device trial_device(const trial *t);

/* ---- The trial's own seeded random numbers ---- */

int64_t trial_pick(trial *t, int64_t least, int64_t most);
double trial_uniform(trial *t); /* in [0, 1) */
double trial_normal(trial *t);

/* ---- Tensors ---- */

typedef struct trial_layout {
    geok_tensor view; /* its data and device are ignored */
    int64_t skew;     /* elements by which the data is off a 256-byte boundary */
} trial_layout;

/* Contiguous layouts:  LAYOUT(GEOK_BF16, 7, 769),  and rank 0 with trial_layout_of(dtype, 0, NULL).
 */
trial_layout trial_layout_of(int32_t dtype, int64_t rank, const int64_t *shape);
#define LAYOUT(dtype, ...)                                                        \
    trial_layout_of(dtype, (int64_t)GEOK_COUNT(((const int64_t[]){__VA_ARGS__})), \
                    (const int64_t[]){__VA_ARGS__})

/* The same shape with a random skew and random strides: padded, permuted and reversed. The last
 * `kept` dimensions stay contiguous. Skew and padding are multiples of `multiple` elements. */
trial_layout trial_scatter(trial *t, trial_layout layout, int64_t kept, int64_t multiple);

enum trial_role {
    TRIAL_IN = 1,
    TRIAL_OUT = 2,
    TRIAL_IN_OUT = TRIAL_IN | TRIAL_OUT,
    /* Its first dimension is not the batch, so trial_verify_rows() passes it whole. */
    TRIAL_WHOLE = 4
};

/* A new buffer, owned by the trial like the tensor that views it. */
geok_tensor *trial_tensor(trial *t, const char *name, unsigned role, trial_layout layout);

/* Another view into one of the trial's buffers, such as a slice or an in-place output. */
geok_tensor *trial_view(trial *t, const char *name, unsigned role, geok_tensor view);

/* Positions [first, first + count) of one dimension. */
geok_tensor trial_narrow(const geok_tensor *tensor, int64_t dim, int64_t first, int64_t count);

/* Makes `*scalar`, a field of the bound args, point to a new element on the trial's device, which
 * is returned as a tensor. */
geok_tensor *trial_scalar(trial *t, geok_scalar *scalar, int32_t dtype, double value);

/* These write any view on the trial's device, in row-major order. trial_fill_cycle() repeats its
 * values. On a contiguous tensor the random ones repeat after about a million elements, so that
 * gigabytes take no time. */
void trial_fill(trial *t, const geok_tensor *tensor, double value);
void trial_fill_cycle(trial *t, const geok_tensor *tensor, const double *values, int64_t count);
void trial_fill_normal(trial *t, const geok_tensor *tensor, double mean, double deviation);
void trial_fill_integers(trial *t, const geok_tensor *tensor, int64_t least, int64_t most);
void trial_fill_mask(trial *t, const geok_tensor *tensor, double share_counted);
void trial_put(trial *t, const geok_tensor *tensor, int64_t index, double value);
#define TRIAL_VALUES(...) \
    (const double[]){__VA_ARGS__}, (int64_t)GEOK_COUNT(((const double[]){__VA_ARGS__}))

/* One element by row-major index, and a host copy of a whole view that lives as long as the trial.
 */
double trial_get(trial *t, const geok_tensor *tensor, int64_t index);
geok_tensor trial_fetch(trial *t, const geok_tensor *tensor);

/* ---- The call ---- */

typedef geok_status (*trial_op)(const void *args, const geok_exec *exec);

/* Sets the op and returns the trial's copy of its args, to be filled in:
 *     geok_rmsnorm_args *args = TRIAL_BIND(t, geok_rmsnorm, geok_rmsnorm_args,
 * GEOK_RMSNORM_ARGS_INIT); */
void *trial_bind(trial *t, trial_op op, const void *args, size_t size);
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a braced list cannot take them */
#define TRIAL_BIND(t, op, type, init) \
    ((type *)trial_bind(t, (trial_op)(op), &(type)init, sizeof(type)))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Changes the op and keeps the args, as from a fused entry to its _fwd. */
#define TRIAL_SWITCH(t, op) trial_bind(t, (trial_op)(op), NULL, 0)

/* Poisons the outputs, runs the op with a guarded workspace of exactly the prepared size, full of
 * garbage, waits, and checks the guards. A refused call must have left the outputs poisoned. */
geok_status trial_run(trial *t);

/* Only queues the op, with the workspace of the latest trial_run(). */
geok_status trial_launch(trial *t, geok_stream stream);

size_t trial_workspace_size(const trial *t); /* of the latest trial_run() */

/* ---- Checks ---- */

/* The one comparison, of two host tensors. The norm of the error is within the tolerance of got's
 * dtype (fp32 1e-4, fp16 1e-3, bf16 6e-3) of the norm of `want`, and no single element is far off.
 * `slack` is an absolute error allowed in each element besides, where terms cancel. NaNs and
 * infinities must match. */
geok_status trial_compare(const char *name, const geok_tensor *got, const geok_tensor *want,
                          double slack);

/* Sets that slack for one of the trial's outputs. */
void trial_allow(trial *t, const geok_tensor *output, double slack);

/* Compares a view with `values`, repeated. With a `tolerance` of 0 they must be equal; otherwise
 * each element is within that share of its value. */
geok_status trial_expect(trial *t, const geok_tensor *tensor, double tolerance,
                         const double *values, int64_t count);

/* Runs the trial, checks that no byte outside its outputs changed, and on a GPU compares every
 * output with the host path's. It copies all the tensors, so it is for small trials. */
geok_status trial_verify(trial *t);

/* For a large trial that has run and did not overwrite an input: gives positions [first, first +
 * count) of the first dimension to the host path, and compares the outputs that are not
 * TRIAL_WHOLE. `host_args`, if not NULL, replaces the args for that, as to fix a denominator. */
geok_status trial_verify_rows(trial *t, int64_t first, int64_t count, const void *host_args);

/* The rest need a trial that overwrites no input, and the last two need a GPU. */

/* Caps how often the next two launch an op, for a sanitizer under which each launch is slow. */
void trial_limit_repeats(int most);

/* `runs` runs give identical bits, with the caller's workspace and with geok's own. */
geok_status trial_verify_repeats(trial *t, int runs);

/* Two trials, launched in turn on two streams with geok's own workspace, give the bits that each
 * gives alone. */
geok_status trial_verify_streams(trial *a, trial *b);

/* The op is captured in a graph, `change` rewrites the inputs' data, and the replay gives the bits
 * of a plain call. This is done with the caller's workspace and with geok's own. */
geok_status trial_verify_graph(trial *t, void (*change)(trial *t, void *args));

#endif
