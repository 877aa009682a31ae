#include "timing/stopwatch.h"

#include <stdlib.h>

#include "timing/median.h"
#include "trial/driver.h"

#define CALLS 15
#define FLUSH_BYTES ((size_t)128 << 20)
#define CEILING_BYTES ((size_t)1 << 30)
#define READ_THREADS 256
#define READ_BLOCK_BYTES (READ_THREADS * 4 * 16)

static const char kernel_source[] =
    "extern \"C\" __global__ void empty() {}\n"
    "extern \"C\" __global__ void spin() {\n"
    "    for (const long long start = clock64(); clock64() - start < 400000;) {}\n"
    "}\n"
    "extern \"C\" __global__ void read_all(uint4 *data) {\n"
    "    data += blockIdx.x * 1024ull + threadIdx.x;\n"
    "    unsigned mixed = 0;\n"
    "#pragma unroll\n"
    "    for (int i = 0; i < 4; i++) {\n"
    "        const uint4 v = data[i * 256];\n"
    "        mixed ^= v.x ^ v.y ^ v.z ^ v.w;\n"
    "    }\n"
    "    if (mixed == 0x9e3779b9) // keeps the loads\n"
    "        data->x = 0;\n"
    "}\n"
    "extern \"C\" __global__ void scramble(uint4 *data) {\n"
    "    data += blockIdx.x * 1024ull + threadIdx.x;\n"
    "    unsigned r = (blockIdx.x * 256 + threadIdx.x) * 0x9e3779b9;\n"
    "    auto next = [&] { return r = (r ^ r >> 15) * 0x2c1b3c6d + 1; };\n"
    "    for (int i = 0; i < 4; i++)\n"
    "        data[i * 256] = {next(), next(), next(), next()};\n"
    "}\n";

enum {
    EMPTY,
    SPIN,
    READ_ALL,
    SCRAMBLE,
    KERNEL_COUNT
};
static const char *const entries[KERNEL_COUNT] = {"empty", "spin", "read_all", "scramble"};

struct stopwatch {
    geok_device gpu;
    geok_stream stream;
    geok_kernel *kernels[KERNEL_COUNT];
    void *events[2];
    void *flushed;
    char *large; /* twice CEILING_BYTES, while the ceilings are measured */
};

/* With no data, one thread; otherwise a block for each READ_BLOCK_BYTES of it. */
static geok_status launch(const stopwatch *watch, int kernel, void *data, size_t bytes) {
    geok_launch_args args = GEOK_LAUNCH_ARGS_INIT;
    geok_exec exec = GEOK_EXEC_INIT;
    void *data_address = &data;
    args.device = watch->gpu;
    exec.stream = watch->stream;
    if (data) {
        args.grid[0] = (uint32_t)(bytes / (size_t)READ_BLOCK_BYTES);
        args.block[0] = READ_THREADS;
        args.params = &data_address;
    }
    return geok_kernel_launch(watch->kernels[kernel], &args, &exec);
}

static geok_status set_up(stopwatch *watch) {
    GEOK_TRY(geok_stream_create(watch->gpu, &watch->stream));
    GEOK_TRY(tool_driver_open(watch->gpu));
    for (int i = 0; i < KERNEL_COUNT; i++) {
        geok_kernel_args args = GEOK_KERNEL_ARGS_INIT;
        args.source = (geok_source){"stopwatch.cu", kernel_source};
        args.entry = entries[i];
        GEOK_TRY(geok_kernel_create(&args, &watch->kernels[i]));
    }
    for (int i = 0; i < 2; i++)
        GEOK_TRY(DRIVER(cuEventCreate, &watch->events[i], 0));
    GEOK_TRY(geok_malloc(watch->gpu, FLUSH_BYTES, &watch->flushed));
    return launch(watch, SCRAMBLE, watch->flushed, FLUSH_BYTES);
}

