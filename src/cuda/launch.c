#include "cuda/launch.h"

#include <inttypes.h>
#include <stdatomic.h>

#define HOPPER 90
#define PORTABLE_CLUSTER 8
#define LARGEST_CLUSTER 16
#define DEFAULT_SHARED (48 << 10) /* static plus dynamic, without the opt-in */

geok_status geok_cuda_load(const geok_driver *driver, const void *cubin, const char *symbol,
                           geok_cuda_module *module) {
    GEOK_TRY(
        GEOK_CU(driver, cuLibraryLoadData, &module->library, cubin, NULL, NULL, 0, NULL, NULL, 0));
    const geok_status status =
        GEOK_CU(driver, cuLibraryGetKernel, &module->kernel, module->library, symbol);
    if (status == GEOK_OK)
        return GEOK_OK;
    geok_cuda_unload(driver, module);
    return GEOK_FAIL(status, "no entry point %s: %s", symbol, geok_last_error());
}

void geok_cuda_unload(const geok_driver *driver, const geok_cuda_module *module) {
    driver->cuLibraryUnload(module->library);
}

geok_status geok_cuda_place(const geok_cuda_device *device, const geok_cuda_module *module,
                            geok_cuda_function *function) {
    const geok_driver *driver = device->driver;
    *function = (geok_cuda_function){.device = device, .kernel = module->kernel};
    CUfunction in_context = NULL;
    GEOK_TRY(GEOK_CU(driver, cuKernelGetFunction, &in_context, module->kernel));
    GEOK_TRY(GEOK_CU(driver, cuKernelGetAttribute, &function->max_threads,
                     CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, module->kernel, device->handle));
    GEOK_TRY(GEOK_CU(driver, cuKernelGetAttribute, &function->static_shared,
                     CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, module->kernel, device->handle));
    if (function->static_shared < DEFAULT_SHARED)
        function->shared_limit = (uint32_t)(DEFAULT_SHARED - function->static_shared);
    return GEOK_OK;
}

geok_status geok_cuda_check_parameter(geok_cuda_function *function, size_t size) {
    const geok_driver *driver = function->device->driver;
    if (size == function->parameter_size || !driver->cuKernelGetParamInfo)
        return GEOK_OK;
    size_t offset = 0;
    size_t actual = 0;
    const CUstreamCaptureMode mode = geok_driver_relax(driver);
    const CUresult result = driver->cuKernelGetParamInfo(function->kernel, 0, &offset, &actual);
    geok_driver_unrelax(driver, mode);
    if (result == CUDA_SUCCESS && actual != size)
        return GEOK_FAIL(GEOK_ERR_CUDA, "its parameter has %zu bytes, but was given %zu", actual,
                         size);
    function->parameter_size = size;
    return GEOK_OK;
}

static uint32_t or_one(uint32_t size) {
    return size ? size : 1;
}

static uint64_t volume(const uint32_t size[3]) {
    return (uint64_t)or_one(size[0]) * or_one(size[1]) * or_one(size[2]);
}

static uint32_t most_shared(const geok_cuda_function *function) {
    return (uint32_t)(function->device->gpu.shared_per_block - function->static_shared);
}

static uint64_t largest_cluster(const geok_cuda_function *function) {
    return function->device->gpu.capability >= HOPPER ? LARGEST_CLUSTER : 1;
}

static bool fits(const geok_cuda_function *function, const geok_launch *launch) {
    return volume(launch->block) <= (uint64_t)function->max_threads &&
           launch->shared_bytes <= most_shared(function) &&
           volume(launch->cluster) <= largest_cluster(function);
}

static geok_status refuse_misfit(const geok_cuda_function *function, const geok_launch *launch) {
    const geok_cuda_device *device = function->device;
    if (launch->shared_bytes > most_shared(function))
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                         "a block asks for %" PRIu32 " bytes of dynamic shared memory, but GPU %d "
                         "(%s) has %" PRIu32 " for this kernel",
                         launch->shared_bytes, device->gpu.ordinal, device->name,
                         most_shared(function));
    if (volume(launch->cluster) > largest_cluster(function))
        return GEOK_FAIL(
            GEOK_ERR_UNSUPPORTED, "a cluster has %" PRIu64 " blocks, but GPU %d (%s) %s",
            volume(launch->cluster), device->gpu.ordinal, device->name,
            largest_cluster(function) > 1 ? "allows at most 16"
                                          : "has no clusters, which need sm_90 or later");
    return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                     "a block has %" PRIu64 " threads, but this kernel's registers or launch "
                     "bounds allow %d",
                     volume(launch->block), function->max_threads);
}

static geok_status set_attribute(const geok_cuda_function *function, CUfunction_attribute attribute,
                                 int value) {
    const geok_cuda_device *device = function->device;
    const CUstreamCaptureMode mode = geok_driver_relax(device->driver);
    const geok_status status = GEOK_CU(device->driver, cuKernelSetAttribute, attribute, value,
                                       function->kernel, device->handle);
    geok_driver_unrelax(device->driver, mode);
    return status;
}

/* Each limit goes straight to its highest value, so threads that race here cannot lower it. */
static geok_status raise_limits(geok_cuda_function *function, const geok_launch *launch) {
    if (launch->shared_bytes > function->shared_limit) {
        GEOK_TRY(set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               (int)most_shared(function)));
        function->shared_limit = most_shared(function);
    }
    if (volume(launch->cluster) > PORTABLE_CLUSTER && !function->large_clusters) {
        GEOK_TRY(set_attribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
        function->large_clusters = true;
    }
    return GEOK_OK;
}

