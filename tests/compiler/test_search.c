/* Finding and choosing, among made-up installations: empty files, and scripts that play nvcc. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/compilers.h"
#include "core/text.h"

static geok_compilers compilers;

static void find(geok_compiler_mode mode, const char *nvrtc, const char *nvcc) {
    geok_compilers_free(&compilers);
    assert_ok(geok_compilers_find(&(geok_compiler_settings){mode, nvrtc, nvcc}, &compilers));
}

/* The same, without what the machine itself has. */
static void find_made_up(geok_compiler_mode mode) {
    find(mode, NULL, NULL);
    char *folder = realpath(test_folder(), NULL);
    size_t kept = 0;
    for (size_t i = 0; i < compilers.count; i++) {
        geok_compiler *item = &compilers.items[i];
        if (strncmp(item->path, folder, strlen(folder)) == 0)
            compilers.items[kept++] = *item;
        else
            free(item->path), free(item->home);
    }
    compilers.count = kept;
    free(folder);
}

static const char *put_nvcc(const char *home, const char *release, const char *codes) {
    const char *path = test_path("%s/bin/nvcc", home);
    char *script =
        geok_format("#!/bin/sh\n[ $1 = --version ] && echo 'tools, release %s, V' || echo %s\n",
                    release, codes);
    put_text(path, script);
    free(script);
    ck_assert_int_eq(chmod(path, 0755), 0);
    return path;
}

static geok_status choose(int capability, int max_major, const geok_compiler **chosen,
                          geok_target *target) {
    geok_targets runnable;
    geok_targets_runnable(capability, &runnable);
    return geok_compilers_choose(&compilers, (geok_compiler_need){&runnable, max_major}, chosen,
                                 target);
}

START_TEST(lists_each_place_in_order_and_loads_nothing) {
    static const char *const places[][3] = {
        {"home [1]{a,b}*/lib64/libnvrtc.so.12.4.127", "CUDA_HOME", "home [1]{a,b}*"},
        {"path/targets/sbsa-linux/lib/libnvrtc.so.13", "CUDA_PATH", "path"},
        {"site/nvidia/cu13/lib/libnvrtc.so.13", "a pip wheel", "cu13"},
        {"venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "a pip wheel",
         "cuda_nvrtc"},
        {"user/.local/lib/python3.9/site-packages/nvidia/cu13/lib/libnvrtc.so.13", "a pip wheel",
         "cu13"},
        {"tools/lib/python3/dist-packages/nvidia/cu13/lib/libnvrtc.so.13", "a pip wheel", "cu13"},
        {"conda/lib/libnvrtc.so.12", "CONDA_PREFIX", "conda"},
        {"libs/libnvrtc.so.13", "the loader's path", "libs"},
        {"libs/libnvrtc.so.12", "the loader's path", "libs"},
        {"conda/bin/nvcc", "CONDA_PREFIX", "conda"},
        {"tools/bin/nvcc", "PATH", "tools"},
    };
    static const char *const variables[][2] = {{"CUDA_HOME", "home [1]{a,b}*"},
                                               {"CUDA_PATH", "path"},
                                               {"PYTHONPATH", "none::site"},
                                               {"VIRTUAL_ENV", "venv"},
                                               {"HOME", "user"},
                                               {"CONDA_PREFIX", "conda"},
                                               {"LD_LIBRARY_PATH", "conda/lib:libs"},
                                               {"PATH", "tools/bin"}};
    ck_assert_int_eq(chdir(test_folder()), 0);
    for (size_t i = 0; i < GEOK_COUNT(places); i++)
        put_text(places[i][0], "");
    ck_assert_int_eq(symlink("libnvrtc.so.12.4.127", "home [1]{a,b}*/lib64/libnvrtc.so.12"), 0);
    for (size_t i = 0; i < GEOK_COUNT(variables); i++)
        setenv(variables[i][0], variables[i][1], 1);

    find_made_up(GEOK_COMPILER_AUTO);
    ck_assert_uint_eq(compilers.count, GEOK_COUNT(places));
    for (size_t i = 0; i < compilers.count; i++) {
        assert_contains(compilers.items[i].path, places[i][0]);
        ck_assert_str_eq(compilers.items[i].origin, places[i][1]);
        ck_assert_str_eq(strrchr(compilers.items[i].home, '/') + 1, places[i][2]);
        ck_assert(!compilers.items[i].probed);
    }
    find_made_up(GEOK_COMPILER_NVCC);
    ck_assert_uint_eq(compilers.count, 2);
    find_made_up(GEOK_COMPILER_NVRTC);
    ck_assert_uint_eq(compilers.count, GEOK_COUNT(places) - 2);
}
END_TEST

START_TEST(an_nvrtc_in_the_process_comes_first) {
    const geok_compiler *loaded = real_compiler(GEOK_COMPILER_NVRTC);
    put_text(test_path("lib64/libnvrtc.so.13"), "");
    setenv("CUDA_HOME", test_folder(), 1);
    find(GEOK_COMPILER_AUTO, NULL, NULL);
    ck_assert_str_eq(compilers.items[0].origin, "this process");
    ck_assert_str_eq(compilers.items[0].path, loaded->path);
}
END_TEST

