/* The settings: each is read from geok_configure()'s value, or else from the environment. */
#ifndef GEOK_CORE_CONFIG_H
#define GEOK_CORE_CONFIG_H

#include <geok/log.h>

#include "core/target.h"

#define GEOK_SETTING_COUNT 11

/* GEOK_COMPILER. */
typedef enum geok_compiler_choice {
    GEOK_USE_ANY,
    GEOK_USE_NVRTC,
    GEOK_USE_NVCC,
    GEOK_USE_NONE
} geok_compiler_choice;

/* It owns its strings. Folders are absolute, so that a later chdir() does not move them. */
typedef struct geok_config {
    char *cache_dir; /* NULL: the default */
    char **cache_layers;
    size_t cache_layer_count;
    uint64_t cache_max_size; /* 0: the default */
    bool cache_trust;
    geok_targets targets; /* empty: the visible GPUs */
    geok_compiler_choice compiler;
    char *nvrtc; /* NULL: no pin */
    char *nvcc;
    bool portable;
    bool check;
    geok_log_level log_level;
} geok_config;

/* Finds the setting called "GEOK_CACHE_DIR" or "cache_dir", and checks `value` unless it is NULL.
 */
geok_status geok_config_check(const char *name, const char *value, size_t *index);

/* `overrides` has a string or NULL at each index. An empty value means the default. After a failure
 * there is nothing to free. */
geok_status geok_config_read(char *const *overrides, geok_config *config);
void geok_config_free(geok_config *config);

/* Reads a value of GEOK_ARCH. "native" gives the empty list, which stands for the visible GPUs. */
geok_status geok_config_targets(const char *text, geok_targets *targets);

#endif
