/* An application's own CUDA kernels, compiled, cached and launched as the built-in ones are. */
#ifndef GEOK_KERNEL_H
#define GEOK_KERNEL_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

typedef struct geok_kernel geok_kernel;

/* A file held in memory. `name` is what #include "..." and compile errors call it. */
typedef struct geok_source {
    const char *name;
    const char *text;
} geok_source;

typedef struct geok_kernel_args {
    size_t struct_size;
    geok_source source;
    /* A __global__ function: "scale", "ops::scale" or "scale<float, 4>". */
    const char *entry;
    const geok_source *headers;
    size_t header_count;
    /* One compiler option in each string, such as "-DTILE=64". */
    const char *const *options;
    size_t option_count;
} geok_kernel_args;

#define GEOK_KERNEL_ARGS_INIT \
    { sizeof(geok_kernel_args), {NULL, NULL}, NULL, NULL, 0, NULL, 0 }

/* Copies the arguments and compiles nothing. From here on geok_precompile() covers the kernel.
 *
 * #include finds `headers`, then the CUDA toolkit's, and nothing else on disk; an option that would
 * read a file, such as -I, is refused. Equal arguments give the same kernel, with one copy of its
 * __device__ variables on each GPU. The handle stays valid across geok_shutdown(). */
GEOK_API geok_status geok_kernel_create(const geok_kernel_args *args, geok_kernel **kernel);

/* Call it once for each geok_kernel_create(). NULL is ignored. Launches that are queued or captured
 * stay valid until geok_shutdown(). */
GEOK_API void geok_kernel_destroy(geok_kernel *kernel);

/* All blocks are resident at once, as a grid-wide barrier needs, or the launch fails. */
#define GEOK_LAUNCH_COOPERATIVE 1U
/* From sm_90 on, the kernel may start before the stream's previous one ends (programmatic dependent
 * launch). It must run griddepcontrol.wait before it touches memory that any earlier kernel of
 * the stream uses, since those before the previous one may still be running too. */
#define GEOK_LAUNCH_EARLY 2U

typedef struct geok_launch_args {
    size_t struct_size;
    geok_device device;
    uint32_t grid[3]; /* in blocks; with a 0, nothing is launched */
    uint32_t block[3];
    uint32_t cluster[3]; /* in blocks, at most 16 in all; needs sm_90. All 1: no clusters */
    size_t shared_bytes; /* dynamic shared memory; geok raises the kernel's limit to match */
    void **params;       /* a pointer to each of the kernel's arguments */
    uint64_t flags;
} geok_launch_args;

#define GEOK_LAUNCH_ARGS_INIT \
    { sizeof(geok_launch_args), GEOK_CUDA(0), {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, 0, NULL, 0 }

/* Queues the kernel on exec's stream, after compiling and loading it if this is its first use. With
 * exec->prepare set it only compiles and loads, and stores 0 there. A failed compile is
 * GEOK_ERR_COMPILE, with the compiler's log in geok_last_error(). Contexts and graph capture are as
 * in exec.h. */
GEOK_API geok_status geok_kernel_launch(geok_kernel *kernel, const geok_launch_args *args,
                                        const geok_exec *exec);

GEOK_END_DECLS

#endif
