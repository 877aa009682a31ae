/* Each test runs once for NVRTC and once for nvcc, as far as the machine has them. */
#include <elf.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checks/ptxas.h"
#include "compiler/compilers.h"

#define BOM "\xef\xbb\xbf"
#define EMPTY_KERNEL "__global__ void k() {}\n"

static geok_compiler_mode kinds[2];

static geok_status compile(const geok_compiler *compiler, geok_recipe recipe, int capability,
                           geok_binary *binary, char **log) {
    const geok_target target = geok_target_of(capability);
    assert_ok(geok_recipe_check(&recipe));
    return geok_compile(compiler, &recipe, &target, binary, log);
}

static bool holds(const geok_binary *binary, const char *text) {
    return memmem(binary->cubin, binary->size, text, strlen(text)) != NULL;
}

START_TEST(builds_a_template_from_files_saved_on_windows) {
    const geok_compiler *compiler = real_compiler(kinds[_i]);
    const geok_source headers[] = {
        {"common/a b.cuh", BOM "#pragma once\r\n#include \"one.cuh\"\r\nstruct once {};\r\n"},
        {"one.cuh", "#define ONE \\\r\n 1"}};
    const geok_program program = {
        {"my \"kernel\".cu",
         BOM "#include \"common/a b.cuh\"\r\n#include <common/a b.cuh>\r\n"
             "static_assert(ONE == 1 && SUM(2, 3) == 5 && FLAG == 1 && __CUDA_ARCH__ == 800);\r\n"
             "#ifdef GONE\r\n#error\r\n#endif\r\n"
             "__global__ void other() {}\r\n"
             "namespace ops { template <class T, int N> __global__ void fill(T *x) { *x = N; } } "
             "// end"},
        headers,
        2};
    const char *const options[] = {
        "-DSUM(a,b)=(a + b)", "-D FLAG", "--define-macro=GONE=1", "-UGONE", "-O3",
        "--use_fast_math"};
    geok_binary binary;
    assert_ok(compile(compiler,
                      (geok_recipe){&program, "ops::fill<float, 4>", options, GEOK_COUNT(options)},
                      80, &binary, NULL));
    ck_assert_str_eq(binary.symbol, "_ZN3ops4fillIfLi4EEEvPT_");
    ck_assert_str_eq(binary.compiler.kind, kinds[_i] == GEOK_COMPILER_NVRTC ? "nvrtc" : "nvcc");
    ck_assert_mem_eq(binary.cubin, ELFMAG, SELFMAG);
    ck_assert_int_eq(((const Elf64_Ehdr *)binary.cubin)->e_machine, EM_CUDA);
    ck_assert(holds(&binary, ".text._ZN3ops4fillIfLi4EEEvPT_") &&
              !holds(&binary, "geok_entry_marker"));
    geok_binary_free(&binary);
}
END_TEST

START_TEST(takes_relative_includes_and_nvccs_usual_options) {
    const geok_source headers[] = {
        {"lib/a.h", "#include \"b.h\" /* lib's\n#include \"/in/a/comment\" */\n#include "
                    "\"../b.h\"\n#include \"sub/../../c.h\""},
        {"lib/b.h", "#pragma once\nconstexpr int beside() { return 1; }"},
        {"b.h", "#pragma once\nconstexpr int above(int x) { return x; }"},
        {"c.h", "#include <./lib//b.h>"}};
    const geok_program program = {{"lib/main.cu",
                                   "#include \"./lib/a.h\"\n#include \"b.h\"\n"
                                   "__global__ void k(int *x) { *x = above(*x) + beside(); }"},
                                  headers,
                                  GEOK_COUNT(headers)};
    const char *const options[] = {"-O2", "--expt-relaxed-constexpr"};
    geok_binary binary;
    assert_ok(compile(real_compiler(kinds[_i]),
                      (geok_recipe){&program, "k", options, GEOK_COUNT(options)}, 90, &binary,
                      NULL));
    ck_assert_str_eq(binary.symbol, "_Z1kPi");
    geok_binary_free(&binary);
}
END_TEST

START_TEST(an_error_has_the_users_file_and_line) {
    const geok_compiler *compiler = real_compiler(kinds[_i]);
    const geok_source header = {"lib/bad.cuh", "\n__device__ int f() { return first_typo; }\n"};
    const geok_program program = {
        {"src/main.cu",
         BOM "#include \"lib/bad.cuh\"\r\n\r\n__global__ void k() { second_typo; }\r\n"},
        &header,
        1};
    const char *const option = "-DUNUSED=1";
    geok_binary binary;
    char *log;
    assert_fails(compile(compiler, (geok_recipe){&program, "k", &option, 1}, 90, &binary, &log),
                 GEOK_ERR_COMPILE, "src/main.cu(3): error");
    assert_contains(geok_last_error(), "for sm_90a");
    assert_contains(log, "lib/bad.cuh(2): error");
    ck_assert(!binary.cubin && !binary.symbol);
    free(log);
}
END_TEST

START_TEST(the_entry_has_to_be_a_kernel) {
    const geok_compiler *compiler = real_compiler(kinds[_i]);
    assert_fails(compile_text(compiler, EMPTY_KERNEL, "misspelt"), GEOK_ERR_COMPILE,
                 "\"misspelt\" is undefined");
    assert_fails(compile_text(compiler, "__device__ void f() {}\n" EMPTY_KERNEL, "f"),
                 GEOK_ERR_COMPILE, "__global__");
}
END_TEST

