/* Times each op beside what the GPU can do at best. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "timing/overhead.h"
#include "timing/stopwatch.h"
#include "trial/driver.h"
#include "workloads/workload.h"

typedef struct bench {
    const char *only, *match;
    bool as_json;
    geok_device gpu;
    stopwatch *watch;
    gpu_ceilings ceilings;
    geok_json json;
    int failures;
} bench;

typedef struct result {
    workload_cost cost;
    size_t workspace;
    double us;
} result;

static bool is_wanted(const bench *b, const workload *w, size_t index) {
    return cli_only_has(b->only, w->op) && (!b->match || strcasestr(w->case_name(index), b->match));
}

static size_t count_cases(const bench *b, bool list) {
    size_t count = 0;
    for (const workload *const *w = workloads; *w; w++) {
        for (size_t i = 0; (*w)->case_name(i); i++) {
            count += is_wanted(b, *w, i);
            if (list && is_wanted(b, *w, i))
                printf("%-24s %s\n", (*w)->op, (*w)->case_name(i));
        }
    }
    return count;
}

static geok_status start(bench *b) {
    char name[128] = "";
    int device = 0;
    GEOK_TRY(stopwatch_new(b->gpu, &b->watch));
    GEOK_TRY(DRIVER(cuDeviceGet, &device, geok_device_ordinal(b->gpu)));
    GEOK_TRY(DRIVER(cuDeviceGetName, name, sizeof name, device));
    GEOK_TRY(stopwatch_ceilings(b->watch, &b->ceilings));
    const gpu_ceilings *c = &b->ceilings;
    if (!b->as_json) {
        printf("%s: copy %.3f TB/s, read %.3f TB/s, empty kernel %.2f us\n\n", name,
               c->copy_bytes_per_us / 1e6, c->read_bytes_per_us / 1e6, c->empty_kernel_us);
        printf("%-24s %-44s %9s %9s %8s %9s\n", "op", "case", "us", "TB/s", "of floor", "TFLOP/s");
        return GEOK_OK;
    }
    geok_json_string(&b->json, "gpu", name);
    geok_json_number(&b->json, "copy_tb_per_s", c->copy_bytes_per_us / 1e6);
    geok_json_number(&b->json, "read_tb_per_s", c->read_bytes_per_us / 1e6);
    geok_json_number(&b->json, "empty_kernel_us", c->empty_kernel_us);
    return GEOK_OK;
}

/* The least traffic at the copy rate, or at the read rate if under 1% of it is written; never less
 * than an empty kernel. */
static double floor_us(const gpu_ceilings *c, const workload_cost *cost) {
    const double bytes = cost->bytes_read + cost->bytes_written;
    const double rate =
        cost->bytes_written < 0.01 * bytes ? c->read_bytes_per_us : c->copy_bytes_per_us;
    return fmax(bytes / rate, c->empty_kernel_us);
}

static void report(bench *b, const char *op, const char *name, const result *r) {
    const double floor = floor_us(&b->ceilings, &r->cost);
    const double tb_per_s = (r->cost.bytes_read + r->cost.bytes_written) / r->us / 1e6;
    const double tflops = r->cost.flops / r->us / 1e6;
    if (b->as_json) {
        geok_json_number(&b->json, "us", r->us);
        geok_json_number(&b->json, "floor_us", floor);
        geok_json_number(&b->json, "percent_of_floor", 100 * floor / r->us);
        geok_json_number(&b->json, "tb_per_s", tb_per_s);
        geok_json_number(&b->json, "tflop_per_s", tflops > 0 ? tflops : NAN);
        geok_json_integer(&b->json, "workspace_bytes", (int64_t)r->workspace);
        return;
    }
    printf("%-24s %-44s %9.2f %9.3f %7.1f%%", op, name, r->us, tb_per_s, 100 * floor / r->us);
    if (tflops > 0)
        printf(" %9.1f", tflops);
    putchar('\n');
}

static geok_status launch_trial(void *t, geok_stream stream) {
    return trial_launch(t, stream);
}

static void run_case(bench *b, const workload *w, size_t index) {
    result r = {0};
    trial *t = trial_new(b->gpu, index + 1);
    geok_status status = w->prepare_case(t, index, &r.cost);
    if (status == GEOK_OK)
        status = stopwatch_time(b->watch, launch_trial, t, &r.us);
    r.workspace = trial_workspace_size(t);

    geok_json_open(&b->json, NULL, '{');
    geok_json_string(&b->json, "op", w->op);
    geok_json_string(&b->json, "case", w->case_name(index));
    geok_json_string(&b->json, "error", status == GEOK_OK ? NULL : geok_last_error());
    if (status == GEOK_OK)
        report(b, w->op, w->case_name(index), &r);
    else if (!b->as_json)
        printf("%-24s %-44s FAILED: %s\n", w->op, w->case_name(index), geok_last_error());
    geok_json_close(&b->json, '}');
    b->failures += status != GEOK_OK;
    fflush(stdout);
    trial_free(t);
}

