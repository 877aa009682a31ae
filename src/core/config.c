#include "core/config.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/memory.h"
#include "core/size.h"
#include "core/text.h"

#define PREFIX "GEOK_"
#define BLANKS " \t\r\n"

static bool is_word(const char *value, const char *word, size_t length) {
    value += strspn(value, BLANKS);
    return strncasecmp(value, word, length) == 0 && !value[length + strspn(value + length, BLANKS)];
}

/* `choices` lists the spellings of choice 0, 1 and so on: "off|0 on|1". */
static geok_status read_choice(const char *value, const char *choices, const char *rule,
                               int *choice) {
    for (int index = 0; *choices;) {
        const size_t length = strcspn(choices, "| ");
        if (is_word(value, choices, length)) {
            *choice = index;
            return GEOK_OK;
        }
        index += choices[length] == ' ';
        choices += length + (choices[length] != '\0');
    }
    return GEOK_FAIL(GEOK_ERR_CONFIG, "\"%.200s\" is not %s", value, rule);
}

static geok_status read_flag(const char *value, const char *choices, const char *rule, bool *flag) {
    int choice = 0;
    GEOK_TRY(read_choice(value, choices, rule, &choice));
    *flag = choice == 1;
    return GEOK_OK;
}

static geok_status read_switch(const char *value, bool *flag) {
    return read_flag(value, "0|off|no|false 1|on|yes|true", "1 or 0", flag);
}

/* A leading ~ is expanded here, since a Dockerfile's ENV and a quoted value leave it as it is. */
static geok_status read_path(const char *value, size_t length, bool absolute, char **path) {
    if (value[0] == '~' && (length == 1 || value[1] == '/')) {
        const char *home = secure_getenv("HOME");
        if (!home || home[0] != '/')
            return GEOK_FAIL(GEOK_ERR_CONFIG, "\"%.*s\" starts with ~, but HOME is not set",
                             (int)length, value);
        *path = geok_format("%s%.*s", home, (int)length - 1, value + 1);
    } else {
        char *here = absolute && value[0] != '/' ? getcwd(NULL, 0) : NULL;
        *path = geok_format("%s%s%.*s", here ? here : "", here ? "/" : "", (int)length, value);
        free(here);
    }
    return *path ? GEOK_OK : GEOK_OUT_OF_MEMORY();
}

static geok_status read_cache_dir(const char *value, geok_config *config) {
    return read_path(value, strlen(value), true, &config->cache_dir);
}

static geok_status read_cache_path(const char *value, geok_config *config) {
    config->cache_layers = calloc(strlen(value) / 2 + 1, sizeof(char *));
    if (!config->cache_layers)
        return GEOK_OUT_OF_MEMORY();
    for (value += strspn(value, ":"); *value; value += strspn(value, ":")) {
        const size_t length = strcspn(value, ":");
        GEOK_TRY(read_path(value, length, true, &config->cache_layers[config->cache_layer_count]));
        config->cache_layer_count++;
        value += length;
    }
    return GEOK_OK;
}

static geok_status read_cache_max_size(const char *value, geok_config *config) {
    GEOK_TRY(geok_size_parse(value, &config->cache_max_size));
    if (config->cache_max_size == 0)
        return GEOK_FAIL(GEOK_ERR_CONFIG, "\"%.200s\" leaves no room; give a size such as 500M",
                         value);
    return GEOK_OK;
}

static geok_status read_cache_trust(const char *value, geok_config *config) {
    return read_switch(value, &config->cache_trust);
}

geok_status geok_config_targets(const char *text, geok_targets *targets) {
    targets->count = 0;
    return is_word(text, "native", strlen("native")) ? GEOK_OK : geok_targets_parse(text, targets);
}

static geok_status read_arch(const char *value, geok_config *config) {
    return geok_config_targets(value, &config->targets);
}