START_TEST(headers_come_from_memory_or_the_toolkit_alone) {
    put_text(test_path("stale.h"), "");
    ck_assert_int_eq(chdir(test_folder()), 0);
    setenv("CPATH", test_folder(), 1);
    setenv("NVCC_APPEND_FLAGS", "-I.", 1);
    const geok_compiler *compiler = real_compiler(kinds[_i]);
    assert_fails(compile_text(compiler, "#include \"stale.h\"\n" EMPTY_KERNEL, "k"),
                 GEOK_ERR_COMPILE, "stale.h");

    const geok_status status =
        compile_text(compiler,
                     "#include <cuda_bf16.h>\n"
                     "__global__ void k(__nv_bfloat16 *x) { *x = __float2bfloat16(1.5f); }",
                     "k");
    if (compiler->include)
        assert_ok(status);
    else
        assert_fails(status, GEOK_ERR_COMPILE, "set CUDA_HOME");
}
END_TEST

START_TEST(no_text_reaches_a_shell_and_no_file_is_left) {
    ck_assert_int_eq(chdir(test_folder()), 0);
    const geok_compiler *compiler = real_compiler(kinds[_i]);
    signal(SIGCHLD, SIG_IGN);
    const geok_source header = {"$(touch header).h", "static_assert(sizeof TEXT == 28);"};
    const geok_program program = {
        {"`touch name`.cu", "#include \"$(touch header).h\"\nextern \"C\" " EMPTY_KERNEL},
        &header,
        1};
    const char *const options[] = {"-DTEXT=\"$(touch a), `touch b`; 'c'!\"", "-std=c++20"};
    const char *const temporary[] = {test_folder(), test_path("$(touch tmp) x")};
    ck_assert_int_eq(mkdir(temporary[1], 0700), 0);
    for (size_t i = 0; i < GEOK_COUNT(temporary); i++) {
        setenv("TMPDIR", temporary[i], 1);
        geok_binary binary;
        assert_ok(compile(compiler, (geok_recipe){&program, "k", options, 2}, 90, &binary, NULL));
        ck_assert_str_eq(binary.symbol, "k");
        geok_binary_free(&binary);
    }
    ck_assert_int_eq(count_files(test_folder(), ""), 0);
}
END_TEST

static const char *fault_of(const geok_compiler *compiler, const char *text, const char *option) {
    const geok_program program = {.source = {"test.cu", text}};
    const char *const options[] = {"-Xptxas -v", option};
    geok_binary binary;
    char *log;
    assert_ok(compile(compiler, (geok_recipe){&program, "k", options, 2}, 90, &binary, &log));
    const ptxas_report report = ptxas_read(log);
    ck_assert_int_gt(report.registers, 0);
    geok_binary_free(&binary);
    free(log);
    return ptxas_fault(&report);
}

START_TEST(the_log_shows_spills_and_ignored_instructions) {
    static const char *const hungry =
        "__global__ void k(volatile float *x) { float v[64];\n"
        "_Pragma(\"unroll\") for (int i = 0; i < 64; i++) v[i] = x[i];\n"
        "_Pragma(\"unroll\") for (int i = 0; i < 64; i++) x[i] = v[63 - i]; }";
    static const char *const unbounded =
        "__global__ void k() { asm volatile(\"setmaxnreg.inc.sync.aligned.u32 232;\"); }";
    const geok_compiler *compiler = real_compiler(kinds[_i]);
    ck_assert_pstr_eq(fault_of(compiler, hungry, "--maxrregcount=128"), NULL);
    ck_assert_pstr_eq(fault_of(compiler, hungry, "--maxrregcount=32"), "it spills registers");
    ck_assert_pstr_eq(fault_of(compiler, unbounded, "-O3"),
                      "ptxas slowed its wgmma or ignored its setmaxnreg");
    const ptxas_report silent = ptxas_read("");
    ck_assert_ptr_nonnull(ptxas_fault(&silent));
}
END_TEST

TEST_SUITE(compiler, compile) {
    size_t count = 0;
    const bool has_nvcc = has_compiler(GEOK_COMPILER_NVCC);
    if (has_compiler(GEOK_COMPILER_NVRTC) || !has_nvcc) /* with neither, the tests say so */
        kinds[count++] = GEOK_COMPILER_NVRTC;
    if (has_nvcc)
        kinds[count++] = GEOK_COMPILER_NVCC;
    ADD_LOOP(builds_a_template_from_files_saved_on_windows, ON_HOST, count);
    ADD_LOOP(takes_relative_includes_and_nvccs_usual_options, ON_HOST, count);
    ADD_LOOP(an_error_has_the_users_file_and_line, ON_HOST, count);
    ADD_LOOP(the_entry_has_to_be_a_kernel, ON_HOST, count);
    ADD_LOOP(headers_come_from_memory_or_the_toolkit_alone, ON_HOST, count);
    ADD_LOOP(no_text_reaches_a_shell_and_no_file_is_left, ON_HOST, count);
    ADD_LOOP(the_log_shows_spills_and_ignored_instructions, ON_HOST, count);
}
