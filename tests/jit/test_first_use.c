/* Memory, then disk, then a compiler: on the fake driver, with real compilers and real files. */
#include <dlfcn.h>
#include <stdlib.h>
#include <uv.h>

#include "jit/setup.h"
#include "support/fake_gpu.h"
#include "support/process.h"

#define THREADS 16

START_TEST(compiles_once_then_hits_memory_then_disk) {
    const fake_driver *fake = use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    ck_assert_int_eq(fake->calls, 0);
    assert_ok(launch_on(kernel, 0));
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_eq(logged(GEOK_LOG_INFO, ""), 1);
    ck_assert_int_eq(logged(GEOK_LOG_INFO, "compiling tiny for GPU 0 (Fake GPU 90, sm_90a)"), 1);
    ck_assert_int_eq(logged(GEOK_LOG_INFO, test_cache()), 1);
    ck_assert_int_eq(fake->loads, 1);

    geok_shutdown();
    ck_assert_int_eq(fake->libraries + fake->retained_contexts, 0);
    assert_ok(geok_configure("GEOK_COMPILER", "none"));
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_eq(fake->loads, 2);
    ck_assert_int_eq(fake->launches, 3);
    ck_assert_int_eq(compiles() + warnings(), 1);
    assert_fails(launch_on(tiny_kernel(2), 0), GEOK_ERR_NO_COMPILER, "not cached for sm_90a");
    assert_contains(geok_last_error(), "GEOK_COMPILER=none");
}
END_TEST

static bool precompile_for_hopper(void *user) {
    (void)user;
    return precompile_own("90", NULL) == GEOK_OK;
}

static bool nvrtc_is_loaded(void) {
    return dlopen("libnvrtc.so.12", RTLD_NOW | RTLD_NOLOAD) ||
           dlopen("libnvrtc.so.13", RTLD_NOW | RTLD_NOLOAD);
}

START_TEST(a_hit_loads_no_compiler) {
    use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    ck_assert_int_eq(finish_child(start_child(precompile_for_hopper, NULL)), 0);
    assert_ok(launch_on(kernel, 0));
    ck_assert(!nvrtc_is_loaded());
    assert_ok(launch_on(tiny_kernel(2), 0));
    ck_assert(nvrtc_is_loaded() || logged(GEOK_LOG_INFO, "with nvcc"));
}
END_TEST

START_TEST(falls_back_to_nvcc) {
    const fake_driver *fake = use_fake_gpus("86");
    assert_ok(geok_configure("GEOK_COMPILER", "nvcc"));
    const geok_status status = launch_on(tiny_kernel(1), 0);
    if (status == GEOK_ERR_NO_COMPILER) { /* this machine has NVRTC alone */
        assert_contains(geok_last_error(), "nvcc");
        return;
    }
    assert_ok(status);
    ck_assert_int_eq(logged(GEOK_LOG_INFO, "with nvcc"), 1);
    ck_assert_int_eq(fake->last.cubin_arch, 86);
}
END_TEST

START_TEST(each_gpu_gets_its_own_cubin_and_context) {
    const fake_driver *fake = use_fake_gpus("80,90,90");
    geok_kernel *kernel = tiny_kernel(1);
    for (int gpu = 2; gpu >= 0; gpu--) {
        assert_ok(launch_on(kernel, gpu));
        ck_assert_int_eq(fake->last.gpu, gpu);
        ck_assert_int_eq(fake->last.cubin_arch, fake->capabilities[gpu]);
        ck_assert_int_eq(fake->retained_contexts, 3 - gpu);
        ck_assert_ptr_null(fake->current_context());
    }
    ck_assert_int_eq(compiles(), 2);
    ck_assert_int_eq(fake->loads, 2);
    geok_shutdown();
    ck_assert_int_eq(fake->libraries + fake->retained_contexts, 0);
}
END_TEST

START_TEST(uses_the_callers_context_only_on_its_gpu) {
    const fake_driver *fake = use_fake_gpus("90,90");
    geok_kernel *kernel = tiny_kernel(1);
    void *mine = fake->push_new_context(1);
    assert_ok(launch_on(kernel, 1));
    ck_assert_ptr_eq(fake->last.context, mine);
    ck_assert_int_eq(fake->retained_contexts, 0);
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_eq(fake->last.gpu, 0);
    ck_assert_ptr_eq(fake->current_context(), mine);
}
END_TEST

