/* An application's own kernels, on the fake driver. */
#include <stdlib.h>

#include "support/fake_gpu.h"
#include "support/process.h"

static geok_kernel_args args_for(const char *text, const char *entry) {
    geok_kernel_args args = GEOK_KERNEL_ARGS_INIT;
    args.source = (geok_source){"mine.cu", text};
    args.entry = entry;
    return args;
}

static geok_status create_and_launch(const geok_kernel_args *args) {
    geok_kernel *kernel = NULL;
    GEOK_TRY(geok_kernel_create(args, &kernel));
    const geok_status status = launch_on(kernel, 0);
    geok_kernel_destroy(kernel);
    return status;
}

START_TEST(finds_a_template_instance_again_without_a_compiler) {
    const fake_driver *fake = use_fake_gpus("90");
    const geok_kernel_args args =
        args_for("namespace ops { template <class T, int N> __global__ void scale() {} }",
                 "ops::scale<float, 4>");
    assert_ok(create_and_launch(&args));
    geok_shutdown();
    assert_ok(geok_configure("compiler", "none"));
    assert_ok(create_and_launch(&args));
    ck_assert_str_eq(fake->last.symbol, "_ZN3ops5scaleIfLi4EEEvv");
}
END_TEST

START_TEST(copies_its_arguments) {
    use_fake_gpus("90");
    char text[] = "\xef\xbb\xbf#include \"a/b.cuh\"\r\n__global__ void k() {\r\n static_assert(A + "
                  "B == 3);\r\n}\r\n";
    char header[] = "\xef\xbb\xbf#define A \\\r\n 1\r\n";
    char name[] = "a/b.cuh";
    char option[] = "-DB=2";
    char entry[] = "k";
    geok_kernel_args args = args_for(text, entry);
    args.headers = &(geok_source){name, header};
    args.options = (const char *[]){option};
    args.header_count = args.option_count = 1;
    geok_kernel *kernel = NULL;
    assert_ok(geok_kernel_create(&args, &kernel));
    text[4] = header[4] = name[0] = option[2] = entry[0] = '!';
    assert_ok(launch_on(kernel, 0));
}
END_TEST

START_TEST(a_changed_source_header_or_option_is_compiled_anew) {
    use_fake_gpus("90");
    geok_source header = {"h.cuh", "#define A 1"};
    const char *option = "-DB=1";
    geok_kernel_args args = args_for("#include \"h.cuh\"\n__global__ void k() {}", "k");
    args.headers = &header;
    args.options = &option;
    args.header_count = args.option_count = 1;
    assert_ok(create_and_launch(&args));
    assert_ok(create_and_launch(&args));
    ck_assert_int_eq(compiles(), 1);
    header.text = "#define A 2";
    assert_ok(create_and_launch(&args));
    option = "-DB=2";
    assert_ok(create_and_launch(&args));
    args.source.text = "#include \"h.cuh\"\n__global__ void k() { }";
    assert_ok(create_and_launch(&args));
    ck_assert_int_eq(compiles(), 4);
}
END_TEST

START_TEST(a_compile_error_has_the_file_and_line) {
    const fake_driver *fake = use_fake_gpus("90");
    geok_kernel_args args = args_for("__global__ void k() {\n\n  undeclared();\n}", "k");
    geok_kernel *first = NULL;
    assert_ok(geok_kernel_create(&args, &first));
    assert_fails(launch_on(first, 0), GEOK_ERR_COMPILE, "mine.cu(3)");
    assert_contains(geok_last_error(), "undeclared");
    args.source.name = "other.cu";
    assert_fails(create_and_launch(&args), GEOK_ERR_COMPILE, "other.cu(3)");
    args = args_for("__global__ void k() {}", "misspelt");
    assert_fails(create_and_launch(&args), GEOK_ERR_COMPILE, "misspelt");
    ck_assert_int_eq(fake->loads, 0);
}
END_TEST

START_TEST(refuses_bad_arguments) {
    geok_kernel *kernel = tiny_kernel(1);
    geok_kernel_args args = args_for("__global__ void k() {}", "k");
    assert_fails(geok_kernel_create(&args, NULL), GEOK_ERR_ARGUMENT, "kernel is NULL");
    assert_fails(geok_kernel_create(NULL, &kernel), GEOK_ERR_ARGUMENT, "args is NULL");
    ck_assert_ptr_null(kernel);
    args.options = (const char *[]){"-I/usr/include"};
    args.option_count = 1;
    assert_fails(geok_kernel_create(&args, &kernel), GEOK_ERR_ARGUMENT, "-I/usr/include");
    args = args_for(NULL, "k");
    assert_fails(geok_kernel_create(&args, &kernel), GEOK_ERR_ARGUMENT, "mine.cu is NULL");
    args = args_for("", NULL);
    assert_fails(geok_kernel_create(&args, &kernel), GEOK_ERR_ARGUMENT, "entry");
    geok_kernel_destroy(NULL);
}
END_TEST

#define LAUNCH(...) \
    { .struct_size = sizeof(geok_launch_args), .device = GEOK_CUDA(0), __VA_ARGS__ }
