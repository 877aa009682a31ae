/* Launches, which are checked and recorded, and occupancy. */
#include <string.h>

#include "support/fake_driver/kernel.h"

#define MOST_BLOCKS_PER_SM 32
#define SMS_PER_GROUP 16 /* a cluster lies within one group */

static int least(int a, int b) {
    return a < b ? a : b;
}

static unsigned long long volume(const unsigned size[3]) {
    return (unsigned long long)size[0] * size[1] * size[2];
}

static int blocks_per_sm(CUkernel kernel, int threads, size_t dynamic_shared) {
    const int gpu = fake_context()->gpu;
    if (threads > fake_max_threads(kernel) ||
        dynamic_shared > (size_t)kernel->dynamic_shared_limit[gpu])
        return 0;
    const int warps =
        least(fake_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / 32,
              fake_warps_by_registers(kernel));
    const int by_shared =
        fake_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) /
        (kernel->facts.static_shared + (int)dynamic_shared + 1024);
    return least(least(warps / ((threads + 31) / 32), by_shared), MOST_BLOCKS_PER_SM);
}

static int resident_blocks(CUkernel kernel, const fake_launch *launch) {
    const int sms = fake_attribute(launch->gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    const int per_sm = blocks_per_sm(kernel, (int)volume(launch->block), launch->shared_bytes);
    const int cluster = (int)volume(launch->cluster);
    if (cluster == 1)
        return sms * per_sm;
    return sms / SMS_PER_GROUP * (SMS_PER_GROUP * per_sm / cluster) * cluster;
}

static CUresult read_config(const CUlaunchConfig *config, fake_launch *launch) {
    *launch = (fake_launch){.gpu = fake_context()->gpu,
                            .context = fake_context(),
                            .stream = config->hStream,
                            .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                            .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                            .cluster = {1, 1, 1},
                            .shared_bytes = config->sharedMemBytes};
    const bool from_hopper_on = fake_cuda.capabilities[launch->gpu] >= 90;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            launch->cooperative = attribute->value.cooperative;
        else if (from_hopper_on && attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            memcpy(launch->cluster, &attribute->value.clusterDim, sizeof launch->cluster);
        else if (from_hopper_on &&
                 attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            launch->early = attribute->value.programmaticStreamSerializationAllowed;
        else
            return fake_refuse(CUDA_ERROR_NOT_SUPPORTED, "launch attribute %u", attribute->id);
    }
    return CUDA_SUCCESS;
}

static CUresult check_shape(CUkernel kernel, const fake_launch *launch) {
    static const unsigned most_grid[] = {0x7fffffff, 65535, 65535};
    static const unsigned most_block[] = {1024, 1024, 64};
    FAKE_TRY(fake_check_arch(kernel));
    for (int axis = 0; axis < 3; axis++) {
        if (launch->grid[axis] - 1 >= most_grid[axis] ||
            launch->block[axis] - 1 >= most_block[axis])
            return fake_refuse(CUDA_ERROR_INVALID_VALUE, "axis %d is out of range", axis);
        if (launch->cluster[axis] == 0 || launch->grid[axis] % launch->cluster[axis] != 0)
            return fake_refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "clusters must tile the grid");
    }
    if (volume(launch->cluster) > (kernel->large_clusters[launch->gpu] ? 16U : 8U))
        return fake_refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the cluster is too large");
    return CUDA_SUCCESS;
}

/* Each parameter is read at the cubin's size, so AddressSanitizer sees one that is too small. */
static CUresult read_parameters(CUkernel kernel, void **parameters) {
    static _Thread_local volatile unsigned char sum;
    for (size_t i = 0; i < kernel->facts.parameter_count; i++) {
        if (!parameters || !parameters[i])
            return fake_refuse(CUDA_ERROR_INVALID_VALUE, "parameter %zu is missing", i);
        for (size_t at = 0; at < kernel->facts.parameter_sizes[i]; at++)
            sum += ((const unsigned char *)parameters[i])[at];
    }
    return CUDA_SUCCESS;
}

static CUresult launch_kernel(const CUlaunchConfig *config, CUkernel kernel, void **parameters,
                              void **extra, bool extended) {
    fake_launch launch;
    FAKE_TRY(read_config(config, &launch));
    FAKE_TRY(fake_check_stream(config->hStream));
    FAKE_TRY(check_shape(kernel, &launch));
    FAKE_TRY(read_parameters(kernel, extra ? NULL : parameters));
    const int resident = resident_blocks(kernel, &launch);
    if (resident == 0)
        return fake_refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "not one block fits");
    if (launch.cooperative && volume(launch.grid) > (unsigned)resident)
        return fake_refuse(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "%d blocks fit", resident);
    memcpy(launch.symbol, kernel->symbol, sizeof launch.symbol);
    launch.cubin_arch = kernel->arch;
    launch.extended = extended;
    pthread_mutex_lock(&fake_lock);
    fake_cuda.last = launch;
    pthread_mutex_unlock(&fake_lock);
    fake_cuda.launches++;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void **parameters, void **extra) {
    FAKE_ENTER(FAKE_CONTEXT);
    const CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                                   block_z, shared_bytes, stream, NULL,    0};
    return launch_kernel(&config, (CUkernel)function, parameters, extra, false);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    FAKE_ENTER(FAKE_CONTEXT);
    return launch_kernel(config, (CUkernel)function, parameters, extra, true);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
    FAKE_ENTER(FAKE_CONTEXT | FAKE_NO_CAPTURE);
    if (threads <= 0)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "a block has no threads");
    fake_cuda.occupancy_queries++;
    *blocks = blocks_per_sm((CUkernel)function, threads, shared_bytes);
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config) {
    FAKE_ENTER(FAKE_CONTEXT | FAKE_NO_CAPTURE);
    fake_launch launch;
    FAKE_TRY(read_config(config, &launch));
    FAKE_TRY(check_shape((CUkernel)function, &launch));
    fake_cuda.occupancy_queries++;
    *clusters = resident_blocks((CUkernel)function, &launch) / (int)volume(launch.cluster);
    return CUDA_SUCCESS;
}
