/* Says whether geok can run on this machine, and what to do if it cannot. */
#include <stdio.h>
#include <stdlib.h>

#include "api/survey.h"
#include "cli/cli.h"
#include "workloads/workload.h"

/* Reports in `json`, or as a line of text if that is NULL. */
static bool test_op(const workload *load, int gpu, geok_json *json) {
    trial *t = trial_new(GEOK_CUDA(gpu), 1);
    load->build_self_test(t);
    const bool passed = trial_verify(t) == GEOK_OK;
    if (json) {
        geok_json_open(json, NULL, '{');
        geok_json_string(json, "op", load->op);
        geok_json_integer(json, "gpu", gpu);
        geok_json_bool(json, "passed", passed);
        geok_json_string(json, "error", passed ? NULL : geok_last_error());
        geok_json_close(json, '}');
    } else {
        printf("self-test %s on GPU %d: %s%s\n", load->op, gpu,
               passed ? "passed" : "FAILED: ", passed ? "" : geok_last_error());
        fflush(stdout);
    }
    trial_free(t);
    return passed;
}

static bool test_ops(const geok_survey *survey, const char *only, geok_json *json) {
    bool passed = survey->status == GEOK_OK;
    if (!passed && !json)
        puts("self-test not run: no GPU is usable");
    for (size_t gpu = 0; gpu < survey->gpu_count; gpu++)
        for (const workload *const *load = workloads; *load; load++)
            if (!survey->gpus[gpu].problem && cli_only_has(only, (*load)->op))
                passed &= test_op(*load, (int)gpu, json);
    return passed;
}

static bool report_json(const geok_survey *survey, const char *only, bool self_test) {
    bool passed = true;
    geok_json json = {0};
    geok_json_open(&json, NULL, '{');
    geok_survey_write_json(survey, &json);
    if (self_test) {
        geok_json_open(&json, "self_test", '[');
        passed = test_ops(survey, only, &json);
        geok_json_close(&json, ']');
        geok_json_bool(&json, "self_test_passed", passed);
    }
    geok_json_close(&json, '}');
    cli_print_json(&json);
    return passed;
}

static bool report_text(const geok_survey *survey, const char *only, bool self_test) {
    geok_text text = {0};
    geok_survey_write_text(survey, &text);
    cli_print_text(&text);
    fflush(stdout);
    return !self_test || test_ops(survey, only, NULL);
}

int main(int argc, char **argv) {
    const char *only = NULL;
    const char *arch = NULL;
    const char *cache_dir = NULL;
    bool json = false;
    bool self_test = false;
    const cli_option known[] = {
        {"--only", "OP,...", "judge the cache for these ops alone, and test only them",
         .list = &only},
        {"--arch", "LIST", "count the kernels compiled for these targets, as GEOK_ARCH",
         .list = &arch},
        {"--cache-dir", "DIR", "the writable cache, as GEOK_CACHE_DIR", .text = &cache_dir},
        {"--self-test", NULL,
         "run each op on each usable GPU and compare it with the host's\n"
         "result; this alone may compile",
         .flag = &self_test},
        {"--json", NULL, "print one JSON object", .flag = &json},
    };
    const cli_tool tool = {
        .name = "geok_diagnostics",
        .about = "Reports on the GPUs, the driver, the compilers and the kernel cache.",
        .options = known,
        .option_count = GEOK_COUNT(known),
        .notes = "geok is usable with a supported GPU and either a compiler or a complete cache.\n"
                 "Exit status: 0 if it is usable (and the self-test passes), 1 if not, 2 for bad\n"
                 "usage.",
    };
    cli_parse(&tool, argc, argv);
    cli_only_has(only, NULL);
    cli_configure("--arch", "GEOK_ARCH", arch);
    cli_configure("--cache-dir", "GEOK_CACHE_DIR", cache_dir);

    geok_survey *survey = NULL;
    if (geok_survey_take(only, &survey) != GEOK_OK)
        return cli_fail();
    const bool passed = (json ? report_json : report_text)(survey, only, self_test);
    const bool usable = survey->status == GEOK_OK;
    geok_survey_free(survey);
    return cli_finish(usable && passed ? CLI_OK : CLI_FAILED);
}
