/* What the fake driver's files share. */
#ifndef GEOK_TESTS_FAKE_INTERNAL_H
#define GEOK_TESTS_FAKE_INTERNAL_H

#include <geok/base.h>
#include <pthread.h>

#include "cuda/abi.h"
#include "support/fake_driver/fake_driver.h"

#define FAKE_DECLARE(name, parameters) GEOK_API CUresult name parameters;
GEOK_CUDA_FUNCTIONS(FAKE_DECLARE)
GEOK_CUDA_OPTIONAL_FUNCTIONS(FAKE_DECLARE)

enum {
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_INVALID_IMAGE = 200
};

GEOK_API extern fake_driver fake_cuda;
extern pthread_mutex_t fake_lock; /* guards fake_cuda's `last` and `refusal` */

struct CUctx_st {
    int gpu;
};

struct CUstream_st {
    int gpu;
};

enum fake_need {
    FAKE_NOTHING = 0,
    FAKE_STARTED = 1,
    FAKE_CONTEXT = 2 | FAKE_STARTED,
    FAKE_NO_CAPTURE = 4 | FAKE_STARTED
};

CUresult fake_enter(const char *function, unsigned needs);
CUresult fake_check_stream(CUstream stream);
__attribute__((format(printf, 2, 3))) CUresult fake_refuse(CUresult error, const char *format, ...);

#define FAKE_TRY(call)                 \
    do {                               \
        const CUresult tried = (call); \
        if (tried != CUDA_SUCCESS)     \
            return tried;              \
    } while (0)

/* Every function starts with this. */
#define FAKE_ENTER(needs) FAKE_TRY(fake_enter(__func__, needs))

CUcontext fake_context(void);

/* An attribute of one of the GPUs, or -1 if the fake does not know it. */
int fake_attribute(int gpu, CUdevice_attribute attribute);

#endif
