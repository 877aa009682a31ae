/* What only a real driver can show. `geok_tests --host jit/gpu` puts this suite's kernels in the
 * cache, for a run on a machine with no compiler. */
#include <dlfcn.h>
#include <uv.h>

#include "jit/jit.h"
#include "jit/setup.h"
#include "support/fake_gpu.h"
#include "trial/driver.h"
#include "workloads/workload.h"

#define GPU GEOK_CUDA(0)
#define SLOTS 64
#define LARGE_SHARED (96 << 10)
#define CAPTURE_GLOBALLY 0

static const geok_program program = {
    .source = {"probes.cu",
               /* The last byte of the dynamic shared memory is there. */
               "template <int Bytes> __global__ void fill(int *out, int first) {\n"
               "    extern __shared__ int shared[];\n"
               "    shared[Bytes / 4 - 1 - threadIdx.x] = first + threadIdx.x;\n"
               "    __syncthreads();\n"
               "    out[threadIdx.x ^ 1] = shared[Bytes / 4 - 1 - (threadIdx.x ^ 1)];\n"
               "}\n"
               "__global__ void rank_in_cluster(int *out) {\n"
               "#if __CUDA_ARCH__ >= 900\n"
               "    int rank, size;\n"
               "    asm(\"mov.u32 %0, %%cluster_ctarank;\" : \"=r\"(rank));\n"
               "    asm(\"mov.u32 %0, %%cluster_nctarank;\" : \"=r\"(size));\n"
               "    out[blockIdx.x] = 100 * size + rank;\n"
               "#endif\n"
               "}\n"
               "__global__ void count_up(int *out) {\n"
               "#if __CUDA_ARCH__ >= 900\n"
               "    asm volatile(\"griddepcontrol.launch_dependents;\");\n"
               "    asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n"
               "#endif\n"
               "    *(volatile int *)out += 1;\n"
               "}\n"
               /* Each block waits, for a bounded time, to see all the others. */
               "extern \"C\" __global__ void meet(int *out) {\n"
               "    if (threadIdx.x != 0) return;\n"
               "    atomicAdd(out, 1);\n"
               "    for (int i = 0; i < 1000000 && *(volatile int *)out < gridDim.x; i++) {}\n"
               "    atomicAdd(out + 1, *(volatile int *)out == gridDim.x);\n"
               "}\n"}};

static const char *const entries[] = {"fill<98304>", "rank_in_cluster", "count_up", "meet"};
enum {
    FILL,
    RANK_IN_CLUSTER,
    COUNT_UP,
    MEET
};

static geok_variant meet = {.name = "meet", .program = &program, .entry = "meet", .options = ""};

static geok_kernel *create(int entry) {
    geok_kernel_args args = GEOK_KERNEL_ARGS_INIT;
    args.source = program.source;
    args.entry = entries[entry];
    geok_kernel *kernel = NULL;
    assert_ok(geok_kernel_create(&args, &kernel));
    return kernel;
}

static int *zeroed_slots(void) {
    void *slots = NULL;
    assert_ok(geok_malloc(GPU, sizeof(int[SLOTS]), &slots));
    assert_ok(geok_copy(slots, GPU, (int[SLOTS]){0}, GEOK_HOST, sizeof(int[SLOTS]), NULL));
    return slots;
}

static void collect(int *slots, geok_stream stream, int *values) {
    assert_ok(geok_copy(values, GEOK_HOST, slots, GPU, sizeof(int[SLOTS]), stream));
    assert_ok(geok_free(GPU, slots));
}

static geok_status launch(int entry, geok_launch_args args, int *slots, geok_stream stream) {
    geok_kernel *kernel = create(entry);
    int first = 7;
    args.params = (void *[]){&slots, &first};
    const geok_status status = geok_kernel_launch(kernel, &args, &(geok_exec){.stream = stream});
    geok_kernel_destroy(kernel);
    return status;
}

static geok_status launch_fill(int *slots, geok_stream stream) {
    geok_launch_args args = GEOK_LAUNCH_ARGS_INIT;
    args.block[0] = SLOTS;
    args.shared_bytes = LARGE_SHARED;
    return launch(FILL, args, slots, stream);
}

static void expect_filled(int *slots, geok_stream stream) {
    int values[SLOTS];
    collect(slots, stream, values);
    for (int i = 0; i < SLOTS; i++)
        ck_assert_int_eq(values[i], 7 + i);
}

static int capability(void) {
    geok_scope scope;
    assert_ok(geok_jit_enter(&scope, 0, NULL));
    geok_jit_leave(&scope);
    return scope.gpu->capability;
}