START_TEST(chooses_what_the_driver_loads_and_the_gpu_runs) {
    put_nvcc("old", "12.1", "sm_80 sm_90");
    put_nvcc("new", "13.0", "sm_75 sm_80 sm_90 sm_100 sm_103 sm_120");
    put_nvcc("mid", "12.8", "sm_80 sm_90 sm_100 sm_120");
    put_text(test_path("new/lib64/libnvrtc.so.13"), "");
    put_text(test_path("old/lib64/libnvrtc.so.11.2"), "");
    setenv("CUDA_HOME", test_path("old"), 1);
    setenv("CUDA_PATH", test_path("new"), 1);
    setenv("CONDA_PREFIX", test_path("mid"), 1);
    find_made_up(GEOK_COMPILER_AUTO);

    const geok_compiler *chosen;
    geok_target target;
    assert_ok(choose(103, 12, &chosen, &target));
    ck_assert(chosen->id.major == 12 && chosen->id.minor == 8);
    ck_assert_str_eq(target.name, "sm_100");
    ck_assert(!compilers.items[0].probed && !compilers.items[1].probed);

    assert_fails(choose(110, 12, &chosen, &target), GEOK_ERR_NO_COMPILER,
                 "no compiler can build sm_110");
    static const char *const reasons[] = {
        "libnvrtc.so.11.2 (from CUDA_HOME): it is of CUDA 11, and geok needs 12.4",
        "(from CUDA_PATH): it is of CUDA 13, and its cubins do not load on a CUDA 12 driver",
        "it is version 12.1, and geok needs 12.4", "it is version 12.8, and sm_110 needs 13.0",
        "pip install nvidia-cuda-nvrtc-cu12"};
    for (size_t i = 0; i < GEOK_COUNT(reasons); i++)
        assert_contains(geok_last_error(), reasons[i]);

    assert_ok(choose(103, 13, &chosen, &target));
    ck_assert(chosen->id.major == 13 && target.capability == 103);
    assert_contains(compilers.items[1].problem, "it does not load");
    assert_fails(choose(150, 0, &chosen, &target), GEOK_ERR_NO_COMPILER,
                 "does not know sm_150, only sm_80 sm_90a");
}
END_TEST

START_TEST(a_pin_that_fails_is_an_error) {
    const char *nvcc = put_nvcc("pinned", "12.4", "sm_90");
    const char *const pins[][3] = {
        {test_path("missing.so"), nvcc, "(from GEOK_NVRTC): it does not load"},
        {"libz.so.1", NULL, "it has no nvrtcVersion"},
        {NULL, test_path("missing"), "No such file"},
        {NULL, "true", "it is not nvcc"},
    };
    const geok_compiler *chosen;
    for (size_t i = 0; i < GEOK_COUNT(pins); i++) {
        find(GEOK_COMPILER_AUTO, pins[i][0], pins[i][1]);
        assert_fails(choose(90, 0, &chosen, NULL), GEOK_ERR_NO_COMPILER, pins[i][2]);
        assert_contains(geok_last_error(), "Correct the pin");
    }
    find(GEOK_COMPILER_NVCC, "missing.so", nvcc);
    assert_ok(choose(90, 0, &chosen, NULL));
    find(GEOK_COMPILER_NONE, NULL, nvcc);
    assert_fails(choose(90, 0, &chosen, NULL), GEOK_ERR_NO_COMPILER, "GEOK_COMPILER=none");
    find_made_up(GEOK_COMPILER_NVRTC);
    assert_fails(choose(90, 0, &chosen, NULL), GEOK_ERR_NO_COMPILER, "no NVRTC was found. Install");
}
END_TEST

START_TEST(borrows_headers_only_of_its_own_major_version) {
    const char *nvcc = put_nvcc("bare", "77.0", "sm_90");
    put_text(test_path("other/include/cuda_fp16.h"), "");
    setenv("CUDA_HOME", test_path("other"), 1);
    const geok_compiler *chosen;
    for (int same = 0; same < 2; same++) {
        put_text(test_path("other/include/cuda.h"),
                 same ? "#define CUDA_VERSION 77020\n" : "#define CUDA_VERSION 76020\n");
        find(GEOK_COMPILER_AUTO, NULL, nvcc);
        assert_ok(choose(90, 0, &chosen, NULL));
        ck_assert_int_eq(chosen->include != NULL, same);
    }
}
END_TEST

TEST_SUITE(compiler, search) {
    ADD_TEST(lists_each_place_in_order_and_loads_nothing, ON_HOST);
    if (has_compiler(GEOK_COMPILER_NVRTC))
        ADD_TEST(an_nvrtc_in_the_process_comes_first, ON_HOST);
    ADD_TEST(chooses_what_the_driver_loads_and_the_gpu_runs, ON_HOST);
    ADD_TEST(a_pin_that_fails_is_an_error, ON_HOST);
    ADD_TEST(borrows_headers_only_of_its_own_major_version, ON_HOST);
}
