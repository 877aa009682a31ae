/* Finds a kernel on a GPU, and puts it there on its first use. */
#ifndef GEOK_JIT_LOAD_H
#define GEOK_JIT_LOAD_H

#include "jit/kernel.h"

/* The GPU that a scope has entered. Its geok_gpu is the device's first member. */
static inline geok_cuda_device *geok_scope_device(const geok_scope *scope) {
    return (geok_cuda_device *)scope->gpu;
}

/* Once the kernel is loaded, this only walks a list of the GPUs that it is on. */
geok_status geok_load(const geok_scope *scope, geok_kernel *kernel, geok_cuda_function **function);

#endif