geok_status stopwatch_new(geok_device gpu, stopwatch **watch) {
    *watch = calloc(1, sizeof **watch);
    if (!*watch)
        return GEOK_FAIL(GEOK_ERR_MEMORY, "no memory for a stopwatch");
    (*watch)->gpu = gpu;
    const geok_status status = set_up(*watch);
    if (status != GEOK_OK) {
        stopwatch_free(*watch);
        *watch = NULL;
    }
    return status;
}

void stopwatch_free(stopwatch *watch) {
    if (!watch)
        return;
    for (int i = 0; i < KERNEL_COUNT; i++)
        geok_kernel_destroy(watch->kernels[i]);
    for (int i = 0; i < 2; i++)
        if (watch->events[i])
            tool_driver.cuEventDestroy_v2(watch->events[i]);
    geok_free(watch->gpu, watch->flushed);
    if (watch->stream)
        geok_stream_destroy(watch->gpu, watch->stream);
    free(watch);
}

static geok_status time_once(stopwatch *watch, stopwatch_work work, void *user,
                             double *microseconds) {
    float milliseconds = 0;
    GEOK_TRY(launch(watch, SPIN, NULL, 0));
    GEOK_TRY(launch(watch, READ_ALL, watch->flushed, FLUSH_BYTES));
    GEOK_TRY(DRIVER(cuEventRecord, watch->events[0], watch->stream));
    GEOK_TRY(work(user, watch->stream));
    GEOK_TRY(DRIVER(cuEventRecord, watch->events[1], watch->stream));
    GEOK_TRY(geok_synchronize(watch->gpu, watch->stream));
    GEOK_TRY(DRIVER(cuEventElapsedTime, &milliseconds, watch->events[0], watch->events[1]));
    *microseconds = 1e3 * milliseconds;
    return GEOK_OK;
}

geok_status stopwatch_time(stopwatch *watch, stopwatch_work work, void *user,
                           double *microseconds) {
    double times[CALLS];
    GEOK_TRY(time_once(watch, work, user, &times[0])); /* a warm-up */
    for (int i = 0; i < CALLS; i++)
        GEOK_TRY(time_once(watch, work, user, &times[i]));
    *microseconds = median(times, CALLS);
    return GEOK_OK;
}

static geok_status do_nothing(void *watch, geok_stream stream) {
    (void)stream;
    return launch(watch, EMPTY, NULL, 0);
}

static geok_status copy_large(void *user, geok_stream stream) {
    const stopwatch *watch = user;
    return geok_copy(watch->large + CEILING_BYTES, watch->gpu, watch->large, watch->gpu,
                     CEILING_BYTES, stream);
}

static geok_status read_large(void *user, geok_stream stream) {
    const stopwatch *watch = user;
    (void)stream;
    return launch(watch, READ_ALL, watch->large, 2 * CEILING_BYTES);
}

static geok_status measure_ceilings(stopwatch *watch, gpu_ceilings *ceilings) {
    double copy_us = 0;
    double read_us = 0;
    GEOK_TRY(launch(watch, SCRAMBLE, watch->large, 2 * CEILING_BYTES));
    GEOK_TRY(stopwatch_time(watch, copy_large, watch, &copy_us));
    GEOK_TRY(stopwatch_time(watch, read_large, watch, &read_us));
    ceilings->copy_bytes_per_us = 2.0 * CEILING_BYTES / copy_us;
    ceilings->read_bytes_per_us = 2.0 * CEILING_BYTES / read_us;
    return stopwatch_time(watch, do_nothing, watch, &ceilings->empty_kernel_us);
}

geok_status stopwatch_ceilings(stopwatch *watch, gpu_ceilings *ceilings) {
    GEOK_TRY(geok_malloc(watch->gpu, 2 * CEILING_BYTES, (void **)&watch->large));
    const geok_status status = measure_ceilings(watch, ceilings);
    geok_free(watch->gpu, watch->large);
    watch->large = NULL;
    return status;
}