static void run_cases(bench *b) {
    geok_json_open(&b->json, "cases", '[');
    for (const workload *const *w = workloads; *w; w++)
        for (size_t i = 0; (*w)->case_name(i); i++)
            if (is_wanted(b, *w, i))
                run_case(b, *w, i);
    geok_json_close(&b->json, ']');
}

static geok_status report_overhead(bench *b) {
    host_times host;
    first_calls first;
    GEOK_TRY(measure_host_times(b->gpu, &host));
    GEOK_TRY(measure_first_calls(b->gpu, &first));
    if (!b->as_json) {
        printf("\nHost time of a warm call:  %.2f us, %.2f x a bare cuLaunchKernel (%.2f us)\n",
               host.call_us, host.call_us / host.bare_launch_us, host.bare_launch_us);
        printf("First call, empty cache:   %.1f ms\n", first.empty_cache.ms);
        printf("First call, filled cache:  %.2f ms, and NVRTC was %sloaded\n",
               first.filled_cache.ms, first.filled_cache.loaded_nvrtc ? "" : "not ");
        return GEOK_OK;
    }
    geok_json_open(&b->json, "overhead", '{');
    geok_json_number(&b->json, "warm_call_us", host.call_us);
    geok_json_number(&b->json, "bare_launch_us", host.bare_launch_us);
    geok_json_number(&b->json, "first_call_empty_cache_ms", first.empty_cache.ms);
    geok_json_number(&b->json, "first_call_filled_cache_ms", first.filled_cache.ms);
    geok_json_bool(&b->json, "filled_cache_loaded_nvrtc", first.filled_cache.loaded_nvrtc);
    geok_json_close(&b->json, '}');
    return GEOK_OK;
}

static int run(bench *b, bool overhead) {
    geok_json_open(&b->json, NULL, '{');
    geok_json_string(&b->json, "version", geok_version());
    geok_status status = start(b);
    if (status == GEOK_OK)
        run_cases(b);
    if (status == GEOK_OK && overhead)
        status = report_overhead(b);
    if (status != GEOK_OK)
        cli_fail();
    geok_json_string(&b->json, "error", status == GEOK_OK ? NULL : geok_last_error());
    geok_json_close(&b->json, '}');
    if (b->as_json)
        cli_print_json(&b->json);
    else
        free(geok_text_take(&b->json.text));
    stopwatch_free(b->watch);
    return status == GEOK_OK && b->failures == 0 ? CLI_OK : CLI_FAILED;
}

int main(int argc, char **argv) {
    if (argc == 4 && strcmp(argv[1], FIRST_CALL_FLAG) == 0)
        return make_first_call(argv[2], argv[3]) == GEOK_OK ? CLI_OK : cli_fail();

    bench b = {0};
    const char *gpu = "0";
    bool list = false;
    bool no_overhead = false;
    const cli_option known[] = {
        {"--only", "OP,...", "these ops alone, each with its backward", .list = &b.only},
        {"--case", "TEXT", "the cases with this text in their name", .text = &b.match},
        {"--list", NULL, "name the cases and run nothing", .flag = &list},
        {"--gpu", "N", "the GPU to use (default: 0)", .text = &gpu},
        {"--no-overhead", NULL, "leave out host time and first-call times", .flag = &no_overhead},
        {"--json", NULL, "print the results as JSON", .flag = &b.as_json},
    };
    const cli_tool tool = {
        .name = "geok_bench",
        .about = "Checks and times each op on a GPU, beside a plain copy in the same run.",
        .options = known,
        .option_count = GEOK_COUNT(known),
        .notes = "A time is the median of 15 calls with a cold L2. The floor is the time of the\n"
                 "least memory traffic that the op needs. The largest cases take 13 GB.\n"
                 "Exit status: 0 if every case ran and was right, 1 if not, 2 for bad usage.",
    };
    cli_parse(&tool, argc, argv);
    b.gpu = GEOK_CUDA((int)cli_integer("--gpu", gpu, 0, 0xffff));
    if (count_cases(&b, list) == 0)
        cli_bad_usage("no case has \"%s\" in its name; --list shows them", b.match);
    return cli_finish(list ? CLI_OK : run(&b, !no_overhead));
}
