#include "timing/overhead.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "core/file.h"
#include "core/tensor.h"
#include "timing/median.h"
#include "trial/driver.h"

#define ROWS 64
#define WIDTH 2048
#define CALLS_IN_A_ROW 300
#define RUNS 15

typedef struct small_call {
    geok_tensor x, weight, out;
    geok_rmsnorm_args args;
    geok_exec exec;
    void *empty_kernel;
} small_call;

/* Uses the driver directly, so that geok has not started before its first call. The memory lasts as
 * long as the process, and its contents do not matter to the host's time. */
static geok_status set_up(geok_device gpu, small_call *call) {
    const size_t bytes = (size_t)ROWS * WIDTH * 2;
    char *memory = NULL;
    GEOK_TRY(tool_driver_open(gpu));
    GEOK_TRY(DRIVER(cuMemAlloc_v2, (void **)&memory, 3 * bytes));
    *call = (small_call){
        .x = geok_tensor_2d(memory, GEOK_BF16, gpu, ROWS, WIDTH),
        .out = geok_tensor_2d(memory + bytes, GEOK_BF16, gpu, ROWS, WIDTH),
        .weight = geok_tensor_1d(memory + 2 * bytes, GEOK_BF16, gpu, WIDTH),
        .args = GEOK_RMSNORM_ARGS_INIT,
        .exec = GEOK_EXEC_INIT,
    };
    call->args.x = &call->x;
    call->args.weight = &call->weight;
    call->args.out = &call->out;
    return GEOK_OK;
}

static geok_status call_geok(small_call *call) {
    return geok_rmsnorm(&call->args, &call->exec);
}

static geok_status call_driver(small_call *call) {
    void *params[] = {&call->x.data};
    return DRIVER(cuLaunchKernel, call->empty_kernel, ROWS, 1, 1, 128, 1, 1, 0, call->exec.stream,
                  params, NULL);
}

static geok_status time_run(geok_status (*queue)(small_call *), small_call *call, double *us) {
    const uint64_t start = uv_hrtime();
    for (int i = 0; i < CALLS_IN_A_ROW; i++)
        GEOK_TRY(queue(call));
    *us = (double)(uv_hrtime() - start) / 1e3 / CALLS_IN_A_ROW;
    return geok_synchronize(call->x.device, call->exec.stream);
}

geok_status measure_host_times(geok_device gpu, host_times *times) {
    static const char empty_ptx[] = ".version 7.0\n.target sm_80\n.address_size 64\n"
                                    ".visible .entry empty(.param .u64 unused) { ret; }\n";
    small_call call;
    void *module = NULL;
    GEOK_TRY(set_up(gpu, &call));
    GEOK_TRY(DRIVER(cuModuleLoadData, &module, empty_ptx));
    GEOK_TRY(DRIVER(cuModuleGetFunction, &call.empty_kernel, module, "empty"));
    GEOK_TRY(call_geok(&call));

    double ours[RUNS];
    double bare[RUNS];
    for (int run = 0; run < RUNS; run++) {
        GEOK_TRY(time_run(call_geok, &call, &ours[run]));
        GEOK_TRY(time_run(call_driver, &call, &bare[run]));
    }
    *times = (host_times){median(ours, RUNS), median(bare, RUNS)};
    return GEOK_OK;
}

static int is_nvrtc(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    return strstr(library->dlpi_name, "libnvrtc") != NULL;
}

/* Writes a first_call to stdout, as it lies in memory. */
geok_status make_first_call(const char *ordinal, const char *cache) {
    const geok_device gpu = GEOK_CUDA((int)strtol(ordinal, NULL, 10));
    setenv("GEOK_CACHE_DIR", cache, 1);
    setenv("GEOK_LOG", "warning", 1);
    unsetenv("GEOK_CACHE_PATH");
    small_call call;
    GEOK_TRY(set_up(gpu, &call));

    const uint64_t start = uv_hrtime();
    GEOK_TRY(call_geok(&call));
    GEOK_TRY(geok_synchronize(gpu, NULL));
    const first_call result = {(double)(uv_hrtime() - start) / 1e6,
                               dl_iterate_phdr(is_nvrtc, NULL)};
    fwrite(&result, sizeof result, 1, stdout);
    return GEOK_OK;
}

static geok_status ask_new_process(geok_device gpu, const char *folder, const char *name,
                                   first_call *result) {
    char ordinal[16];
    char cache[PATH_MAX + 16];
    snprintf(ordinal, sizeof ordinal, "%d", geok_device_ordinal(gpu));
    snprintf(cache, sizeof cache, "%s/%s", folder, name);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return GEOK_FAIL(GEOK_ERR_MEMORY, "cannot make a pipe: %s", strerror(errno));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    char *argv[] = {"geok_bench", FIRST_CALL_FLAG, ordinal, cache, NULL};
    pid_t child = 0;
    const int error = posix_spawn(&child, "/proc/self/exe", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    const bool answered = read(ends[0], result, sizeof *result) == sizeof *result;
    close(ends[0]);
    if (error == 0)
        waitpid(child, NULL, 0);
    if (answered)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_CUDA, "the first call in a new process failed%s%s", error ? ": " : "",
                     error ? strerror(error) : "");
}

geok_status measure_first_calls(geok_device gpu, first_calls *calls) {
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/geok-bench-XXXXXX",
             temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(folder))
        return GEOK_FAIL(GEOK_ERR_CACHE, "cannot make %s: %s", folder, strerror(errno));
    /* The first run only brings the compiler into the page cache. */
    geok_status status = ask_new_process(gpu, folder, "warm-up", &calls->empty_cache);
    if (status == GEOK_OK)
        status = ask_new_process(gpu, folder, "cache", &calls->empty_cache);
    if (status == GEOK_OK)
        status = ask_new_process(gpu, folder, "cache", &calls->filled_cache);
    geok_remove_tree(folder);
    return status;
}
