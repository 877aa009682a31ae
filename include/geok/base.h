/* Version, statuses and error messages.
 *
 * Every geok function is thread-safe except geok_shutdown(). Loading the library starts no thread,
 * opens no file and makes no CUDA call. */
#ifndef GEOK_BASE_H
#define GEOK_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GEOK_VERSION_MAJOR 0
#define GEOK_VERSION_MINOR 1
#define GEOK_VERSION_PATCH 0

#define GEOK_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define GEOK_BEGIN_DECLS extern "C" {
#define GEOK_END_DECLS }
#else
#define GEOK_BEGIN_DECLS
#define GEOK_END_DECLS
#endif

GEOK_BEGIN_DECLS

/* Numbers never change. A later release may add statuses, so treat an unknown one as a failure. */
#define GEOK_STATUS_MAP(X)                                                         \
    X(GEOK_OK, 0, "success")                                                       \
    X(GEOK_ERR_ARGUMENT, 1, "invalid argument")                                    \
    X(GEOK_ERR_SHAPE, 2, "invalid shape")                                          \
    X(GEOK_ERR_DTYPE, 3, "invalid dtype")                                          \
    X(GEOK_ERR_DEVICE_MISMATCH, 4, "tensors on different devices")                 \
    X(GEOK_ERR_INDEX, 5, "index out of range")                                     \
    X(GEOK_ERR_WORKSPACE, 6, "workspace too small or misaligned")                  \
    X(GEOK_ERR_UNSUPPORTED, 7, "valid input that geok does not support")           \
    X(GEOK_ERR_CONFIG, 8, "invalid setting")                                       \
    X(GEOK_ERR_NO_DRIVER, 9, "no usable NVIDIA driver")                            \
    X(GEOK_ERR_NO_GPU, 10, "no such GPU")                                          \
    X(GEOK_ERR_UNSUPPORTED_GPU, 11, "GPU too old")                                 \
    X(GEOK_ERR_NO_COMPILER, 12, "kernel not cached, and no compiler can build it") \
    X(GEOK_ERR_COMPILE, 13, "kernel did not compile")                              \
    X(GEOK_ERR_CACHE, 14, "cache cannot be used")                                  \
    X(GEOK_ERR_CUDA, 15, "CUDA call failed")                                       \
    X(GEOK_ERR_MEMORY, 16, "out of memory")                                        \
    X(GEOK_ERR_CANCELLED, 17, "cancelled by the caller")

typedef enum geok_status {
#define GEOK_STATUS_ENUMERATOR(name, number, text) name = (number),
    GEOK_STATUS_MAP(GEOK_STATUS_ENUMERATOR)
#undef GEOK_STATUS_ENUMERATOR
} geok_status;

/* The version of the library in use, such as "0.1.0". */
GEOK_API const char *geok_version(void);

/* A few words on a status. Never NULL. */
GEOK_API const char *geok_status_string(geok_status status);

/* Why the calling thread's latest failed call failed, and what to do about it. Never NULL. A call
 * that returns GEOK_OK leaves no meaning here; the text is valid until the thread's next call. */
GEOK_API const char *geok_last_error(void);

GEOK_END_DECLS

#endif
