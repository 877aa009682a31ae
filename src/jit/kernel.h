/* The kernel table: what each kernel is made from, and the GPUs that it is loaded on. A kernel is
 * an op's variant, or an application's own. */
#ifndef GEOK_JIT_KERNEL_H
#define GEOK_JIT_KERNEL_H

#include "cache/cache.h"
#include "core/target.h"
#include "cuda/launch.h"
#include "jit/jit.h"

/* A kernel on one GPU. GPUs of the same capability share a module, which the first one owns. */
typedef struct geok_placement {
    geok_cuda_function function;
    geok_cuda_module module;
    bool owns_module;
    struct geok_placement *next;
} geok_placement;

struct geok_kernel {
    geok_placement *_Atomic placements; /* only grows, under a claim on the kernel */
    const char *name;
    geok_recipe recipe;
    bool hopper;

    /* The rest is the table's own, under the state's lock. */
    geok_kernel *next;
    geok_variant *variant; /* NULL: an application's */
    geok_program program;  /* an application's copy */
    geok_cache_key identity;
    size_t handles; /* that the application has */
    size_t holds;   /* by calls that work through a list of kernels */
};

static inline bool geok_kernel_is_for(const geok_kernel *kernel, int capability) {
    return !kernel->hopper || capability == GEOK_HOPPER_CAPABILITY;
}

/* The variant's kernel, which lives until geok_kernels_unload(). */
geok_status geok_kernel_of(geok_variant *variant, geok_kernel **kernel);

/* Copies an application's recipe. Equal recipes give the same kernel, so that one is compiled and
 * loaded once however often it is created. */
geok_status geok_kernel_open(const geok_recipe *recipe, geok_kernel **kernel);
void geok_kernel_close(geok_kernel *kernel);

/* The application's open kernels, oldest first. They live until they are let go, even if another
 * thread closes them. */
geok_status geok_kernels_hold(geok_kernel ***kernels, size_t *count);
void geok_kernels_let_go(geok_kernel **kernels, size_t count);

/* Unloads every kernel, and frees all but those that the application has open. */
void geok_kernels_unload(void);

#endif
