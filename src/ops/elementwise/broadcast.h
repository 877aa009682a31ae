/* Broadcasting, by NumPy's rules, and the order in which to walk tensors of one shape. */
#ifndef GEOK_OPS_ELEMENTWISE_BROADCAST_H
#define GEOK_OPS_ELEMENTWISE_BROADCAST_H

#include <geok/tensor.h>

/* Sets the rank and the shape of `*joint` to those that two checked tensors broadcast to. */
geok_status geok_broadcast_shape(const char *a_name, const geok_tensor *a, const char *b_name,
                                 const geok_tensor *b, geok_tensor *joint);

/* Views a checked tensor in the shape of `joint`, with stride 0 where it repeats. */
geok_status geok_expand(const char *name, const geok_tensor *tensor, const geok_tensor *joint,
                        geok_tensor *view);

/* The dimensions of a walk, innermost first. Each stands for the tensors' dimension `dim` and
 * for any that follow on from it in all of them. There is at least one. */
typedef struct geok_walk {
    int rank;
    struct {
        int64_t size;
        int dim; /* -1 if the tensors have a single element, or none */
    } dims[GEOK_MAX_RANK];
} geok_walk;

/* Orders the dimensions as they lie in memory. Any tensor but the first may be NULL. */
geok_walk geok_plan_walk(const geok_tensor *const *tensors, size_t count);

#endif
