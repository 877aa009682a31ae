/* Launches, limits and occupancy, against the fake driver, and what that driver itself refuses. */
#include "jit/load.h"
#include "jit/obtain.h"
#include "support/fake_gpu.h"

static const geok_program program = {
    .source = {"bounded.cu",
               "struct params { int *out; int values[4]; };\n"
               "extern \"C\" __global__ void __launch_bounds__(256) bounded(params p) {\n"
               "    __shared__ int fixed[1024];\n"
               "    fixed[threadIdx.x] = p.values[0];\n"
               "    __syncthreads();\n"
               "    *p.out = fixed[p.values[1]];\n"
               "}\n"}};

static geok_variant bounded = {"bounded", &program, "bounded", "  -DA=1   -DB ", false, NULL};
_Alignas(8) static const char params[24];

static fake_driver *fake;
static geok_scope scope;

static void enter(const char *gpus) {
    fake = use_fake_gpus(gpus);
    assert_ok(geok_jit_enter(&scope, 0, NULL));
}

static geok_status launch(geok_launch shape) {
    return geok_jit_launch(&scope, &bounded, &shape, params, sizeof params);
}

static int resident(geok_launch shape) {
    int blocks = -1;
    assert_ok(geok_jit_resident_blocks(&scope, &bounded, &shape, &blocks));
    return blocks;
}

START_TEST(passes_the_shape_and_attributes) {
    enter("90");
    assert_ok(launch((geok_launch){.grid = {5, 6}, .block = {32, 0, 2}, .shared_bytes = 100}));
    ck_assert_str_eq(fake->last.symbol, "bounded");
    ck_assert(memcmp(fake->last.grid, ((unsigned[]){5, 6, 1}), sizeof fake->last.grid) == 0);
    ck_assert(memcmp(fake->last.block, ((unsigned[]){32, 1, 2}), sizeof fake->last.block) == 0);
    ck_assert_uint_eq(fake->last.shared_bytes, 100);
    ck_assert(!fake->last.extended);

    assert_ok(launch(
        (geok_launch){.grid = {4, 2}, .cluster = {4, 2}, .early = true, .cooperative = true}));
    ck_assert(memcmp(fake->last.cluster, ((unsigned[]){4, 2, 1}), sizeof fake->last.cluster) == 0);
    ck_assert(fake->last.early && fake->last.cooperative);

    assert_ok(launch((geok_launch){.grid = {0}}));
    ck_assert_int_eq(fake->launches, 2);
    ck_assert_int_eq(fake->attributes_set, 0);
}
END_TEST

START_TEST(raises_each_limit_once) {
    enter("90");
    for (uint32_t kib = 44; kib <= 223; kib++)
        assert_ok(launch((geok_launch){.grid = {16}, .cluster = {16}, .shared_bytes = kib << 10}));
    ck_assert_int_eq(fake->attributes_set, 2);
    assert_fails(launch((geok_launch){.grid = {1}, .shared_bytes = (223 << 10) + 1}),
                 GEOK_ERR_UNSUPPORTED, "has 228352 for this kernel");
    assert_fails(launch((geok_launch){.grid = {32}, .cluster = {32}}), GEOK_ERR_UNSUPPORTED,
                 "at most 16");
    assert_fails(launch((geok_launch){.grid = {1}, .block = {257}}), GEOK_ERR_UNSUPPORTED,
                 "allow 256");
    assert_fails(launch((geok_launch){.grid = {9999}, .cooperative = true}), GEOK_ERR_CUDA,
                 "bounded: grid (9999, 1, 1)");
}
END_TEST

START_TEST(an_older_gpu_has_no_clusters_and_never_starts_early) {
    enter("86");
    ck_assert(!scope.hopper);
    assert_ok(launch((geok_launch){.grid = {1}, .cluster = {1}, .early = true}));
    ck_assert(!fake->last.extended);
    assert_fails(launch((geok_launch){.grid = {2}, .cluster = {2}}), GEOK_ERR_UNSUPPORTED, "sm_90");
    ck_assert_int_eq(resident((geok_launch){.cluster = {2}}), 0);
    static geok_variant hopper = {"hopper", &program, "bounded", "", true, NULL};
    assert_fails(geok_jit_load(&scope, &hopper), GEOK_ERR_UNSUPPORTED, "sm_90a alone");
}
END_TEST

START_TEST(remembers_occupancy) {
    enter("90");
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(resident((geok_launch){.block = {256}}), 132 * 8);
        ck_assert_int_eq(resident((geok_launch){.block = {128}}), 132 * 16);
        ck_assert_int_eq(resident((geok_launch){.block = {256}, .shared_bytes = 200 << 10}), 132);
        ck_assert_int_eq(
            resident((geok_launch){.block = {256}, .cluster = {16}, .shared_bytes = 200 << 10}),
            128);
        ck_assert_int_eq(resident((geok_launch){.block = {256}, .shared_bytes = 300 << 10}), 0);
        ck_assert_int_eq(fake->occupancy_queries, 4);
    }
    for (uint32_t bytes = 0; bytes < 3 * GEOK_OCCUPANCY_MEMOS; bytes++)
        ck_assert_int_eq(resident((geok_launch){.block = {256}, .shared_bytes = bytes}), 132 * 8);
}
END_TEST

