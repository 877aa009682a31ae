/* Settings, precompiling, and asking what will work. No set-up call is needed before an op.
 *
 * Whatever looks for a GPU calls cuInit, after which a forked child cannot use CUDA. Precompiling
 * for named targets does not look for one. */
#ifndef GEOK_RUNTIME_H
#define GEOK_RUNTIME_H

#include "tensor.h"

GEOK_BEGIN_DECLS

/* Sets what the environment variable `name` would, such as "GEOK_CACHE_DIR" (or "cache_dir"), and
 * wins over it. An empty value means the default, and NULL hands the setting back to the
 * environment, which is read on first use and again after this call or geok_shutdown(). An unknown
 * name or a bad value is GEOK_ERR_CONFIG and changes nothing. Kernels that are already loaded stay
 * loaded. */
GEOK_API geok_status geok_configure(const char *name, const char *value);

/* Whether a supported GPU is visible, with either a compiler or a complete cache for it. When it is
 * false, geok_last_error() says why. Never compiles. */
GEOK_API bool geok_is_available(void);

/* Whether the caches hold a valid entry for every kernel, for the targets in GEOK_ARCH or else for
 * the visible GPUs. When it is false, geok_last_error() says why. Never compiles. */
GEOK_API bool geok_is_compiled(void);

/* The built-in ops by name, as `ops` below takes them; NULL past the last. */
GEOK_API const char *geok_op_name(size_t index);

/* Counts of kernels, each for one target. */
typedef struct geok_precompile_result {
    size_t struct_size;
    size_t total;
    size_t compiled;
    size_t cached;
    size_t failed;
    int64_t min_driver; /* the oldest driver that loads them all, as 12000 for CUDA 12.0 */
} geok_precompile_result;

#define GEOK_PRECOMPILE_RESULT_INIT \
    { sizeof(geok_precompile_result), 0, 0, 0, 0, 0 }

/* Told of each kernel as it is finished, one call at a time, on the thread that called
 * geok_precompile(). Returning false stops the rest, with GEOK_ERR_CANCELLED. */
typedef bool (*geok_progress_callback)(const geok_precompile_result *so_far, const char *kernel,
                                       const char *target, void *user);

typedef struct geok_precompile_options {
    size_t struct_size;
    /* "sm_90a", "8.0;8.6 9.0+PTX" or "all". NULL: GEOK_ARCH, or else the visible GPUs. */
    const char *targets;
    /* "rmsnorm,reverse_kl". An op brings its backward with it, and "own" is the application's
     * kernels (kernel.h). NULL: every op, and those. */
    const char *ops;
    /* Threads to compile on. 0: as many as there are processors. */
    int32_t jobs;
    /* Use a compiler whose cubins load on drivers of this CUDA major version. 0: no such limit. */
    int32_t cuda_major;
    geok_progress_callback progress;
    void *user;
    /* If set, receives the counts, also when the call fails. */
    geok_precompile_result *result;
} geok_precompile_options;

#define GEOK_PRECOMPILE_OPTIONS_INIT \
    { sizeof(geok_precompile_options), NULL, NULL, 0, 0, NULL, NULL, NULL }

/* Fills the cache, so that no later call of any shape compiles. It builds only what today's
 * compiler has not built yet; where there is no compiler, any entry that the target can load
 * counts. It goes on past a kernel that fails, and returns the first failure. NULL means
 * GEOK_PRECOMPILE_OPTIONS_INIT. */
GEOK_API geok_status geok_precompile(const geok_precompile_options *options);

/* Loads every kernel of `ops` (NULL: all) onto a GPU, compiling those that are not cached, so that
 * no later call touches the disk. `ops` is as for geok_precompile(). GEOK_HOST needs nothing. */
GEOK_API geok_status geok_preload(geok_device device, const char *ops);

#define GEOK_DIAGNOSTICS_JSON 1U /* one JSON object, in place of text for a person */

typedef struct geok_diagnostics_options {
    size_t struct_size;
    const char *ops; /* judge the cache for these ops alone. NULL: all */
    uint64_t flags;
} geok_diagnostics_options;

#define GEOK_DIAGNOSTICS_OPTIONS_INIT \
    { sizeof(geok_diagnostics_options), NULL, 0 }

/* Reports on the GPUs, the driver, the compilers and the cache. Never compiles. Returns GEOK_OK if
 * geok is usable, else the status of the reason. Either way `*report` is then a string to release
 * with geok_free_string(); it is NULL only after bad options or without memory. */
GEOK_API geok_status geok_diagnostics(const geok_diagnostics_options *options, char **report);

GEOK_API void geok_free_string(char *string);

/* Unloads the kernels, frees geok's memory and forgets geok_configure()'s settings. It is optional,
 * and geok starts again on its next call. No other geok call may be running, and no queued work or
 * captured graph may still need a geok kernel. */
GEOK_API void geok_shutdown(void);

GEOK_END_DECLS

#endif
