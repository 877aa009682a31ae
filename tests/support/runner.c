/* Runs the suites: first on the host, then on the GPU once for each kernel path.
 *
 *     geok_tests [--host | --gpu] [--path auto|portable] [--quick] [--shard I/N] [SUITE...]
 *
 * A SUITE is the start of a name, such as "cache" or "ops/rmsnorm". Check's own variables work too:
 * CK_RUN_CASE names one test, and CK_VERBOSITY=verbose lists them all. With GEOK_REQUIRE_GPU=1 a
 * test that is skipped for want of a GPU fails. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/file.h"
#include "core/text.h"
#include "suite_list.h"
#include "support/suite.h"
#include "trial/trial.h"

#define TIMEOUT_SECONDS 300
#define QUICK_REPEATS 4

#define DECLARE_SUITE(folder, name) TEST_SUITE(folder, name);
TEST_SUITES(DECLARE_SUITE)

#define SUITE_ROW(folder, name) {#folder "/" #name, suite_##folder##_##name},
static const struct {
    const char *name;
    void (*add_tests)(void);
} suites[] = {TEST_SUITES(SUITE_ROW)};

static struct {
    unsigned places;
    const char *path;
    bool quick;
    long shard, shards;
    char **names;
    int name_count;
} wanted = {.places = ON_BOTH, .shards = 1};

static struct {
    unsigned place;
    Suite *suite;
    int tests;
} pass;

static int passed, failed, skipped;
static long dealt; /* tests go to the shards in turn */
static char *run_folder;

geok_device test_device(void) {
    return pass.place == ON_GPU ? GEOK_CUDA(0) : GEOK_HOST;
}

const char *test_build_path(const char *relative) {
    static char paths[32][PATH_MAX];
    static size_t used;
    char *runner = realpath("/proc/self/exe", NULL);
    ck_assert(runner != NULL && used < GEOK_COUNT(paths));
    *strrchr(runner, '/') = '\0';
    *strrchr(runner, '/') = '\0';
    snprintf(paths[used], PATH_MAX, "%s/%s", runner, relative);
    free(runner);
    for (size_t i = 0; i < used; i++)
        if (strcmp(paths[i], paths[used]) == 0)
            return paths[i];
    return paths[used++];
}

const char *test_folder(void) {
    static char folder[PATH_MAX];
    if (!folder[0]) {
        snprintf(folder, sizeof folder, "%s/XXXXXX", run_folder);
        ck_assert_ptr_nonnull(mkdtemp(folder));
    }
    return folder;
}

void suite_add(const TTest *test, unsigned place, int loops) {
    if (!(place & pass.place))
        return;
    TCase *tcase = tcase_create(test->name);
    tcase_set_timeout(tcase, TIMEOUT_SECONDS);
    suite_add_tcase(pass.suite, tcase);
    for (int i = 0; i < loops; i++) {
        if (dealt++ % wanted.shards != wanted.shard)
            continue;
        if ((place & SLOW) && wanted.quick) {
            skipped++;
        } else {
            tcase_add_loop_test(tcase, test, i, i + 1);
            pass.tests++;
        }
    }
}

static bool is_wanted(const char *suite) {
    for (int i = 0; i < wanted.name_count; i++)
        if (strncmp(suite, wanted.names[i], strlen(wanted.names[i])) == 0)
            return true;
    return wanted.name_count == 0;
}

static SRunner *collect(unsigned place) {
    SRunner *runner = srunner_create(NULL);
    pass.place = place;
    pass.tests = 0;
    for (size_t i = 0; i < GEOK_COUNT(suites); i++) {
        if (!is_wanted(suites[i].name))
            continue;
        pass.suite = suite_create(suites[i].name);
        suites[i].add_tests();
        srunner_add_suite(runner, pass.suite);
    }
    return runner;
}

static void run(SRunner *runner, const char *title) {
    if (pass.tests > 0) {
        printf("== %s\n", title);
        srunner_run_all(runner, CK_ENV);
        failed += srunner_ntests_failed(runner);
        passed += srunner_ntests_run(runner) - srunner_ntests_failed(runner);
    }
    srunner_free(runner);
}