/* `attributes` has room for three. */
static CUlaunchConfig configure(const geok_gpu *gpu, const geok_launch *launch, CUstream stream,
                                CUlaunchAttribute *attributes) {
    unsigned count = 0;
    if (volume(launch->cluster) > 1)
        attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                  .value.clusterDim = {or_one(launch->cluster[0]),
                                                                       or_one(launch->cluster[1]),
                                                                       or_one(launch->cluster[2])}};
    if (launch->early && gpu->capability >= HOPPER)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    if (launch->cooperative)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    return (CUlaunchConfig){.gridDimX = launch->grid[0],
                            .gridDimY = or_one(launch->grid[1]),
                            .gridDimZ = or_one(launch->grid[2]),
                            .blockDimX = or_one(launch->block[0]),
                            .blockDimY = or_one(launch->block[1]),
                            .blockDimZ = or_one(launch->block[2]),
                            .sharedMemBytes = launch->shared_bytes,
                            .hStream = stream,
                            .attrs = attributes,
                            .numAttrs = count};
}

geok_status geok_cuda_launch(geok_cuda_function *function, const geok_launch *launch,
                             CUstream stream, void **parameters) {
    if (launch->grid[0] == 0)
        return GEOK_OK;
    if (!fits(function, launch))
        return refuse_misfit(function, launch);
    GEOK_TRY(raise_limits(function, launch));
    const geok_driver *driver = function->device->driver;
    CUfunction kernel = (CUfunction)function->kernel;
    CUlaunchAttribute attributes[3];
    const CUlaunchConfig c = configure(&function->device->gpu, launch, stream, attributes);
    const geok_status status = c.numAttrs > 0
                                   ? GEOK_CU(driver, cuLaunchKernelEx, &c, kernel, parameters, NULL)
                                   : GEOK_CU(driver, cuLaunchKernel, kernel, c.gridDimX, c.gridDimY,
                                             c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ,
                                             c.sharedMemBytes, stream, parameters, NULL);
    if (status == GEOK_OK)
        return GEOK_OK;
    return GEOK_FAIL(status,
                     "grid (%u, %u, %u), block (%u, %u, %u), clusters of %" PRIu64
                     ", %u bytes of shared memory%s: %s",
                     c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ,
                     volume(launch->cluster), c.sharedMemBytes, parameters ? "" : ", no parameters",
                     geok_last_error());
}

static geok_status ask_resident_blocks(const geok_cuda_function *function, uint32_t threads,
                                       uint32_t cluster, uint32_t shared_bytes, int *blocks) {
    const geok_cuda_device *device = function->device;
    CUfunction in_context = NULL;
    int count = 0;
    GEOK_TRY(GEOK_CU(device->driver, cuKernelGetFunction, &in_context, function->kernel));
    if (cluster == 1) {
        GEOK_TRY(GEOK_CU(device->driver, cuOccupancyMaxActiveBlocksPerMultiprocessor, &count,
                         in_context, (int)threads, shared_bytes));
        *blocks = count * device->gpu.sm_count;
        return GEOK_OK;
    }
    const geok_launch one_cluster = {
        .grid = {cluster}, .block = {threads}, .cluster = {cluster}, .shared_bytes = shared_bytes};
    CUlaunchAttribute attributes[3];
    const CUlaunchConfig config = configure(&device->gpu, &one_cluster, NULL, attributes);
    const CUresult result =
        device->driver->cuOccupancyMaxActiveClusters(&count, in_context, &config);
    *blocks = result == CUDA_SUCCESS ? count * (int)cluster : 0;
    if (result == CUDA_ERROR_INVALID_CLUSTER_SIZE)
        return GEOK_OK;
    return geok_driver_status(device->driver, "cuOccupancyMaxActiveClusters", result);
}

/* A memo is one word, so that it needs no lock: the shape above, the answer in the low bits. */
#define ANSWER_BITS 24

geok_status geok_cuda_resident_blocks(geok_cuda_function *function, const geok_launch *launch,
                                      int *blocks) {
    const uint64_t threads = volume(launch->block);
    const uint64_t cluster = volume(launch->cluster);
    *blocks = 0;
    if (!fits(function, launch))
        return GEOK_OK;
    const uint64_t shape = (uint64_t)launch->shared_bytes << 16 | threads << 5 | cluster;
    for (size_t i = 0; i < GEOK_OCCUPANCY_MEMOS; i++) {
        const uint64_t memo = function->occupancy[i];
        if (memo >> ANSWER_BITS == shape) {
            *blocks = (int)(memo & ((1U << ANSWER_BITS) - 1));
            return GEOK_OK;
        }
    }
    GEOK_TRY(raise_limits(function, launch));
    const CUstreamCaptureMode mode = geok_driver_relax(function->device->driver);
    const geok_status status = ask_resident_blocks(function, (uint32_t)threads, (uint32_t)cluster,
                                                   launch->shared_bytes, blocks);
    geok_driver_unrelax(function->device->driver, mode);
    if (status == GEOK_OK)
        function->occupancy[function->occupancy_count++ % GEOK_OCCUPANCY_MEMOS] =
            shape << ANSWER_BITS | (uint64_t)*blocks;
    return status;
}
