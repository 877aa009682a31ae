#include <geok/runtime.h>
#include <stdlib.h>

#include "api/survey.h"
#include "core/args.h"
#include "core/memory.h"
#include "ops/common/check.h"

static char *write_report(const geok_survey *survey, bool as_json) {
    geok_json json = {0};
    if (as_json) {
        geok_json_open(&json, NULL, '{');
        geok_survey_write_json(survey, &json);
        geok_json_close(&json, '}');
    } else {
        geok_survey_write_text(survey, &json.text);
    }
    return geok_text_take(&json.text);
}

static geok_status diagnose(const geok_diagnostics_options *given, char **report) {
    if (!report)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "report is NULL");
    *report = NULL;
    geok_diagnostics_options options = GEOK_DIAGNOSTICS_OPTIONS_INIT;
    if (given)
        GEOK_TRY(geok_read_args("options", &options, sizeof options,
                                GEOK_SIZE_THROUGH(geok_diagnostics_options, flags), given));
    GEOK_TRY(geok_check_flags(options.flags, GEOK_DIAGNOSTICS_JSON));
    geok_survey *survey = NULL;
    GEOK_TRY(geok_survey_take(options.ops, &survey));
    *report = write_report(survey, options.flags & GEOK_DIAGNOSTICS_JSON);
    geok_status status = *report ? GEOK_OK : GEOK_OUT_OF_MEMORY();
    if (*report && survey->reason)
        status = GEOK_FAIL(survey->status, "%s", survey->reason);
    geok_survey_free(survey);
    return status;
}

geok_status geok_diagnostics(const geok_diagnostics_options *options, char **report) {
    return geok_blame(__func__, diagnose(options, report));
}

void geok_free_string(char *string) {
    free(string);
}
