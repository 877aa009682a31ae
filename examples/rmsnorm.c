/* RMSNorm from C, with no set-up call and no CUDA header:
 *
 *     cc rmsnorm.c $(pkg-config --cflags --libs geok) -lm
 *
 * The first call compiles its kernel unless the cache has it. Without a GPU, the program fills the
 * cache for an H100 as a container build would, and computes on the host. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <geok/geok.h>

#define ROWS 64
#define WIDTH 2048

static float x[ROWS][WIDTH], weight[WIDTH], out[ROWS][WIDTH];

static void require(geok_status status) {
    if (status == GEOK_OK)
        return;
    fprintf(stderr, "%s\n", geok_last_error());
    exit(1);
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* geok logs a line at this level for each compile that a call waits for. */
static void print_message(geok_log_level level, const char *message, void *compiled) {
    *(bool *)compiled |= level == GEOK_LOG_INFO;
    printf("geok: %s\n", message);
}

static void *upload(geok_device device, const void *values, size_t bytes) {
    void *memory;
    require(geok_malloc(device, bytes, &memory));
    require(geok_copy(memory, device, values, GEOK_HOST, bytes, NULL));
    return memory;
}

static void precompile_for_h100(void) {
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    options.targets = "sm_90a";
    options.ops = "rmsnorm";
    options.result = &result;
    const double start = milliseconds();
    require(geok_precompile(&options));
    printf("RMSNorm's kernels for sm_90a: %zu compiled, %zu found in the cache, in %.0f ms\n",
           result.compiled, result.cached, milliseconds() - start);
}

static void normalise(geok_device device) {
    static bool compiled;
    geok_set_log_callback(print_message, &compiled);
    const geok_tensor x_view =
        geok_tensor_2d(upload(device, x, sizeof x), GEOK_F32, device, ROWS, WIDTH);
    const geok_tensor weight_view =
        geok_tensor_1d(upload(device, weight, sizeof weight), GEOK_F32, device, WIDTH);
    const geok_tensor out_view =
        geok_tensor_2d(upload(device, out, sizeof out), GEOK_F32, device, ROWS, WIDTH);
    geok_rmsnorm_args args = GEOK_RMSNORM_ARGS_INIT;
    args.x = &x_view;
    args.weight = &weight_view;
    args.out = &out_view;

    for (int call = 0; call < 2; call++) {
        const double start = milliseconds();
        require(geok_rmsnorm(&args, NULL));
        require(geok_synchronize(device, NULL));
        const char *how = call > 0   ? "kernel already loaded"
                          : compiled ? "kernel compiled"
                                     : "kernel from the cache";
        printf("%s call: %.3f ms (%s)\n", call == 0 ? "First" : "Second", milliseconds() - start,
               device == GEOK_HOST ? "on the host" : how);
    }
    require(geok_copy(out, GEOK_HOST, out_view.data, device, sizeof out, NULL));
    require(geok_free(device, x_view.data));
    require(geok_free(device, weight_view.data));
    require(geok_free(device, out_view.data));
}

static int count_wrong(void) {
    int wrong = 0;
    for (int row = 0; row < ROWS; row++) {
        double squares = 0;
        for (int i = 0; i < WIDTH; i++)
            squares += (double)x[row][i] * x[row][i];
        const double scale = 1 / sqrt(squares / WIDTH + 1e-6);
        for (int i = 0; i < WIDTH; i++)
            wrong += !(fabs(out[row][i] - x[row][i] * scale * weight[i]) <= 1e-5);
    }
    return wrong;
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < WIDTH; i++) {
        weight[i] = 1 + (float)i / WIDTH;
        for (int row = 0; row < ROWS; row++)
            x[row][i] = sinf((float)(row * WIDTH + i)) * (float)(row + 1);
    }

    int gpus = 0;
    if (geok_gpu_count(&gpus) != GEOK_OK) {
        printf("There is no GPU here (%s).\nCompiling for an H100 all the same, and computing on "
               "the host.\n",
               geok_last_error());
        precompile_for_h100();
    }
    normalise(gpus > 0 ? GEOK_CUDA(0) : GEOK_HOST);

    const int wrong = count_wrong();
    printf("%d of %d values match the formula\n", ROWS * WIDTH - wrong, ROWS * WIDTH);
    return wrong != 0;
}