START_TEST(refuses_a_wrong_parameter_size) {
    enter("90");
    const geok_launch one = {.grid = {1}};
    assert_ok(launch(one));
    assert_fails(geok_jit_launch(&scope, &bounded, &one, params, 16), GEOK_ERR_CUDA,
                 "has 24 bytes, but was given 16");
    ck_assert_int_eq(fake->launches, 1);
}
END_TEST

START_TEST(the_fake_refuses_what_a_driver_would) {
    enter("90,80");
    const geok_cuda_device *hopper = geok_scope_device(&scope);
    geok_kernel *kernel = NULL;
    geok_binary binary = {0};
    geok_cuda_module module;
    geok_cuda_function function;
    assert_ok(geok_kernel_of(&bounded, &kernel));
    assert_ok(geok_obtain(kernel, hopper, &binary));
    assert_fails(geok_cuda_load(hopper->driver, params, "bounded", &module), GEOK_ERR_CUDA,
                 "not a cubin");
    assert_fails(geok_cuda_load(hopper->driver, binary.cubin, "absent", &module), GEOK_ERR_CUDA,
                 "CUDA_ERROR_NOT_FOUND");
    fake->version = 1000 * (binary.compiler.major - 1);
    assert_fails(geok_cuda_load(hopper->driver, binary.cubin, "bounded", &module), GEOK_ERR_CUDA,
                 "the cubin is of CUDA");
    fake->version = 1000 * binary.compiler.major;
    assert_ok(geok_cuda_load(hopper->driver, binary.cubin, "bounded", &module));
    assert_ok(geok_cuda_place(hopper, &module, &function));

    const geok_launch one = {.grid = {1}};
    void *pointers[] = {(void *)params};
    assert_fails(geok_cuda_launch(&function, &one, NULL, NULL), GEOK_ERR_CUDA, "no parameters");
    geok_jit_leave(&scope);
    assert_fails(geok_cuda_launch(&function, &one, NULL, pointers), GEOK_ERR_CUDA,
                 "needs a context");
    fake->push_new_context(1);
    assert_fails(geok_cuda_launch(&function, &one, NULL, pointers), GEOK_ERR_CUDA,
                 "for sm_90, the GPU is sm_80");
    geok_cuda_unload(hopper->driver, &module);
    geok_binary_free(&binary);
}
END_TEST

/* Loading, raising limits, asking for occupancy and making the pool are all refused in a capture
 * unless the thread's mode is relaxed, and the mode must be given back. */
START_TEST(first_use_works_during_a_capture) {
    fake = use_fake_gpus("90");
    fake->push_new_context(0);
    assert_ok(geok_stream_create(GEOK_CUDA(0), &fake->capturing));
    void *scratch = NULL;
    assert_ok(geok_jit_enter(&scope, 0, fake->capturing));
    ck_assert_int_eq(resident((geok_launch){.shared_bytes = 200 << 10}), 132);
    assert_ok(geok_jit_scratch_take(&scope, 1000, &scratch));
    assert_ok(launch((geok_launch){.grid = {16}, .cluster = {16}}));
    assert_ok(geok_jit_scratch_return(&scope, scratch));
    geok_jit_leave(&scope);
    ck_assert_ptr_eq(fake->last.stream, fake->capturing);
    assert_fails(geok_malloc(GEOK_CUDA(0), 1, &scratch), GEOK_ERR_CUDA, "during a capture");

    assert_ok(geok_configure("GEOK_CHECK", "1"));
    assert_fails(geok_jit_enter(&scope, 0, fake->capturing), GEOK_ERR_CONFIG,
                 "turn GEOK_CHECK off");
    assert_ok(geok_jit_enter(&scope, 0, NULL));
    ck_assert(scope.check);
}
END_TEST

TEST_SUITE(cuda, launch) {
    ADD_TEST(passes_the_shape_and_attributes, ON_HOST);
    ADD_TEST(raises_each_limit_once, ON_HOST);
    ADD_TEST(an_older_gpu_has_no_clusters_and_never_starts_early, ON_HOST);
    ADD_TEST(remembers_occupancy, ON_HOST);
    ADD_TEST(refuses_a_wrong_parameter_size, ON_HOST);
    ADD_TEST(the_fake_refuses_what_a_driver_would, ON_HOST);
    ADD_TEST(first_use_works_during_a_capture, ON_HOST);
}
