#include <stdlib.h>

#include "compiler/compiler.h"
#include "support/suite.h"

static geok_status check_with(const char *text, const char *option) {
    const geok_program program = {.source = {"a.cu", text}};
    return geok_recipe_check(&(geok_recipe){&program, "k", &option, 1});
}

static geok_status check_files(geok_source source, const geok_source *headers, size_t count) {
    const geok_program program = {source, headers, count};
    return geok_recipe_check(&(geok_recipe){.program = &program, .entry = "k"});
}

START_TEST(takes_the_usual_options) {
    static const char *const options[] = {"-DA",
                                          "-D A=1",
                                          "-DF(x,y)=x / y",
                                          "-DINCLUDE=\"a b\"",
                                          "-UA",
                                          "--define-macro=A=2",
                                          "-std=c++20",
                                          "-O3",
                                          "-lineinfo",
                                          "--use_fast_math",
                                          "--fmad=false",
                                          "-maxrregcount 64",
                                          "-Xptxas=-v,--warn-on-spills",
                                          "-G",
                                          "--device-int128",
                                          "-default-device",
                                          "--diag-suppress=177,550",
                                          "--optimization-info=inline"};
    for (size_t i = 0; i < GEOK_COUNT(options); i++)
        assert_ok(check_with("", options[i]));
}
END_TEST

START_TEST(refuses_other_options_with_the_reason) {
    static const char *const cases[][2] = {
        {"-I/opt/include", "from disk"},
        {"-I", "from disk"},
        {"-Iinclude", "from disk"},
        {"--include-path=x", "from disk"},
        {"-include x.h", "from disk"},
        {"--pre-include=x.h", "from disk"},
        {"-isystem x", "from disk"},
        {"--options-file=x", "from disk"},
        {"-Xptxas=--options-file=x", "from disk"},
        {"--use-pch=x", "from disk"},
        {"-Xcompiler=-Ix", "from disk"},
        {"-arch=sm_80", "geok does that"},
        {"--gpu-architecture sm_80", "geok does that"},
        {"-rdc=true", "geok does that"},
        {"-o=x", "geok does that"},
        {"", "not one compiler option"},
        {"x.cu", "not one compiler option"},
        {"@x", "not one compiler option"},
        {"-lineinfo -I x", "not one compiler option"},
        {"-Xptxas=$(id)", "not one compiler option"},
        {"-D", "not one macro"},
        {"-D1=2", "not one macro"},
        {"-DA=1 -DB=2", "not one macro"},
        {"-DA -Ix", "not one macro"},
        {"-DA=1\n#include \"/x\"", "not one macro"},
        {"-DA=\\", "not one macro"},
        {"-UA=1", "not one macro"},
        {NULL, "options[0] is NULL"},
    };
    for (size_t i = 0; i < GEOK_COUNT(cases); i++)
        assert_fails(check_with("", cases[i][0]), GEOK_ERR_ARGUMENT, cases[i][1]);
}
END_TEST

START_TEST(refuses_an_include_that_reaches_the_disk) {
    assert_fails(check_with("\r\n\r\n  # include \"/opt/x.h\"\r\n", "-DA"), GEOK_ERR_ARGUMENT,
                 "a.cu(3): #include \"/opt/x.h\" would read");
    assert_fails(check_with("\xef\xbb\xbf#include<../x.h>", "-DA"), GEOK_ERR_ARGUMENT, "a.cu(1)");
    assert_fails(check_with("#include <cuda/../../x.h>", "-DA"), GEOK_ERR_ARGUMENT, "from disk");
    assert_fails(check_with("#include FILE", "-DFILE=\"/opt/x.h\""), GEOK_ERR_ARGUMENT,
                 "of a macro");
    assert_fails(check_files((geok_source){"a.cu", ""}, &(geok_source){"b.h", "#include </x>"}, 1),
                 GEOK_ERR_ARGUMENT, "b.h(1)");
    assert_fails(
        check_with(
            "/*\n*/ f(\"/*\", '\"', \"\\\"/*\"); // /*\n#include <a> /*\n*/\n#include \"/x\"",
            "-DA"),
        GEOK_ERR_ARGUMENT, "a.cu(5)");
    assert_fails(check_files((geok_source){"a.cu", ""},
                             &(geok_source){"c/b.h", "#include \"../../c/b.h\""}, 1),
                 GEOK_ERR_ARGUMENT, "c/b.h(1)");
    assert_ok(check_with("/*\n#include \"../x.h\"\n*/ #include \"", "-DA"));
    assert_ok(check_with("#include FILE", "-DFILE=\"x.h\""));
    assert_ok(check_with("// #include \"/opt/x.h\"\n#include <cuda/std/array> // ../../x", "-DA"));
}
END_TEST

START_TEST(refuses_malformed_files) {
    const geok_source good = {"/any/path/a.cu", ""}, twice[] = {{"h", ""}, {"h", "x"}};
    assert_ok(check_files(good, twice, 1));
    assert_fails(check_files(good, twice, 2), GEOK_ERR_ARGUMENT, "two files are named \"h\"");
    assert_fails(check_files(good, NULL, 1), GEOK_ERR_ARGUMENT, "headers is NULL");
    assert_fails(check_files(good, &(geok_source){"../h", ""}, 1), GEOK_ERR_ARGUMENT, "\"../h\"");
    assert_fails(check_files(good, &(geok_source){"/h", ""}, 1), GEOK_ERR_ARGUMENT, "is absolute");
    assert_fails(check_files(good, &(geok_source){"", ""}, 1), GEOK_ERR_ARGUMENT,
                 "a header's name");
    assert_fails(check_files((geok_source){NULL, ""}, NULL, 0), GEOK_ERR_ARGUMENT, "source.name");
    assert_fails(check_files((geok_source){"a\n", ""}, NULL, 0), GEOK_ERR_ARGUMENT, "line break");
    assert_fails(check_files((geok_source){"a.cu", NULL}, NULL, 0), GEOK_ERR_ARGUMENT,
                 "text of a.cu is NULL");
    assert_fails(geok_recipe_check(&(geok_recipe){.program = &(geok_program){.source = good}}),
                 GEOK_ERR_ARGUMENT, "entry is NULL");
}
END_TEST

START_TEST(refuses_what_is_past_the_limits) {
    const size_t half = GEOK_MAX_SOURCE_BYTES / 2;
    char *text = calloc(1, half + 1);
    ck_assert_ptr_nonnull(text);
    memset(text, ' ', half);
    const geok_source large = {"a.cu", text};
    assert_ok(check_files(large, NULL, 0));
    assert_fails(check_files(large, &(geok_source){"h", text}, 1), GEOK_ERR_UNSUPPORTED, "64 MiB");
    assert_fails(check_files((geok_source){text, ""}, NULL, 0), GEOK_ERR_UNSUPPORTED, "4096 bytes");
    assert_fails(check_files(large, &large, SIZE_MAX), GEOK_ERR_UNSUPPORTED,
                 "the limits are 4096 and 1024");
    free(text);
}
END_TEST

TEST_SUITE(compiler, check) {
    ADD_TEST(takes_the_usual_options, ON_HOST);
    ADD_TEST(refuses_other_options_with_the_reason, ON_HOST);
    ADD_TEST(refuses_an_include_that_reaches_the_disk, ON_HOST);
    ADD_TEST(refuses_malformed_files, ON_HOST);
    ADD_TEST(refuses_what_is_past_the_limits, ON_HOST);
}
