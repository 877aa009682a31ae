/* Fills the kernel cache ahead of first use. */
#include <geok/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <uv.h>

#include "cli/cli.h"
#include "jit/setup.h"

#define BAR_WIDTH 24
#define NAME_WIDTH 32 /* so that the line fits 80 columns */

typedef struct progress {
    bool show_bar;
    geok_targets targets;
} progress;

static bool on_progress(const geok_precompile_result *so_far, const char *kernel,
                        const char *target, void *user) {
    progress *state = user;
    geok_targets parsed = {0};
    if (geok_targets_parse(target, &parsed) == GEOK_OK)
        geok_targets_add(&state->targets, parsed.items[0].capability);
    if (!state->show_bar)
        return true;
    const size_t done = so_far->compiled + so_far->cached + so_far->failed;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', BAR_WIDTH * done / so_far->total);
    fprintf(stderr, "\r[%-*s] %zu/%zu %s %.*s\033[K", BAR_WIDTH, bar, done, so_far->total, target,
            NAME_WIDTH, kernel);
    return true;
}

static int by_capability(const void *a, const void *b) {
    return ((const geok_target *)a)->capability - ((const geok_target *)b)->capability;
}

/* "12", "12.4", "12.x", "cu12" and "cu124" all mean 12. */
static int32_t read_cuda_major(const char *text) {
    const char *digits = text + (strncasecmp(text, "cuda", 4) == 0 ? 4
                                 : strncasecmp(text, "cu", 2) == 0 ? 2
                                                                   : 0);
    const size_t count = strspn(digits, "0123456789");
    const char *rest = digits + count;
    const bool dotted = count == 2 && rest[0] == '.' && !rest[strspn(rest, ".xX0123456789")];
    const int32_t major = count >= 2 ? 10 * (digits[0] - '0') + digits[1] - '0' : 0;
    if (major < 12 || count > 3 || (rest[0] && !dotted))
        cli_bad_usage("--cuda is \"%s\", but must be a CUDA version from 12 on, such as 12 or 13",
                      text);
    return major;
}

typedef struct outcome {
    geok_status status;
    char *error;
    geok_precompile_result counts;
    geok_targets targets;
    const char *cache_dir;
    double seconds;
} outcome;

static void print_json(const outcome *done) {
    geok_json json = {0};
    geok_json_open(&json, NULL, '{');
    geok_json_bool(&json, "ok", done->status == GEOK_OK);
    geok_json_string(&json, "error", done->error);
    geok_json_integer(&json, "total", (int64_t)done->counts.total);
    geok_json_integer(&json, "compiled", (int64_t)done->counts.compiled);
    geok_json_integer(&json, "cached", (int64_t)done->counts.cached);
    geok_json_integer(&json, "failed", (int64_t)done->counts.failed);
    geok_json_integer(&json, "min_driver", done->counts.min_driver);
    geok_json_open(&json, "targets", '[');
    for (size_t i = 0; i < done->targets.count; i++)
        geok_json_string(&json, NULL, done->targets.items[i].name);
    geok_json_close(&json, ']');
    geok_json_string(&json, "cache_dir", done->cache_dir);
    geok_json_number(&json, "seconds", done->seconds);
    geok_json_close(&json, '}');
    cli_print_json(&json);
}

static void print_summary(const outcome *done) {
    const geok_precompile_result *counts = &done->counts;
    if (counts->total == 0 && done->status != GEOK_OK)
        return;
    printf("%zu kernel%s", counts->total, counts->total == 1 ? "" : "s");
    for (size_t i = 0; i < done->targets.count; i++)
        printf("%s%s", i ? ", " : " for ", done->targets.items[i].name);
    printf(": %zu compiled, %zu already cached, %zu failed, in %.2f s\n", counts->compiled,
           counts->cached, counts->failed, done->seconds);
    printf("cache: %s\n", done->cache_dir ? done->cache_dir : "none");
    if (counts->min_driver > 0)
        printf("min_driver: CUDA %d.0\n", (int)(counts->min_driver / 1000));
}

static int precompile(geok_precompile_options options, bool json) {
    const char *terminal = getenv("TERM");
    progress state = {.show_bar =
                          isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0)};
    outcome done = {.counts = GEOK_PRECOMPILE_RESULT_INIT};
    options.progress = on_progress;
    options.user = &state;
    options.result = &done.counts;

    const uint64_t start = uv_hrtime();
    done.status = geok_precompile(&options);
    done.seconds = (double)(uv_hrtime() - start) * 1e-9;
    if (state.show_bar)
        fputs("\r\033[K", stderr);
    if (done.status != GEOK_OK) {
        done.error = strdup(geok_last_error());
        cli_fail();
    }

    geok_setup *setup = NULL;
    if (geok_setup_acquire(&setup) == GEOK_OK)
        done.cache_dir = setup->cache.dir;
    done.targets = state.targets;
    qsort(done.targets.items, done.targets.count, sizeof(geok_target), by_capability);
    if (json)
        print_json(&done);
    else
        print_summary(&done);
    geok_setup_release(setup);
    free(done.error);
    return done.status == GEOK_OK ? CLI_OK : CLI_FAILED;
}

int main(int argc, char **argv) {
    geok_precompile_options options = GEOK_PRECOMPILE_OPTIONS_INIT;
    const char *arch = NULL;
    const char *cache_dir = NULL;
    const char *jobs = NULL;
    const char *cuda = NULL;
    bool json = false;
    const cli_option known[] = {
        {"--arch", "LIST",
         "targets: sm_90a, 90, '8.0;8.6 9.0+PTX' or all; needs no GPU\n"
         "(default: GEOK_ARCH, or else the visible GPUs)",
         .list = &arch},
        {"--only", "OP,...", "these ops alone, each with its backward", .list = &options.ops},
        {"--cache-dir", "DIR", "fill this folder, and count no other cache", .text = &cache_dir},
        {"--cuda", "MAJOR", "build for drivers of this CUDA generation, such as 12", .text = &cuda},
        {"--jobs", "N", "threads to compile on (default: one for each processor)", .text = &jobs,
         .letter = 'j'},
        {"--json", NULL, "print the summary as JSON", .flag = &json},
    };
    const cli_tool tool = {
        .name = "geok_precompile",
        .about = "Compiles geok's kernels into the cache, so that no later call has to.",
        .options = known,
        .option_count = GEOK_COUNT(known),
        .notes = "Exit status: 0 if every kernel is cached, 1 if not, 2 for bad usage.",
    };
    cli_parse(&tool, argc, argv);
    cli_only_has(options.ops, NULL);
    cli_configure("--arch", "GEOK_ARCH", arch);
    cli_configure("--cache-dir", "GEOK_CACHE_DIR", cache_dir);
    cli_configure("--cache-dir", "GEOK_CACHE_PATH", cache_dir ? "" : NULL);
    options.jobs = jobs ? (int32_t)cli_integer("--jobs", jobs, 0, 4096) : 0;
    options.cuda_major = cuda ? read_cuda_major(cuda) : 0;
    return cli_finish(precompile(options, json));
}