/* CUDA does not survive a fork and is slow to start, so these tests share the runner's process. */
static void run_on_gpu(const char *path, const char *title) {
    if (wanted.path && strcmp(wanted.path, path) != 0)
        return;
    SRunner *runner = collect(ON_GPU);
    srunner_set_fork_status(runner, CK_NOFORK);
    int gpus = 0;
    /* An empty shard starts CUDA too: compute-sanitizer fails a program that never does. */
    const bool ready =
        geok_configure("GEOK_KERNELS", path) == GEOK_OK && geok_gpu_count(&gpus) == GEOK_OK;
    if (!ready && pass.tests > 0) {
        const char *required = getenv("GEOK_REQUIRE_GPU");
        const bool fatal = required && *required && strcmp(required, "0") != 0;
        printf("== %s: %d tests %s: %s\n", title, pass.tests,
               fatal ? "fail under GEOK_REQUIRE_GPU" : "skipped", geok_last_error());
        *(fatal ? &failed : &skipped) += pass.tests;
        pass.tests = 0;
    }
    run(runner, title);
}

static bool read_shard(const char *text) {
    char *end = NULL;
    wanted.shard = strtol(text, &end, 10);
    wanted.shards = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    return !*end && wanted.shard >= 0 && wanted.shard < wanted.shards;
}

static bool read_arguments(int argc, char **argv) {
    int at = 1;
    for (; at < argc && argv[at][0] == '-'; at++) {
        if (strcmp(argv[at], "--host") == 0)
            wanted.places = ON_HOST;
        else if (strcmp(argv[at], "--gpu") == 0)
            wanted.places = ON_GPU;
        else if (strcmp(argv[at], "--quick") == 0)
            wanted.quick = true;
        else if (strcmp(argv[at], "--path") == 0 && at + 1 < argc)
            wanted.path = argv[++at];
        else if (strcmp(argv[at], "--shard") != 0 || ++at == argc || !read_shard(argv[at]))
            return false;
    }
    wanted.names = argv + at;
    wanted.name_count = argc - at;
    return true;
}

/* Root's tests go on as another user, who cannot enter a private TMPDIR such as pam_tmpdir's. */
static const char *temporary_folder(void) {
    const char *named = getenv("TMPDIR");
    if (!named || !*named)
        return "/tmp";
    char *path = geteuid() == 0 ? realpath(named, NULL) : NULL;
    bool open_to_all = true;
    for (char *slash; path && (slash = strrchr(path, '/')) != NULL; *slash = '\0') {
        struct stat folder;
        open_to_all = open_to_all && stat(path, &folder) == 0 && (folder.st_mode & S_IXOTH);
    }
    free(path);
    return open_to_all ? named : "/tmp";
}

int main(int argc, char **argv) {
    if (!read_arguments(argc, argv)) {
        fputs("usage: geok_tests [--host | --gpu] [--path auto|portable] [--quick] [--shard I/N] "
              "[SUITE...]\n",
              stderr);
        return 2;
    }
    if (wanted.quick)
        trial_limit_repeats(QUICK_REPEATS);
    setvbuf(stdout, NULL, _IOLBF, 0);
    umask(022);
    run_folder = geok_format("%s/geok-tests-XXXXXX", temporary_folder());
    if (!run_folder || !mkdtemp(run_folder)) {
        perror("geok_tests: cannot make a temporary folder");
        return 2;
    }
    /* Unless GEOK_CACHE_DIR says otherwise, no test reaches the user's own cache. */
    setenv("XDG_CACHE_HOME", run_folder, 1);

    if (wanted.places & ON_HOST)
        run(collect(ON_HOST), "host");
    if (wanted.places & ON_GPU) {
        setenv("GEOK_LOG", "warning", 0);
        run_on_gpu("auto", "GPU");
        run_on_gpu("portable", "GPU, portable kernels");
        geok_shutdown();
    }
    geok_remove_tree(run_folder);
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    const bool more_shards_than_tests = dealt > 0 && dealt <= wanted.shard;
    return failed > 0 || (passed + skipped == 0 && !more_shards_than_tests);
}
