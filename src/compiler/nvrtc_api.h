/* The part of nvrtc.h that geok calls. tests/compiler/test_abi.c holds it to the real one.
 */
#ifndef GEOK_COMPILER_NVRTC_API_H
#define GEOK_COMPILER_NVRTC_API_H

#include <stddef.h>

#ifndef __NVRTC_H__
typedef enum nvrtcResult {
    NVRTC_SUCCESS = 0,
    NVRTC_ERROR_OUT_OF_MEMORY = 1
} nvrtcResult;
typedef struct _nvrtcProgram *nvrtcProgram;
#endif

#define GEOK_NVRTC_FUNCTIONS(X)                                                         \
    X(nvrtcResult, nvrtcVersion, int *, int *)                                          \
    X(nvrtcResult, nvrtcGetNumSupportedArchs, int *)                                    \
    X(nvrtcResult, nvrtcGetSupportedArchs, int *)                                       \
    X(const char *, nvrtcGetErrorString, nvrtcResult)                                   \
    X(nvrtcResult, nvrtcCreateProgram, nvrtcProgram *, const char *, const char *, int, \
      const char *const *, const char *const *)                                         \
    X(nvrtcResult, nvrtcDestroyProgram, nvrtcProgram *)                                 \
    X(nvrtcResult, nvrtcAddNameExpression, nvrtcProgram, const char *)                  \
    X(nvrtcResult, nvrtcCompileProgram, nvrtcProgram, int, const char *const *)         \
    X(nvrtcResult, nvrtcGetProgramLogSize, nvrtcProgram, size_t *)                      \
    X(nvrtcResult, nvrtcGetProgramLog, nvrtcProgram, char *)                            \
    X(nvrtcResult, nvrtcGetLoweredName, nvrtcProgram, const char *, const char **)      \
    X(nvrtcResult, nvrtcGetCUBINSize, nvrtcProgram, size_t *)                           \
    X(nvrtcResult, nvrtcGetCUBIN, nvrtcProgram, char *)

typedef struct geok_nvrtc {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type and a declarator */
#define GEOK_NVRTC_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
    GEOK_NVRTC_FUNCTIONS(GEOK_NVRTC_POINTER)
#undef GEOK_NVRTC_POINTER
} geok_nvrtc;

#endif
