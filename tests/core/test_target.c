#include <stdio.h>

#include "core/target.h"
#include "support/suite.h"

static const char *names_of(const geok_targets *targets) {
    static char text[512];
    size_t length = 0;
    for (size_t i = 0; i < targets->count; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? " " : "",
                                   targets->items[i].name);
    return text;
}

START_TEST(reads_targets_as_people_type_them) {
    static const char *const cases[][2] = {
        {"sm_90a SM90 90 9.0 9.0a sm_90 sm-90 compute_90 90-real 9.0+PTX 9 Hopper H100", "sm_90a"},
        {"8.0;8.6 9.0+PTX", "sm_80 sm_86 sm_90a"},
        {" 120, 8.9,,\t10.0\n", "sm_120 sm_89 sm_100"},
        {"\"8.0 9.0\"", "sm_80 sm_90a"},
        {"sm_100a 10.3 12.1a 100f", "sm_100 sm_103 sm_121"},
        {"ALL", "sm_80 sm_86 sm_89 sm_90a sm_100 sm_120"},
        {"87,all", "sm_87 sm_80 sm_86 sm_89 sm_90a sm_100 sm_120"},
    };
    for (size_t i = 0; i < GEOK_COUNT(cases); i++) {
        geok_targets targets;
        assert_ok(geok_targets_parse(cases[i][0], &targets));
        ck_assert_str_eq(names_of(&targets), cases[i][1]);
    }
}
END_TEST

START_TEST(refuses_what_is_no_target_and_keeps_the_list) {
    static const char *const cases[][2] = {
        {"", "no target"},
        {" ;, ", "no target"},
        {"sm_", "\"sm_\" is not"},
        {"80,gfx942", "\"gfx942\" is not"},
        {"9.00", "\"9.00\" is not"},
        {"9000", "\"9000\" is not"},
        {"90x", "\"90x\" is not"},
        {"-90", "\"-90\" is not"},
        {"9.", "\"9.\" is not"},
        {"7.5;8.0", "\"7.5\" is older than sm_80"},
        {"sm_70", "older than sm_80"},
        {"sm_90aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
         "is not a target"},
    };
    geok_targets targets = {0};
    geok_targets_add(&targets, 86);
    for (size_t i = 0; i < GEOK_COUNT(cases); i++)
        assert_fails(geok_targets_parse(cases[i][0], &targets), GEOK_ERR_CONFIG, cases[i][1]);

    char many[256] = "";
    for (size_t i = 0; i <= GEOK_MAX_TARGETS; i++)
        snprintf(many + 4 * i, 5, "%zu,", 100 + i);
    assert_fails(geok_targets_parse(many, &targets), GEOK_ERR_CONFIG, "more than 32");
    ck_assert_str_eq(names_of(&targets), "sm_86");
}
END_TEST

START_TEST(a_gpu_runs_earlier_minors_of_its_major) {
    static const struct {
        int capability;
        const char *targets;
    } cases[] = {{80, "sm_80"},  {87, "sm_87 sm_86 sm_80"}, {89, "sm_89 sm_86 sm_80"},
                 {90, "sm_90a"}, {103, "sm_103 sm_100"},    {121, "sm_121 sm_120"},
                 {130, "sm_130"}};
    for (size_t i = 0; i < GEOK_COUNT(cases); i++) {
        geok_targets targets;
        geok_targets_runnable(cases[i].capability, &targets);
        ck_assert_str_eq(names_of(&targets), cases[i].targets);
    }
}
END_TEST

TEST_SUITE(core, target) {
    ADD_TEST(reads_targets_as_people_type_them, ON_HOST);
    ADD_TEST(refuses_what_is_no_target_and_keeps_the_list, ON_HOST);
    ADD_TEST(a_gpu_runs_earlier_minors_of_its_major, ON_HOST);
}
