/* Compiles the catalogue, and holds the sm_90a kernels to what ptxas reports of them. It is for
 * development, uses no cache, and is not installed. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <uv.h>

#include "api/selection.h"
#include "checks/ptxas.h"
#include "cli/cli.h"
#include "jit/setup.h"

#define MAX_JOBS 64
#define MAX_OPTIONS 64

typedef struct check {
    geok_selection selection;
    const char *pattern;
    const geok_compiler *compiler;
    geok_target target;
    bool lenient;
    bool verbose;
    _Atomic size_t next;
    _Atomic size_t compiled;
    _Atomic size_t failed;
} check;

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static geok_status compile_verbosely(const check *run, const geok_kernel *kernel, char **log) {
    const char *options[MAX_OPTIONS] = {"-Xptxas=-v"};
    geok_recipe recipe = kernel->recipe;
    if (recipe.option_count >= MAX_OPTIONS)
        return GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "it has more than %d options", MAX_OPTIONS - 1);
    for (size_t i = 0; i < recipe.option_count; i++)
        options[i + 1] = recipe.options[i];
    recipe.options = options;
    recipe.option_count++;
    GEOK_TRY(geok_recipe_check(&recipe));
    geok_binary binary;
    const geok_status status = geok_compile(run->compiler, &recipe, &run->target, &binary, log);
    geok_binary_free(&binary);
    return status;
}

static bool check_kernel(const check *run, const geok_kernel *kernel) {
    const char *target = run->target.name;
    const double start = thread_seconds();
    char *log = NULL;
    if (compile_verbosely(run, kernel, &log) != GEOK_OK) {
        printf("FAIL %s %s: %s\n", kernel->name, target, geok_last_error());
        free(log);
        return false;
    }
    const ptxas_report report = ptxas_read(log ? log : "");
    if (run->verbose)
        printf("%-44s %-7s %3ld registers, %4ld B stack, %4ld B spilled, %5.2f s\n", kernel->name,
               target, report.registers, report.stack_bytes, report.spill_bytes,
               thread_seconds() - start);
    const char *fault =
        run->target.capability == GEOK_HOPPER_CAPABILITY ? ptxas_fault(&report) : NULL;
    if (fault)
        printf("%s %s %s: %s:\n%s", run->lenient ? "NOTE" : "FAIL", kernel->name, target, fault,
               log);
    free(log);
    return !fault || run->lenient;
}

static void work(void *argument) {
    check *run = argument;
    for (size_t i = run->next++; i < run->selection.count; i = run->next++) {
        const geok_kernel *kernel = run->selection.kernels[i];
        if (!geok_kernel_is_for(kernel, run->target.capability) ||
            !strstr(kernel->name, run->pattern))
            continue;
        run->failed += !check_kernel(run, kernel);
        run->compiled++;
    }
}

static geok_status check_target(check *run, geok_setup *setup, int capability, long jobs) {
    geok_targets one = {0};
    geok_targets_add(&one, capability);
    const geok_compiler *compiler;
    GEOK_TRY(
        geok_setup_choose(setup, (geok_compiler_need){.targets = &one}, &compiler, &run->target));
    run->compiler = compiler;
    run->next = run->compiled = run->failed = 0;
    const uint64_t start = uv_hrtime();
    const uv_thread_options_t stack = {UV_THREAD_HAS_STACK_SIZE, GEOK_COMPILE_STACK_BYTES};
    uv_thread_t threads[MAX_JOBS];
    long started = 0;
    while (started < jobs && uv_thread_create_ex(&threads[started], &stack, work, run) == 0)
        started++;
    if (started == 0)
        work(run);
    while (started > 0)
        uv_thread_join(&threads[--started]);
    const geok_compiler_id *id = &compiler->id;
    printf("%s with %s %d.%d: %zu kernels, %zu failed, %.1f s\n", run->target.name, id->kind,
           id->major, id->minor, run->compiled, run->failed, (double)(uv_hrtime() - start) * 1e-9);
    return GEOK_OK;
}

static int check_targets(check *run, const char *only, long jobs) {
    geok_setup *setup;
    if (geok_setup_acquire(&setup) != GEOK_OK)
        return cli_fail();
    size_t compiled = 0, failed = 0;
    geok_status status = geok_select(only, &run->selection);
    for (size_t i = 0; status == GEOK_OK && i < setup->config.targets.count; i++) {
        status = check_target(run, setup, setup->config.targets.items[i].capability, jobs);
        compiled += run->compiled;
        failed += run->failed;
    }
    if (status == GEOK_OK && compiled == 0)
        status = GEOK_FAIL(GEOK_ERR_ARGUMENT, "no kernel matches");
    geok_selection_free(&run->selection);
    geok_setup_release(setup);
    return status != GEOK_OK ? cli_fail() : failed > 0 ? CLI_FAILED : CLI_OK;
}

int main(int argc, char **argv) {
    static check run = {.pattern = ""};
    const char *arch = NULL, *only = NULL, *jobs = "2";
    const cli_option known[] = {
        {"--arch", "LIST", "targets (default: all)", .list = &arch},
        {"--only", "OP,...", "these ops alone", .list = &only},
        {"--match", "TEXT", "only the kernels with this in their names", .text = &run.pattern},
        {"--jobs", "N", "threads to compile on (default: 2)", .text = &jobs, .letter = 'j'},
        {"--lenient", NULL, "fail only on a kernel that does not compile", .flag = &run.lenient},
        {"--verbose", NULL, "list each kernel's registers, spills and CPU time",
         .flag = &run.verbose, .letter = 'v'},
    };
    const cli_tool tool = {
        .name = "check_kernels",
        .about =
            "Compiles every kernel. For sm_90a it also fails on a register spill, and where ptxas\n"
            "serialises wgmma or ignores setmaxnreg.",
        .options = known,
        .option_count = GEOK_COUNT(known),
    };
    cli_parse(&tool, argc, argv);
    cli_only_has(only, NULL);
    cli_configure("--arch", "GEOK_ARCH", arch ? arch : "all");
    setvbuf(stdout, NULL, _IOLBF, 0);
    return cli_finish(check_targets(&run, only, cli_integer("--jobs", jobs, 1, MAX_JOBS)));
}
