/* geok/device.h. */
#include "api/device.h"

#include <geok/device.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/tensor.h"
#include "jit/machine.h"

geok_status geok_api_check_device(const char *name, geok_device device) {
    if (device == GEOK_HOST || geok_device_is_gpu(device))
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is %" PRId32 ", but must be GEOK_HOST or GEOK_CUDA(i)",
                     name, device);
}

geok_status geok_api_check_gpu(const char *name, geok_device device) {
    if (geok_device_is_gpu(device))
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is %" PRId32 "%s, but must be GEOK_CUDA(i)", name,
                     device, device == GEOK_HOST ? " (GEOK_HOST)" : "");
}

/* A thread's stay in a GPU's context. */
typedef struct visit {
    geok_cuda_device *gpu;
    bool pushed;
} visit;

static geok_status enter(geok_device device, visit *stay) {
    GEOK_TRY(geok_api_check_device("device", device));
    GEOK_TRY(geok_machine_gpu(geok_device_ordinal(device), &stay->gpu));
    return geok_cuda_enter(stay->gpu, &stay->pushed);
}

static geok_status leave(const visit *stay, geok_status status) {
    geok_cuda_leave(stay->gpu, stay->pushed);
    return status;
}

static geok_status count_gpus(int *count) {
    if (!count)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "count is NULL");
    geok_machine *machine = NULL;
    *count = 0;
    GEOK_TRY(geok_machine_get(&machine, NULL));
    *count = machine->driver.gpu_count;
    return GEOK_OK;
}

geok_status geok_gpu_count(int *count) {
    return geok_blame(__func__, count_gpus(count));
}

static geok_status allocate(geok_device device, size_t bytes, void **memory) {
    if (!memory)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "memory is NULL");
    *memory = NULL;
    if (bytes == 0)
        return geok_api_check_device("device", device);
    if (device == GEOK_HOST) {
        if (bytes > PTRDIFF_MAX || posix_memalign(memory, GEOK_WORKSPACE_ALIGNMENT, bytes) != 0)
            return GEOK_FAIL(GEOK_ERR_MEMORY, "the host has no room for %zu bytes", bytes);
        return GEOK_OK;
    }
    visit stay;
    CUdeviceptr address = 0;
    GEOK_TRY(enter(device, &stay));
    const geok_status status =
        leave(&stay, GEOK_CU(stay.gpu->driver, cuMemAlloc_v2, &address, bytes));
    if (status != GEOK_OK)
        return GEOK_FAIL(status, "%zu bytes on %s: %s", bytes, geok_device_text(device).text,
                         geok_last_error());
    *memory = geok_cuda_pointer(address);
    return GEOK_OK;
}

geok_status geok_malloc(geok_device device, size_t bytes, void **memory) {
    return geok_blame(__func__, allocate(device, bytes, memory));
}

static geok_status release(geok_device device, void *memory) {
    if (!memory || device == GEOK_HOST) {
        free(memory);
        return GEOK_OK;
    }
    visit stay;
    GEOK_TRY(enter(device, &stay));
    return leave(&stay, GEOK_CU(stay.gpu->driver, cuMemFree_v2, geok_cuda_address(memory)));
}

geok_status geok_free(geok_device device, void *memory) {
    return geok_blame(__func__, release(device, memory));
}

static geok_status copy(void *to, geok_device to_device, const void *from, geok_device from_device,
                        size_t bytes, geok_stream stream) {
    GEOK_TRY(geok_api_check_device("to_device", to_device));
    GEOK_TRY(geok_api_check_device("from_device", from_device));
    if (bytes == 0)
        return GEOK_OK;
    if (!to || !from)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is NULL, but %zu bytes are to be copied",
                         to ? "from" : "to", bytes);
    const bool to_host = to_device == GEOK_HOST;
    const bool from_host = from_device == GEOK_HOST;
    if (to_host && from_host) {
        memcpy(to, from, bytes);
        return GEOK_OK;
    }
    visit stay;
    GEOK_TRY(enter(to_host ? from_device : to_device, &stay));
    return leave(&stay, geok_cuda_copy(stay.gpu, to, to_host, from, from_host, bytes, stream));
}

geok_status geok_copy(void *to, geok_device to_device, const void *from, geok_device from_device,
                      size_t bytes, geok_stream stream) {
    return geok_blame(__func__, copy(to, to_device, from, from_device, bytes, stream));
}

static geok_status create_stream(geok_device device, geok_stream *stream) {
    if (!stream)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "stream is NULL");
    *stream = NULL;
    if (device == GEOK_HOST)
        return GEOK_OK;
    visit stay;
    CUstream created = NULL;
    GEOK_TRY(enter(device, &stay));
    GEOK_TRY(
        leave(&stay, GEOK_CU(stay.gpu->driver, cuStreamCreate, &created, CU_STREAM_NON_BLOCKING)));
    *stream = created;
    return GEOK_OK;
}

geok_status geok_stream_create(geok_device device, geok_stream *stream) {
    return geok_blame(__func__, create_stream(device, stream));
}

static geok_status destroy_stream(geok_device device, geok_stream stream) {
    if (!stream || device == GEOK_HOST)
        return GEOK_OK;
    visit stay;
    GEOK_TRY(enter(device, &stay));
    return leave(&stay, GEOK_CU(stay.gpu->driver, cuStreamDestroy_v2, stream));
}

geok_status geok_stream_destroy(geok_device device, geok_stream stream) {
    return geok_blame(__func__, destroy_stream(device, stream));
}

static geok_status synchronize(geok_device device, geok_stream stream) {
    if (device == GEOK_HOST)
        return GEOK_OK;
    visit stay;
    GEOK_TRY(enter(device, &stay));
    return leave(&stay, GEOK_CU(stay.gpu->driver, cuStreamSynchronize, stream));
}

geok_status geok_synchronize(geok_device device, geok_stream stream) {
    return geok_blame(__func__, synchronize(device, stream));
}
