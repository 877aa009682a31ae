/* Memory and streams, so that a C program needs no CUDA header. Ops take memory and streams from
 * any other source just as well.
 *
 * Each function also takes GEOK_HOST, where memory is the heap's, a stream is NULL and nothing is
 * asynchronous. On a GPU they use the same context as an op would (see exec.h).
 *
 * Whatever looks for a GPU calls cuInit, after which a forked child cannot use CUDA. */
#ifndef GEOK_DEVICE_H
#define GEOK_DEVICE_H

#include "exec.h"
#include "tensor.h"

GEOK_BEGIN_DECLS

/* Counts the visible GPUs. With none it stores 0 and returns GEOK_ERR_NO_DRIVER or
 * GEOK_ERR_NO_GPU. */
GEOK_API geok_status geok_gpu_count(int *count);

/* Allocates memory aligned to GEOK_WORKSPACE_ALIGNMENT. Zero bytes give NULL. */
GEOK_API geok_status geok_malloc(geok_device device, size_t bytes, void **memory);

/* Frees what geok_malloc() gave for `device`. NULL is ignored. */
GEOK_API geok_status geok_free(geok_device device, void *memory);

/* Copies between ranges that do not overlap, in the order of `stream`. If either end is on the host
 * the copy is complete on return; between GPUs it is only queued. `stream` belongs to the
 * destination's GPU, or to the source's if the destination is the host. */
GEOK_API geok_status geok_copy(void *to, geok_device to_device, const void *from,
                               geok_device from_device, size_t bytes, geok_stream stream);

/* Creates a stream that does not synchronise with the default stream. */
GEOK_API geok_status geok_stream_create(geok_device device, geok_stream *stream);
GEOK_API geok_status geok_stream_destroy(geok_device device, geok_stream stream);

/* Waits for all that is queued on `stream`, and reports a fault in any of it. */
GEOK_API geok_status geok_synchronize(geok_device device, geok_stream stream);

GEOK_END_DECLS

#endif
