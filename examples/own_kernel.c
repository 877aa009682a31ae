/* An application's own CUDA kernel: compiled on first use, cached, and launched by geok.
 *
 *     own_kernel          runs it on GPU 0 and checks the result
 *     own_kernel TARGETS  only fills the cache for those targets, such as sm_90a; needs no GPU */
#include <stdio.h>
#include <stdlib.h>

#include <geok/geok.h>

#define COUNT 1000
#define THREADS 128

static const geok_source header = {
    "ops/axpy.cuh",
    "template <typename T> __device__ T axpy(T a, T x, T y) { return a * x + y; }\n",
};

static const geok_source source = {
    "update.cu",
    "#include \"ops/axpy.cuh\"\n"
    "\n"
    "template <typename T, int Threads>\n"
    "__global__ void __launch_bounds__(Threads) update(T a, const T *x, T *y, int count) {\n"
    "    const int i = blockIdx.x * Threads + threadIdx.x;\n"
    "    if (i < count)\n"
    "        y[i] = axpy(a, x[i], y[i]) + BIAS;\n"
    "}\n",
};

static void check(geok_status status) {
    if (status == GEOK_OK)
        return;
    fprintf(stderr, "%s\n", geok_last_error());
    exit(1);
}

/* The handle is cheap: nothing is compiled until it is launched or precompiled. */
static geok_kernel *create_kernel(void) {
    const char *const options[] = {"-DBIAS=1"};
    geok_kernel_args args = GEOK_KERNEL_ARGS_INIT;
    args.source = source;
    args.entry = "update<float, 128>";
    args.headers = &header;
    args.header_count = 1;
    args.options = options;
    args.option_count = 1;
    geok_kernel *kernel = NULL;
    check(geok_kernel_create(&args, &kernel));
    return kernel;
}

static void precompile(const char *targets) {
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    options.targets = targets;
    options.ops = "own"; /* NULL would build geok's ops too */
    options.result = &result;
    check(geok_precompile(&options));
    printf("%zu compiled, %zu already cached\n", result.compiled, result.cached);
}

static void *upload(const float *values) {
    void *memory = NULL;
    check(geok_malloc(GEOK_CUDA(0), COUNT * sizeof *values, &memory));
    check(geok_copy(memory, GEOK_CUDA(0), values, GEOK_HOST, COUNT * sizeof *values, NULL));
    return memory;
}

/* Returns the number of wrong results. */
static int run(geok_kernel *kernel) {
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    float a = 2;
    void *x = upload(values);
    void *y = upload(values);
    int count = COUNT;

    void *params[] = {&a, &x, &y, &count};
    geok_launch_args launch = GEOK_LAUNCH_ARGS_INIT;
    launch.device = GEOK_CUDA(0);
    launch.grid[0] = (COUNT + THREADS - 1) / THREADS;
    launch.block[0] = THREADS;
    launch.params = params;
    check(geok_kernel_launch(kernel, &launch, NULL));

    check(geok_copy(values, GEOK_HOST, y, GEOK_CUDA(0), sizeof values, NULL));
    check(geok_free(GEOK_CUDA(0), x));
    check(geok_free(GEOK_CUDA(0), y));
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += values[i] != (float)(3 * i + 1);
    printf("y = 2 x + y + 1 on GPU 0: %d of %d results are right\n", COUNT - wrong, COUNT);
    return wrong;
}

int main(int argc, char **argv) {
    geok_kernel *kernel = create_kernel();
    int wrong = 0;
    if (argc > 1)
        precompile(argv[1]);
    else
        wrong = run(kernel);
    geok_kernel_destroy(kernel);
    return wrong != 0;
}
