#include "support/fake_gpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MOST_MESSAGES 1024

/* Shared with forked children. */
static struct log_book {
    atomic_int count;
    struct {
        _Atomic geok_log_level level; /* set last */
        char text[1024];
    } messages[MOST_MESSAGES];
} * book;

static void record(geok_log_level level, const char *message, void *user) {
    (void)user;
    const int at = book->count++ % MOST_MESSAGES;
    snprintf(book->messages[at].text, sizeof book->messages[at].text, "%s", message);
    book->messages[at].level = level;
}

int logged(geok_log_level level, const char *part) {
    int count = 0;
    for (int i = 0; i < MOST_MESSAGES; i++)
        count += book->messages[i].level == level && strstr(book->messages[i].text, part) != NULL;
    return count;
}

const char *test_cache(void) {
    static char path[PATH_MAX];
    if (!path[0])
        snprintf(path, sizeof path, "%s/cache", test_folder());
    return path;
}

void use_fresh_settings(void) {
    static const char *const variables[] = {
        "GEOK_CACHE_PATH",     "GEOK_CACHE_MAX_SIZE", "GEOK_CACHE_TRUST", "GEOK_ARCH",
        "GEOK_COMPILER",       "GEOK_KERNELS",        "GEOK_CHECK",       "GEOK_LOG",
        "CUDA_VISIBLE_DEVICES"};
    for (size_t i = 0; i < GEOK_COUNT(variables); i++)
        unsetenv(variables[i]);
    setenv("GEOK_CACHE_DIR", test_cache(), 1);
    book = mmap(NULL, sizeof *book, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(book != MAP_FAILED);
    geok_set_log_callback(record, NULL);
}

/* Once it is loaded by its path, the loader gives it to whoever asks for libcuda.so.1. */
fake_driver *use_fake_gpus(const char *capabilities) {
    use_fresh_settings();
    char path[2 * PATH_MAX];
    const char *earlier = getenv("LD_LIBRARY_PATH");
    snprintf(path, sizeof path, "%s%s%s", test_build_path("tests/fake_driver"), earlier ? ":" : "",
             earlier ? earlier : "");
    setenv("LD_LIBRARY_PATH", path, 1);
    setenv("FAKE_CUDA_GPUS", capabilities, 1);
    void *library = dlopen(test_build_path("tests/fake_driver/libcuda.so.1"), RTLD_NOW);
    ck_assert_msg(library != NULL, "%s", dlerror());
    fake_driver *fake = dlsym(library, "fake_cuda");
    ck_assert_ptr_nonnull(fake);
    return fake;
}

geok_kernel *tiny_kernel(int number) {
    char option[32];
    snprintf(option, sizeof option, "-DNUMBER=%d", number);
    geok_kernel_args args = GEOK_KERNEL_ARGS_INIT;
    args.source =
        (geok_source){"tiny.cu", "__device__ int seen;\n"
                                 "extern \"C\" __global__ void tiny() { seen = NUMBER; }"};
    args.entry = "tiny";
    args.options = (const char *[]){option};
    args.option_count = 1;
    geok_kernel *kernel = NULL;
    assert_ok(geok_kernel_create(&args, &kernel));
    return kernel;
}

geok_status launch_on(geok_kernel *kernel, int gpu) {
    geok_launch_args launch = GEOK_LAUNCH_ARGS_INIT;
    launch.device = GEOK_CUDA(gpu);
    return geok_kernel_launch(kernel, &launch, NULL);
}

geok_status precompile_own(const char *targets, geok_precompile_result *result) {
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    options.targets = targets;
    options.ops = "own";
    options.result = result;
    return geok_precompile(&options);
}
