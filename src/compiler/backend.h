/* What NVRTC and nvcc each provide. */
#ifndef GEOK_COMPILER_BACKEND_H
#define GEOK_COMPILER_BACKEND_H

#include <string.h>

#include "compiler/compiler.h"
#include "core/text.h"

/* A compile may run on another thread, so it reports here and not in the thread's message. */
typedef struct geok_job {
    const geok_compiler *compiler;
    const geok_recipe *recipe;
    const geok_target *target;
    geok_binary binary;
    geok_text log;
    geok_status status;
} geok_job;

/* A probe fills in the version, the targets and the toolkit, or fails with the reason. */
geok_status geok_nvrtc_probe(geok_compiler *compiler);
geok_status geok_nvcc_probe(geok_compiler *compiler);

void geok_nvrtc_compile(geok_job *job);
void geok_nvcc_compile(geok_job *job);

/* Sets `home` from the compiler's path and, once its version is known, `include`. */
void geok_toolkit_find_home(geok_compiler *compiler);
void geok_toolkit_find_headers(geok_compiler *compiler);

static inline bool geok_is_nvrtc(const geok_compiler *compiler) {
    return strcmp(compiler->id.kind, "nvrtc") == 0;
}

static inline const char *geok_compiler_title(const geok_compiler *compiler) {
    return geok_is_nvrtc(compiler) ? "NVRTC" : "nvcc";
}

#endif
