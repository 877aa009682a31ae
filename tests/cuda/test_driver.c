/* Drivers and GPUs that are missing, old or failing: each has its status and says what to do. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/fake_gpu.h"
#include "support/process.h"

static geok_status rmsnorm_on(geok_device x_device, geok_device out_device) {
    static float x[8];
    static float out[8];
    const geok_tensor x_view = geok_tensor_1d(x, GEOK_F32, x_device, 8);
    const geok_tensor out_view = geok_tensor_1d(out, GEOK_F32, out_device, 8);
    geok_rmsnorm_args args = GEOK_RMSNORM_ARGS_INIT;
    args.x = &x_view;
    args.out = &out_view;
    return geok_rmsnorm(&args, NULL);
}

static const struct {
    const char *gpus;
    int version;
    const char *failing;
    unsigned failure;
    geok_status status;
    const char *message;
} machines[] = {
    {"", 13000, "", 0, GEOK_ERR_NO_GPU, "nvidia-smi"},
    {"75", 13000, "", 0, GEOK_ERR_UNSUPPORTED_GPU, "is sm_75, but geok needs sm_80"},
    {"90", 11080, "", 0, GEOK_ERR_NO_DRIVER, "CUDA 11.8, but geok needs CUDA 12.0"},
    {"90", 13000, "cuInit", 34, GEOK_ERR_NO_DRIVER,
     "fake_driver/libcuda.so.1 is the CUDA toolkit's stub"},
    {"90", 13000, "cuInit", 803, GEOK_ERR_NO_DRIVER, "reboot after a driver upgrade"},
    {"90", 13000, "cuDeviceGetAttribute", 999, GEOK_ERR_CUDA, "cuDeviceGetAttribute failed"},
    {"90", 13000, "cuDevicePrimaryCtxRetain", 2, GEOK_ERR_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
    {"90", 13000, "cuLibraryLoadData", 2, GEOK_ERR_MEMORY, "cuLibraryLoadData failed"},
    {"90", 13000, "cuLibraryGetKernel", 500, GEOK_ERR_CUDA, "no entry point"},
    {"90", 13000, "cuKernelGetFunction", 209, GEOK_ERR_CUDA, "NO_BINARY_FOR_GPU"},
};

START_TEST(explains_a_machine_that_cannot_run_it) {
    fake_driver *fake = use_fake_gpus(machines[_i].gpus);
    fake->version = machines[_i].version;
    snprintf(fake->failing, sizeof fake->failing, "%s", machines[_i].failing);
    fake->failure = machines[_i].failure;
    assert_fails(rmsnorm_on(GEOK_CUDA(0), GEOK_CUDA(0)), machines[_i].status, machines[_i].message);
    assert_contains(geok_last_error(), "geok_rmsnorm: ");
    ck_assert_ptr_null(fake->current_context());
    ck_assert_int_eq(fake->libraries, 0);
}
END_TEST

START_TEST(tries_again_after_a_failure) {
    fake_driver *fake = use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    fake->failure = 2;
    static const char *const steps[] = {"cuDeviceGetCount", "cuDevicePrimaryCtxRetain",
                                        "cuLibraryLoadData", "cuLaunchKernel"};
    for (size_t i = 0; i < GEOK_COUNT(steps); i++) {
        snprintf(fake->failing, sizeof fake->failing, "%s", steps[i]);
        assert_fails(launch_on(kernel, 0), GEOK_ERR_MEMORY, steps[i]);
    }
    fake->failing[0] = '\0';
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_eq(compiles(), 1);
}
END_TEST

START_TEST(names_the_variable_that_hides_the_gpus) {
    use_fake_gpus("");
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
    int count = 7;
    assert_fails(geok_gpu_count(&count), GEOK_ERR_NO_GPU, "CUDA_VISIBLE_DEVICES=\"-1\"");
    ck_assert_int_eq(count, 0);
}
END_TEST

START_TEST(refuses_a_gpu_that_is_not_there) {
    use_fake_gpus("90,90");
    assert_fails(rmsnorm_on(GEOK_CUDA(2), GEOK_CUDA(2)), GEOK_ERR_NO_GPU,
                 "no GPU 2: 2 are visible");
    assert_fails(rmsnorm_on(GEOK_CUDA(0), GEOK_CUDA(1)), GEOK_ERR_DEVICE_MISMATCH, "GPU 1");
}
END_TEST

START_TEST(host_tensors_never_touch_the_driver) {
    const fake_driver *fake = use_fake_gpus("90");
    void *memory = NULL;
    assert_ok(rmsnorm_on(GEOK_HOST, GEOK_HOST));
    assert_ok(geok_malloc(GEOK_HOST, 8, &memory));
    assert_ok(geok_copy(memory, GEOK_HOST, "1234567", GEOK_HOST, 8, NULL));
    assert_ok(geok_synchronize(GEOK_HOST, NULL));
    assert_ok(geok_free(GEOK_HOST, memory));
    assert_ok(geok_preload(GEOK_HOST, NULL));
    geok_shutdown();
    ck_assert_int_eq(fake->calls, 0);
    ck_assert_int_ne(access(test_cache(), F_OK), 0);
}
END_TEST

/* The loader stops at the first libcuda.so.1 on its path, so these hide a real driver too. */
static ran diagnose_with_driver(const char *library) {
    use_fresh_settings();
    char link[4096];
    snprintf(link, sizeof link, "%s/libcuda.so.1", test_folder());
    ck_assert_int_eq(symlink(library, link), 0);
    setenv("LD_LIBRARY_PATH", test_folder(), 1);
    const ran tool = RUN_BUILT("bin/geok_diagnostics", "--json");
    ck_assert_int_eq(tool.status, 1);
    assert_contains(tool.out, "\"status\": 9");
    assert_contains(tool.out, "\"driver\": 0");
    return tool;
}

