/* The driver calls that the tools and tests make and the library does not: graphs and events, and
 * what the benchmark does without geok in order to compare. Handles are all void *. */
#ifndef GEOK_TOOLS_TRIAL_DRIVER_H
#define GEOK_TOOLS_TRIAL_DRIVER_H

#include <geok/geok.h>

#include "core/error.h"

#define TOOL_DRIVER_CALLS(X)                                                              \
    X(cuInit, unsigned)                                                                   \
    X(cuDeviceGet, int *, int)                                                            \
    X(cuDeviceGetName, char *, int, int)                                                  \
    X(cuDevicePrimaryCtxRetain, void **, int)                                             \
    X(cuCtxSetCurrent, void *)                                                            \
    X(cuMemAlloc_v2, void **, size_t)                                                     \
    X(cuStreamBeginCapture_v2, void *, int)                                               \
    X(cuStreamEndCapture, void *, void **)                                                \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                   \
    X(cuGraphLaunch, void *, void *)                                                      \
    X(cuGraphExecDestroy, void *)                                                         \
    X(cuGraphDestroy, void *)                                                             \
    X(cuEventCreate, void **, unsigned)                                                   \
    X(cuEventRecord, void *, void *)                                                      \
    X(cuEventElapsedTime, float *, void *, void *)                                        \
    X(cuEventDestroy_v2, void *)                                                          \
    X(cuModuleLoadData, void **, const void *)                                            \
    X(cuModuleGetFunction, void **, void *, const char *)                                 \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **, void **)

#define TOOL_DRIVER_FIELD(name, ...) int (*(name))(__VA_ARGS__);
extern struct tool_driver { TOOL_DRIVER_CALLS(TOOL_DRIVER_FIELD) } tool_driver;

/* Fills `tool_driver`, and makes the GPU's primary context current on this thread. */
geok_status tool_driver_open(geok_device gpu);

geok_status tool_driver_status(const char *name, int result);

/* A driver call as a geok_status:  GEOK_TRY(DRIVER(cuEventRecord, event, stream)); */
#define DRIVER(name, ...) tool_driver_status(#name, tool_driver.name(__VA_ARGS__))

#endif