/* `make gpu-kit` fills its cache by running the tests of this name. */
START_TEST(its_kernels_compile) {
    for (size_t i = 0; i < GEOK_COUNT(entries); i++)
        create((int)i);
    assert_ok(geok_configure("GEOK_LOG", "warning"));
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    assert_ok(precompile_own("sm_80,sm_90a", &result));
    ck_assert_uint_eq(result.compiled + result.cached, 2 * GEOK_COUNT(entries));
}
END_TEST

START_TEST(launches_clusters) {
    static const uint32_t sizes[] = {2, 8, 16};
    geok_launch_args args = GEOK_LAUNCH_ARGS_INIT;
    args.grid[0] = SLOTS;
    args.cluster[0] = sizes[_i];
    int *slots = zeroed_slots();
    const geok_status status = launch(RANK_IN_CLUSTER, args, slots, NULL);
    if (capability() < 90)
        assert_fails(status, GEOK_ERR_UNSUPPORTED, "sm_90");
    else if (capability() == 90 || sizes[_i] <= 8)
        assert_ok(status);
    int values[SLOTS];
    collect(slots, NULL, values);
    for (uint32_t i = 0; i < SLOTS && status == GEOK_OK; i++)
        ck_assert_int_eq(values[i], 100 * sizes[_i] + i % sizes[_i]);
}
END_TEST

START_TEST(early_launches_keep_their_order) {
    geok_launch_args args = GEOK_LAUNCH_ARGS_INIT;
    args.flags = GEOK_LAUNCH_EARLY;
    int *slots = zeroed_slots();
    for (int i = 0; i < 100; i++)
        assert_ok(launch(COUNT_UP, args, slots, NULL));
    int values[SLOTS];
    collect(slots, NULL, values);
    ck_assert_int_eq(values[0], 100);
}
END_TEST

START_TEST(resident_blocks_fit_a_cooperative_launch) {
    geok_launch shape = {.block = {256}, .shared_bytes = LARGE_SHARED, .cooperative = true};
    int *slots = zeroed_slots();
    geok_scope scope;
    int blocks = 0;
    assert_ok(geok_jit_enter(&scope, 0, NULL));
    assert_ok(geok_jit_resident_blocks(&scope, &meet, &shape, &blocks));
    ck_assert_int_ge(blocks, scope.gpu->sm_count);
    shape.grid[0] = (uint32_t)blocks;
    assert_fails(geok_jit_launch(&scope, &meet, &shape, &slots, 4), GEOK_ERR_CUDA, "has 8 bytes");
    assert_ok(geok_jit_launch(&scope, &meet, &shape, &slots, sizeof slots));
    geok_jit_leave(&scope);
    int values[SLOTS];
    collect(slots, NULL, values);
    ck_assert_int_eq(values[1], blocks);
}
END_TEST

typedef struct errand {
    int *slots;
    geok_status status;
    void *context_after;
} errand;