START_TEST(explains_a_driver_that_does_not_load) {
    assert_contains(diagnose_with_driver("/dev/null").out, "no NVIDIA driver was found");
}
END_TEST

START_TEST(explains_a_library_that_is_no_driver) {
    assert_contains(diagnose_with_driver(test_build_path("lib/libgeok.so")).out, "lacks cu");
}
END_TEST

#define TOOLKIT_STUB "/usr/local/cuda/lib64/stubs/libcuda.so"

START_TEST(explains_the_toolkits_stub) {
    assert_contains(diagnose_with_driver(TOOLKIT_STUB).out, "toolkit's stub");
}
END_TEST

static bool is_told_about_fork(void *kernel) {
    return launch_on(kernel, 0) == GEOK_ERR_CUDA && strstr(geok_last_error(), "forked");
}

START_TEST(explains_a_fork_after_cuda_started) {
    use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_eq(finish_child(start_child(is_told_about_fork, kernel)), 0);
}
END_TEST

TEST_SUITE(cuda, driver) {
    ADD_LOOP(explains_a_machine_that_cannot_run_it, ON_HOST, GEOK_COUNT(machines));
    ADD_TEST(tries_again_after_a_failure, ON_HOST);
    ADD_TEST(names_the_variable_that_hides_the_gpus, ON_HOST);
    ADD_TEST(refuses_a_gpu_that_is_not_there, ON_HOST);
    ADD_TEST(host_tensors_never_touch_the_driver, ON_HOST);
    ADD_TEST(explains_a_driver_that_does_not_load, ON_HOST);
    ADD_TEST(explains_a_library_that_is_no_driver, ON_HOST);
    if (access(TOOLKIT_STUB, R_OK) == 0)
        ADD_TEST(explains_the_toolkits_stub, ON_HOST);
    ADD_TEST(explains_a_fork_after_cuda_started, ON_HOST);
}
