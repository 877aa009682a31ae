/* The machine's real compilers, for the compiler's tests. */
#ifndef GEOK_TESTS_COMPILERS_H
#define GEOK_TESTS_COMPILERS_H

#include "compiler/compiler.h"
#include "support/files.h"

/* Whether one of that kind is here. It loads nothing, so a suite may ask as it adds its tests. */
bool has_compiler(geok_compiler_mode kind);

/* The one that geok would choose, GEOK_NVRTC and GEOK_NVCC included. One kind for each test. */
const geok_compiler *real_compiler(geok_compiler_mode kind);

/* Compiles one file for sm_90a, and drops the cubin. Any thread may call it. */
geok_status compile_text(const geok_compiler *compiler, const char *text, const char *entry);

#endif