static geok_status read_compiler(const char *value, geok_config *config) {
    int choice = 0;
    GEOK_TRY(read_choice(value, "auto nvrtc nvcc none|off", "auto, nvrtc, nvcc or none", &choice));
    config->compiler = (geok_compiler_choice)choice;
    return GEOK_OK;
}

static geok_status read_nvrtc(const char *value, geok_config *config) {
    return read_path(value, strlen(value), strchr(value, '/') != NULL, &config->nvrtc);
}

static geok_status read_nvcc(const char *value, geok_config *config) {
    return read_path(value, strlen(value), strchr(value, '/') != NULL, &config->nvcc);
}

static geok_status read_kernels(const char *value, geok_config *config) {
    return read_flag(value, "auto portable", "auto or portable", &config->portable);
}

static geok_status read_check(const char *value, geok_config *config) {
    return read_switch(value, &config->check);
}

static geok_status read_log(const char *value, geok_config *config) {
    int choice = 0;
    GEOK_TRY(read_choice(value, "off|none|quiet|0 error|1 warning|warn|2 info|3 debug|4",
                         "off, error, warning, info or debug", &choice));
    config->log_level = (geok_log_level)choice;
    return GEOK_OK;
}

static const struct {
    const char *name;
    geok_status (*read)(const char *value, geok_config *config);
} settings[] = {
    {"GEOK_CACHE_DIR", read_cache_dir},
    {"GEOK_CACHE_PATH", read_cache_path},
    {"GEOK_CACHE_MAX_SIZE", read_cache_max_size},
    {"GEOK_CACHE_TRUST", read_cache_trust},
    {"GEOK_ARCH", read_arch},
    {"GEOK_COMPILER", read_compiler},
    {"GEOK_NVRTC", read_nvrtc},
    {"GEOK_NVCC", read_nvcc},
    {"GEOK_KERNELS", read_kernels},
    {"GEOK_CHECK", read_check},
    {"GEOK_LOG", read_log},
};
_Static_assert(GEOK_COUNT(settings) == GEOK_SETTING_COUNT, "config.h counts the settings");

static geok_status read_setting(size_t index, const char *value, geok_config *config) {
    if (!value || !*value)
        return GEOK_OK;
    return geok_blame(settings[index].name, settings[index].read(value, config));
}

static geok_status refuse_name(const char *name) {
    geok_set_error("there is no setting \"%.200s\"; the settings are", name);
    for (size_t i = 0; i < GEOK_SETTING_COUNT; i++)
        geok_set_error("%s%s %s", geok_last_error(), i ? "," : "", settings[i].name);
    return GEOK_ERR_CONFIG;
}

geok_status geok_config_check(const char *name, const char *value, size_t *index) {
    for (*index = 0; *index < GEOK_SETTING_COUNT; ++*index) {
        const char *known = settings[*index].name;
        if (strcasecmp(name, known) != 0 && strcasecmp(name, known + strlen(PREFIX)) != 0)
            continue;
        geok_config scratch = {0};
        const geok_status status = read_setting(*index, value, &scratch);
        geok_config_free(&scratch);
        return status;
    }
    return refuse_name(name);
}

geok_status geok_config_read(char *const *overrides, geok_config *config) {
    *config = (geok_config){.log_level = GEOK_LOG_INFO};
    geok_status status = GEOK_OK;
    for (size_t i = 0; i < GEOK_SETTING_COUNT && status == GEOK_OK; i++)
        status =
            read_setting(i, overrides[i] ? overrides[i] : secure_getenv(settings[i].name), config);
    if (status != GEOK_OK)
        geok_config_free(config);
    return status;
}

void geok_config_free(geok_config *config) {
    for (size_t i = 0; i < config->cache_layer_count; i++)
        free(config->cache_layers[i]);
    free(config->cache_layers);
    free(config->cache_dir);
    free(config->nvrtc);
    free(config->nvcc);
    *config = (geok_config){0};
}
