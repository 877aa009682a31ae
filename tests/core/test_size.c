#include "core/size.h"
#include "support/suite.h"

START_TEST(reads_sizes_as_people_type_them) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},
                 {"4096", 4096},
                 {"12 B", 12},
                 {"64k", 65536},
                 {"500M", 524288000},
                 {"500Mi", 524288000},
                 {"10 MB", 10485760},
                 {" 2g\n", 2147483648},
                 {"1.5 GiB", 1610612736},
                 {".5G", 536870912},
                 {"0.1K", 102},
                 {"3T", 3298534883328},
                 {"0.99999999999999999999999K", 1023},
                 {"9223372036854775807", INT64_MAX}};
    for (size_t i = 0; i < GEOK_COUNT(cases); i++) {
        uint64_t bytes;
        assert_ok(geok_size_parse(cases[i].text, &bytes));
        ck_assert_uint_eq(bytes, cases[i].bytes);
    }
}
END_TEST

START_TEST(refuses_what_is_no_size) {
    static const char *const malformed[] = {"",    "G",  ".",   "-1G",   "1.5", "1,5G",
                                            "1e9", "5X", "1GG", "1 G B", "1iB", "0x10"};
    static const char *const huge[] = {"9223372036854775808", "8388608T",
                                       "99999999999999999999999"};
    uint64_t bytes = 7;
    for (size_t i = 0; i < GEOK_COUNT(malformed); i++)
        assert_fails(geok_size_parse(malformed[i], &bytes), GEOK_ERR_CONFIG, "is not a size");
    for (size_t i = 0; i < GEOK_COUNT(huge); i++)
        assert_fails(geok_size_parse(huge[i], &bytes), GEOK_ERR_CONFIG, "too large");
    ck_assert_uint_eq(bytes, 7);
}
END_TEST

START_TEST(writes_sizes_for_people) {
    static const struct {
        uint64_t bytes;
        const char *text;
    } cases[] = {{1023, "1023 B"},
                 {1024, "1.0 KiB"},
                 {1048575, "1.0 MiB"},
                 {1610612736, "1.5 GiB"},
                 {UINT64_MAX, "16.0 EiB"}};
    for (size_t i = 0; i < GEOK_COUNT(cases); i++) {
        const geok_size_text size = geok_size_format(cases[i].bytes);
        ck_assert_str_eq(size.text, cases[i].text);
    }
}
END_TEST

TEST_SUITE(core, size) {
    ADD_TEST(reads_sizes_as_people_type_them, ON_HOST);
    ADD_TEST(refuses_what_is_no_size, ON_HOST);
    ADD_TEST(writes_sizes_for_people, ON_HOST);
}