/* No compiler knows sm_85, which runs sm_80's cubins, or sm_990, which runs none. */
START_TEST(a_gpu_newer_than_the_compiler) {
    const fake_driver *fake = use_fake_gpus("85,990");
    geok_kernel *kernel = tiny_kernel(1);
    assert_ok(launch_on(kernel, 0));
    ck_assert_int_eq(fake->last.cubin_arch, 80);
    assert_fails(launch_on(kernel, 1), GEOK_ERR_NO_COMPILER, "sm_990");
    assert_contains(geok_last_error(), "nstall");
}
END_TEST

/* The compiler that built the entry is pinned, so that no other can step in. */
START_TEST(a_driver_older_than_the_compiler) {
    fake_driver *fake = use_fake_gpus("90");
    geok_kernel *kernel = tiny_kernel(1);
    geok_setup *setup = NULL;
    const geok_compiler *compiler = NULL;
    assert_ok(precompile_own("90", NULL));
    assert_ok(geok_setup_acquire(&setup));
    assert_ok(geok_setup_choose(setup, (geok_compiler_need){0}, &compiler, NULL));
    assert_ok(geok_configure(compiler->id.kind, compiler->path));
    fake->version = 12000;
    if (compiler->id.major == 12) {
        assert_ok(launch_on(kernel, 0));
    } else {
        assert_fails(launch_on(kernel, 0), GEOK_ERR_NO_COMPILER, "CUDA 12 driver");
        assert_contains(geok_last_error(), "CUDA 13");
        assert_contains(geok_last_error(), "--cuda 12");
        ck_assert_int_eq(fake->loads, 0);
    }
    geok_setup_release(setup);
}
END_TEST

static struct {
    uv_barrier_t start;
    atomic_int turn;
    atomic_int failures;
} crowd;

/* Each thread has its own handles and no context, and some change the settings meanwhile. */
static void use_at_once(void *argument) {
    (void)argument;
    static float x[THREADS][64];
    const int me = crowd.turn++;
    const geok_tensor view = geok_tensor_1d(x[me], GEOK_F32, GEOK_CUDA(me % 2), 64);
    geok_rmsnorm_args args = GEOK_RMSNORM_ARGS_INIT;
    args.x = args.out = &view;
    uv_barrier_wait(&crowd.start);
    for (int i = 0; i < 20; i++) {
        geok_kernel *kernel = tiny_kernel((me + i) % 2);
        crowd.failures += geok_rmsnorm(&args, NULL) != GEOK_OK;
        crowd.failures += launch_on(kernel, me % 2) != GEOK_OK;
        if (me == 0)
            crowd.failures += geok_configure("GEOK_CHECK", i % 2 ? "1" : "0") != GEOK_OK;
        if (me == 1 && i == 10)
            crowd.failures += !geok_is_available();
        geok_kernel_destroy(kernel);
    }
}

/* With no cache to write, only geok's own table can keep the compiles to one each. */
START_TEST(sixteen_threads_compile_each_kernel_once) {
    const fake_driver *fake = use_fake_gpus("90,90");
    if (_i == 1)
        setenv("GEOK_CACHE_DIR", "/dev/null/cache", 1);
    uv_thread_t threads[THREADS];
    uv_barrier_init(&crowd.start, THREADS);
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(uv_thread_create(&threads[i], use_at_once, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        uv_thread_join(&threads[i]);
    uv_barrier_destroy(&crowd.start);
    ck_assert_int_eq(crowd.failures, 0);
    ck_assert_int_eq(compiles(), 3);
    ck_assert_int_eq(fake->loads, 3);
    ck_assert_int_eq(fake->launches, THREADS * 40);
    ck_assert_int_eq(fake->retained_contexts, 2);
}
END_TEST

TEST_SUITE(jit, first_use) {
    ADD_TEST(compiles_once_then_hits_memory_then_disk, ON_HOST);
    ADD_TEST(a_hit_loads_no_compiler, ON_HOST);
    ADD_TEST(falls_back_to_nvcc, ON_HOST);
    ADD_TEST(each_gpu_gets_its_own_cubin_and_context, ON_HOST);
    ADD_TEST(uses_the_callers_context_only_on_its_gpu, ON_HOST);
    ADD_TEST(a_gpu_newer_than_the_compiler, ON_HOST);
    ADD_TEST(a_driver_older_than_the_compiler, ON_HOST);
    ADD_LOOP(sixteen_threads_compile_each_kernel_once, ON_HOST, 2);
}
