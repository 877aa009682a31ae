/* Finds NVRTC and nvcc, and turns a recipe into a cubin. Nothing here calls cuInit. */
#ifndef GEOK_COMPILER_COMPILER_H
#define GEOK_COMPILER_COMPILER_H

#include "core/recipe.h"
#include "core/target.h"

/* Limits on a recipe. The first is for its source, headers, names and options together. */
#define GEOK_MAX_SOURCE_BYTES ((size_t)64 << 20)
#define GEOK_MAX_HEADERS 4096
#define GEOK_MAX_OPTIONS 1024
#define GEOK_MAX_NAME_BYTES 4096 /* a file's name, or the entry */

/* A thread with this much stack compiles in place; any other waits for one that has. */
#define GEOK_COMPILE_STACK_BYTES ((size_t)64 << 20)

typedef enum geok_compiler_mode {
    GEOK_COMPILER_AUTO,
    GEOK_COMPILER_NVRTC,
    GEOK_COMPILER_NVCC,
    GEOK_COMPILER_NONE
} geok_compiler_mode;

/* GEOK_COMPILER, GEOK_NVRTC and GEOK_NVCC. The first pin that the mode allows is the only
 * candidate. */
typedef struct geok_compiler_settings {
    geok_compiler_mode mode;
    const char *nvrtc; /* NULL: no pin */
    const char *nvcc;
} geok_compiler_settings;

/* A candidate. It is probed (loaded, or run) when a choice first reaches it, and after that it does
 * not change. */
typedef struct geok_compiler {
    geok_compiler_id id; /* until it is probed, the version is a guess from its name, or 0 */
    char *path;
    const char *origin; /* where it was found: "CUDA_HOME", "a pip wheel" */
    bool probed;
    char *problem;        /* why it can build nothing, or NULL */
    char *home;           /* its toolkit's folder, or NULL */
    char *include;        /* the folder of the toolkit headers that it uses, or NULL */
    geok_targets targets; /* those that it can build */
    struct geok_nvrtc *nvrtc;
} geok_compiler;

/* The candidates, best first. One thread at a time may use the list. */
typedef struct geok_compilers {
    geok_compiler_mode mode;
    bool pinned;
    geok_compiler *items;
    size_t count;
} geok_compilers;

/* Lists the candidates, without loading or running any. Fails only for want of memory. */
geok_status geok_compilers_find(const geok_compiler_settings *settings, geok_compilers *compilers);

/* No compile may be running. A loaded NVRTC stays in the process. */
void geok_compilers_free(geok_compilers *compilers);

/* What a compiler has to manage. */
typedef struct geok_compiler_need {
    const geok_targets *targets; /* any one of these, best first. NULL: any at all */
    int max_major;               /* the driver's CUDA major version. 0: no limit */
} geok_compiler_need;

/* Picks the first candidate that meets the need, and the best target that it builds (`target` may
 * be NULL). Fails with GEOK_ERR_NO_COMPILER and a message that gives each candidate's reason, both
 * versions, and what to install. */
geok_status geok_compilers_choose(geok_compilers *compilers, geok_compiler_need need,
                                  const geok_compiler **chosen, geok_target *target);

/* Probes one candidate if need be. Fails, with the reason alone as the message, if a choice would
 * pass it over. */
geok_status geok_compiler_judge(geok_compiler *compiler, geok_compiler_need need);

/* Refuses, without allocating, a recipe that is malformed or would read from disk
 * (GEOK_ERR_ARGUMENT) or is past the limits (GEOK_ERR_UNSUPPORTED). For an application's kernels,
 * before they are copied. */
geok_status geok_recipe_check(const geok_recipe *recipe);

/* Compiles a recipe that passes that check; any number of threads may at once. A failure is
 * GEOK_ERR_COMPILE with the start of the log in the message. If `log` is not NULL it receives the
 * whole log or NULL, for free(), either way; the option "-Xptxas=-v" adds registers and spills.
 *
 * fork() waits for running NVRTC compiles, since the child could not compile otherwise. So hold no
 * lock here that a fork handler takes. */
geok_status geok_compile(const geok_compiler *compiler, const geok_recipe *recipe,
                         const geok_target *target, geok_binary *binary, char **log);

#endif
