/* How an op runs, and the rules that all ops share.
 *
 * Every op is   geok_status geok_<op>(const geok_<op>_args *args, const geok_exec *exec);
 *
 * Arguments. Start from the op's GEOK_<OP>_ARGS_INIT, which sets struct_size and the defaults.
 * Later releases only append fields, whose zero keeps the earlier behaviour. The structs and the
 * geok_tensors that they point to are read during the call alone; the memory that the tensors view
 * must live until the stream has run the op. An optional tensor is absent when its pointer is NULL.
 *
 * Devices. All tensors of a call are on one device. Host tensors are computed during the call, in
 * double. GPU tensors are computed in stream order, in fp32, and never fall back to the host. The
 * op runs in the current context if that is on the tensors' device, else in the device's primary
 * context, and leaves current what it found.
 *
 * Outputs must not overlap themselves, each other or an input, except where the op's header lets an
 * output be the very same view as an input. A refused call writes nothing.
 *
 * Masks have any dtype, and count a position where they are not zero. A position that is not
 * counted is skipped: NaN there changes nothing, and its gradient is 0.
 *
 * A first call may compile its kernel. Later calls do not synchronise, allocate on the heap or
 * touch a file. Any call, the first too, can be captured in a CUDA graph. The same call gives the
 * same bits on the same GPU model, kernel path, geok version and compiler. */
#ifndef GEOK_EXEC_H
#define GEOK_EXEC_H

#include "base.h"

GEOK_BEGIN_DECLS

/* A CUstream or cudaStream_t. NULL is the legacy default stream. */
typedef void *geok_stream;

#define GEOK_WORKSPACE_ALIGNMENT 256

/* NULL in its place means GEOK_EXEC_INIT. */
typedef struct geok_exec {
    size_t struct_size; /* 0 stands for the fields up to `prepare` */
    geok_stream stream;

    /* Scratch memory on the tensors' GPU, aligned to GEOK_WORKSPACE_ALIGNMENT. It may hold garbage,
     * and belongs to the op until the stream has run it. With NULL, geok takes what it needs from
     * its own pool in stream order, which puts allocation nodes in a captured graph. */
    void *workspace;
    size_t workspace_size;

    /* If set, the call validates, compiles and loads, stores here the workspace size that it needs,
     * and runs nothing. Data pointers may then be NULL. The size depends only on shapes, dtypes,
     * options and the device. */
    size_t *prepare;
} geok_exec;

#define GEOK_EXEC_INIT \
    { sizeof(geok_exec), NULL, NULL, 0, NULL }

GEOK_END_DECLS

#endif