static void *driver_function(const char *name) {
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static void *current_context(void) {
    void *context = NULL;
    ((int (*)(void **))driver_function("cuCtxGetCurrent"))(&context);
    return context;
}

static void fill_from_a_thread(void *argument) {
    errand *job = argument;
    job->status = launch_fill(job->slots, NULL);
    job->context_after = current_context();
}

START_TEST(runs_on_a_thread_with_no_context) {
    errand job = {.slots = zeroed_slots()};
    uv_thread_t thread;
    ck_assert_int_eq(uv_thread_create(&thread, fill_from_a_thread, &job), 0);
    uv_thread_join(&thread);
    ck_assert_int_eq(job.status, GEOK_OK);
    ck_assert_ptr_null(job.context_after);
    expect_filled(job.slots, NULL);
}
END_TEST

/* The kernel is loaded, and its shared memory limit raised, before that context exists. */
START_TEST(runs_in_the_callers_own_context) {
    int *slots = zeroed_slots();
    assert_ok(launch_fill(slots, NULL));
    expect_filled(slots, NULL);
    void *context = NULL;
    ck_assert_int_eq(
        ((int (*)(void **, unsigned, int))driver_function("cuCtxCreate_v2"))(&context, 0, 0), 0);
    slots = zeroed_slots();
    assert_ok(launch_fill(slots, NULL));
    ck_assert_ptr_eq(current_context(), context);
    expect_filled(slots, NULL);
    ck_assert_int_eq(((int (*)(void *))driver_function("cuCtxDestroy_v2"))(context), 0);
}
END_TEST

/* Unloads every kernel, keeping the kernel path, and begins a capture in the strictest mode. */
static geok_stream restart_and_capture(void) {
    geok_setup *setup = NULL;
    geok_stream stream = NULL;
    assert_ok(tool_driver_open(GPU));
    assert_ok(geok_stream_create(GPU, &stream));
    assert_ok(geok_synchronize(GPU, NULL));
    assert_ok(geok_setup_acquire(&setup));
    const bool portable = setup->config.portable;
    geok_setup_release(setup);
    geok_shutdown();
    assert_ok(geok_configure("GEOK_KERNELS", portable ? "portable" : "auto"));
    assert_ok(DRIVER(cuStreamBeginCapture_v2, stream, CAPTURE_GLOBALLY));
    return stream;
}

static void replay(geok_stream stream) {
    void *graph = NULL;
    void *runnable = NULL;
    assert_ok(DRIVER(cuStreamEndCapture, stream, &graph));
    assert_ok(DRIVER(cuGraphInstantiateWithFlags, &runnable, graph, 0));
    assert_ok(DRIVER(cuGraphLaunch, runnable, stream));
    assert_ok(geok_synchronize(GPU, stream));
    assert_ok(DRIVER(cuGraphExecDestroy, runnable));
    assert_ok(DRIVER(cuGraphDestroy, graph));
    assert_ok(geok_stream_destroy(GPU, stream));
}

/* It makes the pool, too, inside the capture. */
START_TEST(captures_a_first_call) {
    int *slots = zeroed_slots();
    trial *t = trial_new(GPU, 1);
    geok_rmsnorm_backward_args args = GEOK_RMSNORM_BACKWARD_ARGS_INIT;
    args.x = args.grad_out = trial_tensor(t, "x", TRIAL_IN, LAYOUT(GEOK_F32, 512, 256));
    args.weight = trial_tensor(t, "weight", TRIAL_IN, LAYOUT(GEOK_F32, 256));
    args.rstd = trial_tensor(t, "rstd", TRIAL_IN, LAYOUT(GEOK_F32, 512));
    args.grad_x = trial_tensor(t, "grad_x", TRIAL_OUT, LAYOUT(GEOK_F32, 512, 256));
    args.grad_weight = trial_tensor(t, "grad_weight", TRIAL_OUT, LAYOUT(GEOK_F32, 256));
    trial_fill(t, args.x, 1);
    trial_fill(t, args.weight, 1);
    trial_fill(t, args.rstd, 1);

    geok_stream stream = restart_and_capture();
    const geok_status own = launch_fill(slots, stream);
    const geok_status op = geok_rmsnorm_backward(&args, &(geok_exec){.stream = stream});
    replay(stream);
    assert_ok(own);
    assert_ok(op);
    expect_filled(slots, NULL);
    assert_ok(trial_expect(t, args.grad_weight, 0, TRIAL_VALUES(512)));
    trial_free(t);
}
END_TEST

START_TEST(captures_the_first_call_of_every_op) {
    for (const workload *const *load = workloads; *load; load++) {
        trial *t = trial_new(GPU, 1);
        (*load)->build_self_test(t);
        assert_ok(trial_run(t));
        geok_stream stream = restart_and_capture();
        const geok_status status = trial_launch(t, stream);
        replay(stream);
        assert_ok(status);
        trial_free(t);
    }
}
END_TEST

START_TEST(refuses_to_check_during_a_capture) {
    int *slots = zeroed_slots();
    geok_stream stream = restart_and_capture();
    assert_ok(geok_configure("GEOK_CHECK", "1"));
    const geok_status checked = launch_fill(slots, stream);
    assert_ok(geok_configure("GEOK_CHECK", NULL));
    assert_fails(checked, GEOK_ERR_CONFIG, "being captured");
    assert_ok(launch_fill(slots, stream));
    replay(stream);
    expect_filled(slots, NULL);
}
END_TEST

TEST_SUITE(jit, gpu) {
    ADD_TEST(its_kernels_compile, ON_HOST);
    ADD_LOOP(launches_clusters, ON_GPU, 3);
    ADD_TEST(early_launches_keep_their_order, ON_GPU);
    ADD_TEST(resident_blocks_fit_a_cooperative_launch, ON_GPU);
    ADD_TEST(runs_on_a_thread_with_no_context, ON_GPU);
    ADD_TEST(runs_in_the_callers_own_context, ON_GPU | SLOW);
    ADD_TEST(captures_a_first_call, ON_GPU);
    ADD_TEST(captures_the_first_call_of_every_op, ON_GPU);
    ADD_TEST(refuses_to_check_during_a_capture, ON_GPU);
}