static const struct {
    geok_launch_args args;
    geok_status status;
    const char *message;
} bad_launches[] = {
    {{0}, GEOK_ERR_ARGUMENT, "struct_size"},
    {{.struct_size = sizeof(geok_launch_args)}, GEOK_ERR_ARGUMENT, "GEOK_HOST"},
    {LAUNCH(.grid = {1, 1, 1}, .block = {32, 1, 0}), GEOK_ERR_ARGUMENT, "block[2] is 0"},
    {LAUNCH(.grid = {1, 65536, 1}, .block = {1, 1, 1}), GEOK_ERR_ARGUMENT, "grid[1] is 65536"},
    {LAUNCH(.grid = {3, 1, 1}, .block = {1, 1, 1}, .cluster = {2, 1, 1}), GEOK_ERR_ARGUMENT,
     "multiple of cluster[0]"},
    {LAUNCH(.grid = {1, 1, 1}, .block = {64, 32, 1}), GEOK_ERR_UNSUPPORTED, "2048 threads"},
    {LAUNCH(.grid = {1, 1, 1}, .block = {1, 1, 1}, .shared_bytes = 1ULL << 32),
     GEOK_ERR_UNSUPPORTED, "shared_bytes"},
    {LAUNCH(.flags = 4), GEOK_ERR_UNSUPPORTED, "0x4"},
};

START_TEST(refuses_a_bad_launch) {
    const fake_driver *fake = use_fake_gpus("90");
    assert_fails(geok_kernel_launch(tiny_kernel(1), &bad_launches[_i].args, NULL),
                 bad_launches[_i].status, bad_launches[_i].message);
    ck_assert_int_eq(fake->launches, 0);
}
END_TEST

START_TEST(prepares_and_launches_as_asked) {
    const fake_driver *fake = use_fake_gpus("80,90");
    geok_kernel *kernel = tiny_kernel(1);
    geok_launch_args args =
        LAUNCH(.grid = {4, 0, 3}, .block = {8, 4, 2}, .cluster = {2, 1, 3}, .shared_bytes = 100000,
               .flags = GEOK_LAUNCH_EARLY | GEOK_LAUNCH_COOPERATIVE);
    args.device = GEOK_CUDA(1);
    size_t workspace = 9;
    geok_exec exec = {.prepare = &workspace};
    assert_ok(geok_kernel_launch(kernel, &args, &exec));
    ck_assert(workspace == 0 && fake->loads == 1);
    exec.prepare = NULL;
    assert_ok(geok_kernel_launch(kernel, &args, &exec));
    ck_assert_int_eq(fake->launches, 0);

    args.grid[1] = 2;
    assert_ok(geok_stream_create(GEOK_CUDA(1), &exec.stream));
    assert_ok(geok_kernel_launch(kernel, &args, &exec));
    ck_assert(memcmp(fake->last.grid, args.grid, sizeof args.grid) == 0);
    ck_assert(memcmp(fake->last.block, args.block, sizeof args.block) == 0);
    ck_assert(memcmp(fake->last.cluster, args.cluster, sizeof args.cluster) == 0);
    ck_assert(fake->last.shared_bytes == 100000 && fake->last.early && fake->last.cooperative);
    ck_assert_ptr_eq(fake->last.stream, exec.stream);
    args = (geok_launch_args)GEOK_LAUNCH_ARGS_INIT;
    assert_fails(geok_kernel_launch(kernel, &args, &exec), GEOK_ERR_CUDA, "belongs to this GPU");
}
END_TEST

START_TEST(a_destroyed_kernel_stays_loaded_but_is_not_precompiled) {
    const fake_driver *fake = use_fake_gpus("90");
    geok_precompile_result result = GEOK_PRECOMPILE_RESULT_INIT;
    geok_kernel *first = tiny_kernel(1);
    geok_kernel *second = tiny_kernel(1);
    assert_ok(launch_on(first, 0));
    geok_kernel_destroy(first);
    assert_ok(precompile_own(NULL, &result));
    ck_assert_uint_eq(result.cached, 1);
    geok_kernel_destroy(second);
    assert_ok(precompile_own(NULL, &result));
    ck_assert_uint_eq(result.total, 0);
    ck_assert_int_eq(fake->libraries, 1);
    assert_ok(launch_on(tiny_kernel(1), 0));
    ck_assert_int_eq(fake->loads, 1);
}
END_TEST

/* The fake driver runs no kernel, so the example gets as far as finding its results wrong. */
START_TEST(the_example_runs_from_its_own_precompile) {
    use_fake_gpus("90");
    ck_assert_str_eq(RUN_BUILT("examples/own_kernel", "sm_90a").out,
                     "1 compiled, 0 already cached\n");
    setenv("GEOK_COMPILER", "none", 1);
    const ran example = RUN_BUILT("examples/own_kernel");
    ck_assert_str_eq(example.err, "");
    assert_contains(example.out, "0 of 1000 results are right");
    ck_assert_int_eq(example.status, 1);
}
END_TEST

TEST_SUITE(api, kernel) {
    ADD_TEST(finds_a_template_instance_again_without_a_compiler, ON_HOST);
    ADD_TEST(copies_its_arguments, ON_HOST);
    ADD_TEST(a_changed_source_header_or_option_is_compiled_anew, ON_HOST);
    ADD_TEST(a_compile_error_has_the_file_and_line, ON_HOST);
    ADD_TEST(refuses_bad_arguments, ON_HOST);
    ADD_LOOP(refuses_a_bad_launch, ON_HOST, GEOK_COUNT(bad_launches));
    ADD_TEST(prepares_and_launches_as_asked, ON_HOST);
    ADD_TEST(a_destroyed_kernel_stays_loaded_but_is_not_precompiled, ON_HOST);
    ADD_TEST(the_example_runs_from_its_own_precompile, ON_HOST);
}
