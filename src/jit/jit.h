/* What an op needs of the runtime: a GPU to work on, its kernels, and scratch memory. Once a kernel
 * is loaded, nothing here locks, allocates on the heap or formats a string. */
#ifndef GEOK_JIT_JIT_H
#define GEOK_JIT_JIT_H

#include "core/program.h"
#include "cuda/gpu.h"

/* One row of an op's static table of kernels. */
typedef struct geok_variant {
    const char *name; /* for people, and unique: "rmsnorm.bf16.v4" */
    const geok_program *program;
    const char *entry;           /* an extern "C" __global__ function */
    const char *options;         /* separated by spaces: "-DT=bf16 -DVECS=4" */
    bool hopper;                 /* built for sm_90a alone; the others are built for every target */
    geok_kernel *_Atomic kernel; /* jit's own; starts as NULL */
} geok_variant;

/* One thread's work on one GPU and stream, between geok_jit_enter() and geok_jit_leave(). */
typedef struct geok_scope {
    const geok_gpu *gpu;
    geok_stream stream;
    bool hopper; /* the GPU runs sm_90a, and GEOK_KERNELS does not force the portable path */
    bool check;  /* GEOK_CHECK is on; entering has then refused a stream that is being captured */
    bool pushed; /* jit's own: leaving pops the context */
} geok_scope;

/* Makes a context on that GPU current. After a failure there is nothing to leave. */
geok_status geok_jit_enter(geok_scope *scope, int ordinal, geok_stream stream);
void geok_jit_leave(geok_scope *scope);

/* Makes the variant ready on this GPU: from memory, else from a cache, else by compiling it. */
geok_status geok_jit_load(geok_scope *scope, geok_variant *variant);

/* Loads the variant and queues it. `params` is the kernel's one parameter, of `size` bytes. */
geok_status geok_jit_launch(geok_scope *scope, geok_variant *variant, const geok_launch *launch,
                            const void *params, size_t size);

/* Loads the variant and tells how many blocks of this block size, cluster size and shared memory
 * the whole GPU holds at once: 0 if it cannot place one cluster. The grid is ignored. */
geok_status geok_jit_resident_blocks(geok_scope *scope, geok_variant *variant,
                                     const geok_launch *launch, int *blocks);

/* Takes and returns memory from geok's pool, in stream order. */
geok_status geok_jit_scratch_take(geok_scope *scope, size_t bytes, void **memory);
geok_status geok_jit_scratch_return(geok_scope *scope, void *memory);

/* For GEOK_CHECK: waits for the stream, and copies device memory to the host after it. */
geok_status geok_jit_synchronize(geok_scope *scope);
geok_status geok_jit_download(geok_scope *scope, void *host, const void *device, size_t bytes);

#endif
