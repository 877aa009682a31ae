/* The course of every op call: read the arguments, validate, then compute on the host or launch. */
#ifndef GEOK_OPS_COMMON_CALL_H
#define GEOK_OPS_COMMON_CALL_H

#include "core/args.h"
#include "core/error.h"
#include "core/tensor.h"
#include "jit/jit.h"

typedef struct geok_call {
    geok_exec exec;
    geok_device device;    /* of the tensors; set by geok_check_operands() */
    geok_scope scope;      /* valid during the gpu step */
    size_t workspace_size; /* what the op asked for */
    void *pooled;          /* scratch to give back */
} geok_call;

/* One public function. Each step gets the library's own copy of the op's args struct. */
typedef struct geok_op_entry {
    const char *name; /* put before every error message */
    size_t args_size;
    size_t oldest_args_size;
    /* Checks all that can be known without reading data. It may fill in defaults. */
    geok_status (*validate)(geok_call *call, void *args);
    geok_status (*host)(const void *args);
    /* Runs under `prepare` too, when the functions below launch nothing and data may be NULL. */
    geok_status (*gpu)(geok_call *call, const void *args);
} geok_op_entry;

/* `copy` is room for the args struct. */
geok_status geok_call_op(const geok_op_entry *entry, void *copy, const void *args,
                         const geok_exec *exec);

/* Gives the call's scratch memory, which holds garbage. Ask at most once. NULL under `prepare`. */
geok_status geok_call_workspace(geok_call *call, size_t bytes, void **workspace);

/* Launches a variant, or only loads it under `prepare`. An op of several kernels loads the later
 * ones with geok_jit_load() before it launches the first, so that a failed compile writes nothing.
 */
geok_status geok_call_launch(geok_call *call, geok_variant *variant, const geok_launch *launch,
                             const void *params, size_t size);

/* Whether the op should validate its indices on the host now (GEOK_CHECK). */
static inline bool geok_call_checks_indices(const geok_call *call) {
    return call->scope.check && !call->exec.prepare;
}

/* Copies a GPU tensor to the host for that. `*copy` views `*memory`, which the caller frees. */
geok_status geok_call_download(geok_call *call, const geok_tensor *tensor, geok_tensor *copy,
                               void **memory);

#endif
