/* Starting, errors, GPUs and contexts. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/fake_driver/internal.h"

#define MOST_CONTEXTS 16

fake_driver fake_cuda;
pthread_mutex_t fake_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic pid_t started_by;
static struct CUctx_st primaries[FAKE_MAX_GPUS];
static _Thread_local CUcontext stack[MOST_CONTEXTS];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;

CUcontext fake_context(void) {
    return depth > 0 ? stack[depth - 1] : NULL;
}

static void *current_context(void) {
    return fake_context();
}

static void *push_new_context(int gpu) {
    static struct CUctx_st contexts[MOST_CONTEXTS];
    static atomic_int used;
    CUcontext context = &contexts[used++ % MOST_CONTEXTS];
    context->gpu = gpu;
    return stack[depth++] = context;
}

__attribute__((constructor)) static void read_environment(void) {
    const char *gpus = getenv("FAKE_CUDA_GPUS");
    const char *version = getenv("FAKE_CUDA_VERSION");
    const char *fail = getenv("FAKE_CUDA_FAIL");
    for (char *at = (char *)(gpus ? gpus : "90"); *at && fake_cuda.gpu_count < FAKE_MAX_GPUS;) {
        fake_cuda.capabilities[fake_cuda.gpu_count++] = (int)strtol(at, &at, 10);
        at += *at != '\0';
    }
    fake_cuda.version = version ? (int)strtol(version, NULL, 10) : 13000;
    if (fail && strchr(fail, '=')) {
        const int length = (int)strcspn(fail, "=");
        snprintf(fake_cuda.failing, sizeof fake_cuda.failing, "%.*s", length, fail);
        fake_cuda.failure = (unsigned)strtoul(fail + length + 1, NULL, 10);
    }
    for (int gpu = 0; gpu < FAKE_MAX_GPUS; gpu++)
        primaries[gpu].gpu = gpu;
    fake_cuda.current_context = current_context;
    fake_cuda.push_new_context = push_new_context;
}

CUresult fake_refuse(CUresult error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    pthread_mutex_lock(&fake_lock);
    vsnprintf(fake_cuda.refusal, sizeof fake_cuda.refusal, format, args);
    pthread_mutex_unlock(&fake_lock);
    va_end(args);
    return error;
}

CUresult fake_enter(const char *function, unsigned needs) {
    fake_cuda.calls++;
    if (strcmp(function, fake_cuda.failing) == 0)
        return fake_refuse(fake_cuda.failure, "%s was told to fail", function);
    if ((needs & FAKE_STARTED) && started_by != getpid())
        return fake_refuse(CUDA_ERROR_NOT_INITIALIZED, "this process did not call cuInit");
    if ((needs & FAKE_CONTEXT) == FAKE_CONTEXT && !fake_context())
        return fake_refuse(CUDA_ERROR_INVALID_CONTEXT, "%s needs a context", function);
    if ((needs & FAKE_NO_CAPTURE) == FAKE_NO_CAPTURE && fake_cuda.capturing &&
        capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        return fake_refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s during a capture", function);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int flags) {
    fake_cuda.inits++;
    FAKE_ENTER(FAKE_NOTHING);
    if (flags != 0)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (fake_cuda.gpu_count == 0)
        return fake_refuse(CUDA_ERROR_NO_DEVICE, "there is no GPU");
    pid_t nobody = 0;
    atomic_compare_exchange_strong(&started_by, &nobody, getpid());
    return fake_enter(__func__, FAKE_STARTED);
}

CUresult cuDriverGetVersion(int *version) {
    FAKE_ENTER(FAKE_NOTHING);
    *version = fake_cuda.version;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME_ROW(constant, value) {#constant, value},
    static const struct {
        const char *name;
        CUresult value;
    } constants[] = {GEOK_CUDA_CONSTANTS(NAME_ROW)};
    *name = NULL;
    for (size_t i = 0; i < sizeof constants / sizeof constants[0]; i++)
        if (constants[i].value == error && strncmp(constants[i].name, "CUDA_", 5) == 0)
            *name = constants[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* The reason for the latest refusal, so that a failing test shows it. */
CUresult cuGetErrorString(CUresult error, const char **text) {
    static _Thread_local char copy[sizeof fake_cuda.refusal];
    (void)error;
    pthread_mutex_lock(&fake_lock);
    *text = memcpy(copy, fake_cuda.refusal, sizeof copy);
    pthread_mutex_unlock(&fake_lock);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    FAKE_ENTER(FAKE_STARTED);
    *count = fake_cuda.gpu_count;
    return CUDA_SUCCESS;
}

static CUresult check_gpu(int gpu) {
    if (gpu < 0 || gpu >= fake_cuda.gpu_count)
        return fake_refuse(CUDA_ERROR_INVALID_DEVICE, "there is no GPU %d", gpu);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    FAKE_ENTER(FAKE_STARTED);
    *device = ordinal;
    return check_gpu(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    FAKE_ENTER(FAKE_STARTED);
    FAKE_TRY(check_gpu(device));
    snprintf(name, (size_t)size, "Fake GPU %d", fake_cuda.capabilities[device]);
    return CUDA_SUCCESS;
}

/* The data-centre parts have the figures of an A100 or an H100, and the rest those of an L40. */
int fake_attribute(int gpu, CUdevice_attribute attribute) {
    const int capability = fake_cuda.capabilities[gpu];
    const bool large = capability == 80 || (capability >= 90 && capability < 110);
    const int shared_kib = !large ? 100 : capability == 80 ? 164 : 228;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return !large ? 142 : capability == 80 ? 108 : 132;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
        return large ? 2048 : 1536;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
        return shared_kib << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return (shared_kib - 1) << 10;
    default:
        return -1;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    FAKE_ENTER(FAKE_STARTED);
    FAKE_TRY(check_gpu(device));
    *value = fake_attribute(device, attribute);
    return *value < 0 ? fake_refuse(CUDA_ERROR_INVALID_VALUE, "unknown attribute") : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    FAKE_TRY(check_gpu(device));
    *context = &primaries[device];
    fake_cuda.retained_contexts++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    FAKE_ENTER(FAKE_STARTED);
    fake_cuda.retained_contexts--;
    return check_gpu(device);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    FAKE_ENTER(FAKE_STARTED);
    *context = fake_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    FAKE_ENTER(FAKE_CONTEXT);
    *device = fake_context()->gpu;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    FAKE_ENTER(FAKE_STARTED);
    if (!context || depth == MOST_CONTEXTS)
        return fake_refuse(CUDA_ERROR_INVALID_CONTEXT, "no context, or too many left pushed");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    FAKE_ENTER(FAKE_CONTEXT);
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    FAKE_ENTER(FAKE_STARTED);
    const CUstreamCaptureMode earlier = capture_mode;
    capture_mode = *mode;
    *mode = earlier;
    return CUDA_SUCCESS;
}
