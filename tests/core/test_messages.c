/* Errors, the log and JSON. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "core/json.h"
#include "core/log.h"
#include "support/suite.h"

static void fail_elsewhere(void *unused) {
    (void)unused;
    geok_set_error("theirs");
}

START_TEST(each_thread_has_its_own_error) {
    ck_assert_int_eq(geok_blame("op", GEOK_FAIL(GEOK_ERR_SHAPE, "%d rows", 3)), GEOK_ERR_SHAPE);
    uv_thread_t thread;
    ck_assert_int_eq(uv_thread_create(&thread, fail_elsewhere, NULL), 0);
    uv_thread_join(&thread);
    ck_assert_str_eq(geok_last_error(), "op: 3 rows");
    ck_assert_str_eq(geok_status_string(GEOK_ERR_SHAPE), "invalid shape");
    ck_assert_str_eq(geok_status_string((geok_status)30), "unknown status");
}
END_TEST

START_TEST(a_long_error_is_cut_between_characters) {
    geok_set_error("%*s\xe2\x82\xac and more", GEOK_ERROR_MAX - 6, "");
    ck_assert_str_eq(geok_last_error() + GEOK_ERROR_MAX - 7, " ...");
}
END_TEST

static void collect(geok_log_level level, const char *message, void *text) {
    geok_text_printf(text, "%d:%s;", level, message);
}

START_TEST(the_log_goes_to_the_callback_up_to_its_level) {
    geok_text text = {0};
    geok_set_log_callback(collect, &text);
    geok_log(GEOK_LOG_INFO, "a%d", 1);
    geok_log(GEOK_LOG_DEBUG, "b");
    geok_log_set_level(GEOK_LOG_OFF);
    geok_log(GEOK_LOG_ERROR, "c");
    char *log = geok_text_take(&text);
    ck_assert_str_eq(log, "3:a1;");
    free(log);
}
END_TEST

START_TEST(json_escapes_any_text) {
    geok_json json = {0};
    geok_json_open(&json, NULL, '{');
    geok_json_string(&json, "a\"b", "\\\n\t\xc3\xa9\xff\xed\xa0\x80\xe2\x82");
    geok_json_open(&json, "list", '[');
    geok_json_number(&json, NULL, -1.5e-9);
    geok_json_number(&json, NULL, NAN);
    geok_json_integer(&json, NULL, INT64_MIN);
    geok_json_close(&json, ']');
    geok_json_open(&json, "empty", '{');
    geok_json_close(&json, '}');
    geok_json_bool(&json, "flag", true);
    geok_json_close(&json, '}');
    char *text = geok_text_take(&json.text);
    ck_assert_str_eq(
        text,
        "{\n"
        "  \"a\\\"b\": \"\\\\\\n\\u0009\xc3\xa9\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\",\n"
        "  \"list\": [\n    -1.5e-09,\n    null,\n    -9223372036854775808\n  ],\n"
        "  \"empty\": {},\n"
        "  \"flag\": true\n"
        "}\n");
    free(text);
}
END_TEST

TEST_SUITE(core, messages) {
    ADD_TEST(each_thread_has_its_own_error, ON_HOST);
    ADD_TEST(a_long_error_is_cut_between_characters, ON_HOST);
    ADD_TEST(the_log_goes_to_the_callback_up_to_its_level, ON_HOST);
    ADD_TEST(json_escapes_any_text, ON_HOST);
}
