#include "core/target.h"

#include <stdio.h>
#include <string.h>

#include "core/error.h"

#define SEPARATORS " \t\r\n,;\"'"

/* A family's or a card's name, and its capabilities, ended by 0. */
static const struct {
    const char *name;
    int capabilities[7];
} names[] = {
    {"all", {80, 86, 89, 90, 100, 120}},
    {"ampere", {80, 86}},
    {"ada", {89}},
    {"hopper", {90}},
    {"blackwell", {100, 120}},
    {"a100", {80}},
    {"h100", {90}},
    {"h200", {90}},
    {"b200", {100}},
};

/* Those whose cubins also run on later minors of their major, latest first. */
static const int inheritable[] = {120, 103, 100, 89, 86, 80};

geok_target geok_target_of(int capability) {
    geok_target target = {.capability = capability};
    snprintf(target.name, sizeof target.name, "sm_%d%s", capability,
             capability == GEOK_HOPPER_CAPABILITY ? "a" : "");
    return target;
}

bool geok_targets_has(const geok_targets *targets, int capability) {
    for (size_t i = 0; i < targets->count; i++)
        if (targets->items[i].capability == capability)
            return true;
    return false;
}

bool geok_targets_add(geok_targets *targets, int capability) {
    if (geok_targets_has(targets, capability))
        return true;
    if (targets->count == GEOK_MAX_TARGETS)
        return false;
    targets->items[targets->count++] = geok_target_of(capability);
    return true;
}

void geok_targets_runnable(int capability, geok_targets *targets) {
    targets->count = 0;
    geok_targets_add(targets, capability);
    for (size_t i = 0; i < GEOK_COUNT(inheritable); i++)
        if (inheritable[i] < capability && inheritable[i] / 10 == capability / 10)
            geok_targets_add(targets, inheritable[i]);
}

static bool skip(const char **text, const char *prefix) {
    const size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0)
        return false;
    *text += length;
    return true;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* The capability in a lower-case item such as "sm_90a", "9.0+ptx" or "90-real"; else 0. */
static int read_capability(const char *item) {
    if (skip(&item, "sm") || skip(&item, "compute"))
        item += *item == '_' || *item == '-';
    int value = 0, digits = 0;
    for (; is_digit(*item) && digits < 3; item++, digits++)
        value = 10 * value + (*item - '0');
    if (digits > 0 && digits < 3 && item[0] == '.' && is_digit(item[1])) {
        value = 10 * value + (item[1] - '0');
        item += 2;
    } else if (value < 20) { /* a major version alone: "9", "12" */
        value *= 10;
    }
    item += *item == 'a' || *item == 'f';
    const bool ends = !*item || strcmp(item, "+ptx") == 0 || strcmp(item, "-real") == 0 ||
                      strcmp(item, "-virtual") == 0;
    return ends ? value : 0;
}

static geok_status add(geok_targets *targets, int capability) {
    if (!geok_targets_add(targets, capability))
        return GEOK_FAIL(GEOK_ERR_CONFIG, "more than %d targets are named", GEOK_MAX_TARGETS);
    return GEOK_OK;
}

static geok_status add_item(const char *text, size_t length, geok_targets *targets) {
    char item[32] = "";
    for (size_t i = 0; length < sizeof item && i < length; i++)
        item[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    for (size_t i = 0; i < GEOK_COUNT(names); i++) {
        if (strcmp(item, names[i].name) != 0)
            continue;
        for (const int *capability = names[i].capabilities; *capability; capability++)
            GEOK_TRY(add(targets, *capability));
        return GEOK_OK;
    }
    const int shown = length < 64 ? (int)length : 64;
    const int capability = read_capability(item);
    if (capability == 0)
        return GEOK_FAIL(GEOK_ERR_CONFIG,
                         "\"%.*s\" is not a target; write one as sm_90a, 90 or 9.0, or say all",
                         shown, text);
    if (capability < GEOK_OLDEST_CAPABILITY)
        return GEOK_FAIL(GEOK_ERR_CONFIG,
                         "\"%.*s\" is older than sm_%d, the oldest target that geok supports",
                         shown, text, GEOK_OLDEST_CAPABILITY);
    return add(targets, capability);
}

geok_status geok_targets_parse(const char *text, geok_targets *targets) {
    geok_targets found = {0};
    for (text += strspn(text, SEPARATORS); *text; text += strspn(text, SEPARATORS)) {
        const size_t length = strcspn(text, SEPARATORS);
        GEOK_TRY(add_item(text, length, &found));
        text += length;
    }
    if (found.count == 0)
        return GEOK_FAIL(GEOK_ERR_CONFIG, "no target is named; write one as sm_90a, or say all");
    *targets = found;
    return GEOK_OK;
}
