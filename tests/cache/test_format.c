/* What a release may never change: the key, and how an entry of format 1 is found and read. */
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "cache/entry.h"
#include "cache/samples.h"

static const geok_source headers[] = {{"factor.cuh", "#define FACTOR 2\n"}};
static const char *const options[] = {"-DOFFSET=1"};
static const geok_program program = {
    {"scale.cu", "#include \"factor.cuh\"\n"
                 "template <class T> __global__ void scale(T *x) { *x = *x * FACTOR + OFFSET; }\n"},
    headers,
    1};
static const geok_recipe recipe = {&program, "scale<float>", options, 1};

/* Worked out from cache/README.md with another implementation of SHA-256. */
#define KEY "d708e8beace131ca851fe6cb38efe2f160784ccf2f3cc9b0398fb101b4abb3b5"

/* That recipe, as NVRTC 12.9 built it and geok 0.1.0 stored it. It is never to be made again. */
#define RELEASED_PATH "v1/d7/" KEY "/nvrtc-12.9.geok"
#define RELEASED_BYTES 840
extern const uint8_t released[RELEASED_BYTES];
__asm__(".pushsection .rodata\n"
        "released: .incbin \"tests/cache/format1/" RELEASED_PATH "\"\n"
        ".popsection");

static geok_cache_key key_of(const geok_recipe *of, const char *target) {
    const geok_sha256 seed = geok_cache_seed(of);
    return geok_cache_key_for(&seed, target);
}

START_TEST(derives_the_specified_key) {
    const geok_cache_key key = key_of(&recipe, "sm_90a");
    const geok_key_text digits = geok_key_format(&key);
    ck_assert_str_eq(digits.text, KEY);
}
END_TEST

START_TEST(reads_the_released_entry) {
    put_file(test_path(RELEASED_PATH), released, sizeof released);
    const geok_cache cache = cache_at(test_folder());
    const geok_cache_key key = key_of(&recipe, "sm_90a");
    geok_cache_hit hit;
    ck_assert_int_eq(geok_cache_find(&cache, &key, (geok_cache_query){0}, &hit), GEOK_CACHE_HIT);
    ck_assert_str_eq(hit.binary.symbol, "_Z5scaleIfEvPT_");
    ck_assert_int_eq(geok_compiler_id_compare(&hit.binary.compiler, &sample_compiler), 0);
    ck_assert_uint_eq(hit.binary.size, 3120);
    ck_assert_uint_eq(crc32(0, hit.binary.cubin, (uInt)hit.binary.size), 0xf250cc76);
    geok_binary_free(&hit.binary);

    geok_entry entry;
    ck_assert_ptr_null(geok_entry_decode(released, sizeof released, &entry));
    ck_assert_str_eq(entry.name, "scale<float>");
    ck_assert_str_eq(entry.target, "sm_90a");
    geok_binary_free(&entry.binary);
}
END_TEST

static bool has_the_key(geok_program changed, const char *entry, const char *const *with,
                        size_t count, const char *target) {
    const geok_cache_key key = key_of(&(geok_recipe){&changed, entry, with, count}, target);
    return strcmp(geok_key_format(&key).text, KEY) == 0;
}

START_TEST(any_change_gives_a_new_key) {
    const geok_source source = program.source;
    const char *entry = recipe.entry;
    ck_assert(has_the_key((geok_program){{"/moved/other.cu", source.text}, headers, 1}, entry,
                          options, 1, "sm_90a"));

    const geok_source renamed = {"factors.cuh", headers[0].text};
    const geok_source edited = {headers[0].name, "#define FACTOR 3\n"};
    const geok_source shifted = {"factor.cuh#", "define FACTOR 2\n"};
    ck_assert(!has_the_key((geok_program){{source.name, source.text + 1}, headers, 1}, entry,
                           options, 1, "sm_90a"));
    ck_assert(!has_the_key((geok_program){source, &renamed, 1}, entry, options, 1, "sm_90a"));
    ck_assert(!has_the_key((geok_program){source, &edited, 1}, entry, options, 1, "sm_90a"));
    ck_assert(!has_the_key((geok_program){source, &shifted, 1}, entry, options, 1, "sm_90a"));
    ck_assert(!has_the_key((geok_program){source, NULL, 0}, entry, options, 1, "sm_90a"));
    ck_assert(!has_the_key(program, "scale<double>", options, 1, "sm_90a"));
    ck_assert(!has_the_key(program, entry, (const char *[]){"-DOFFSET=2"}, 1, "sm_90a"));
    ck_assert(!has_the_key(program, entry, (const char *[]){"-DOFFSET", "=1"}, 2, "sm_90a"));
    ck_assert(!has_the_key(program, entry, NULL, 0, "sm_90a"));
    ck_assert(!has_the_key(program, entry, options, 1, "sm_80"));
}
END_TEST

START_TEST(any_truncation_or_changed_byte_is_a_miss_and_is_replaced) {
    const geok_cache cache = cache_at(test_folder());
    assert_ok(store_sample(&cache, 1));
    const geok_path path = sample_path(cache.dir, 1);
    size_t size;
    char *bytes = get_file(path.text, &size);
    for (size_t length = 0; length <= size + 1; length++) {
        put_file(path.text, bytes, length);
        ck_assert_int_eq(find_sample(&cache, 1),
                         length == size ? GEOK_CACHE_HIT : GEOK_CACHE_DAMAGED);
    }
    for (size_t at = 0; at < size; at++) {
        const char original = bytes[at];
        bytes[at] = (char)(original ^ 1 << at % 8);
        put_file(path.text, bytes, size);
        ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_DAMAGED);
        geok_entry entry;
        for (int change = 1; change < 256; change++) {
            bytes[at] = (char)(original ^ change);
            if (!geok_entry_decode((const uint8_t *)bytes, size, &entry))
                ck_abort_msg("byte %zu may change by %d", at, change);
        }
        bytes[at] = original;
    }
    assert_contains(geok_last_error(), path.text);
    assert_ok(store_sample(&cache, 1));
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_HIT);
    free(bytes);
}
END_TEST

START_TEST(an_entry_in_the_wrong_place_is_a_miss) {
    const geok_cache cache = cache_at(test_folder());
    const geok_cache_key key = key_of(&recipe, "sm_90a");
    put_file(sample_path(cache.dir, 1).text, released, sizeof released);
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_DAMAGED);

    put_file(geok_entry_path(cache.dir, &key, &(geok_compiler_id){"nvrtc", 12, 4}).text, released,
             sizeof released);
    geok_cache_hit hit;
    ck_assert_int_eq(geok_cache_find(&cache, &key, (geok_cache_query){0}, &hit),
                     GEOK_CACHE_DAMAGED);
    assert_contains(geok_last_error(), "another key or compiler");

    const geok_path fifo = sample_path(cache.dir, 1);
    ck_assert(unlink(fifo.text) == 0 && mkfifo(fifo.text, 0644) == 0);
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_DAMAGED);
}
END_TEST

START_TEST(sizes_past_the_limits_are_refused_from_the_header) {
    static const struct {
        size_t at;
        uint32_t value;
    } claims[] = {{80, 256},       {84, 0},         {84, 65536}, {88, 0}, {88, (256 << 20) + 1},
                  {88, 200 << 20}, {92, UINT32_MAX}};
    for (size_t i = 0; i < GEOK_COUNT(claims); i++) {
        uint8_t header[GEOK_ENTRY_HEADER_BYTES];
        memcpy(header, released, sizeof header);
        for (size_t byte = 0; byte < 4; byte++)
            header[claims[i].at + byte] = (uint8_t)(claims[i].value >> 8 * byte);
        ck_assert_pstr_eq(geok_entry_check_header(header, sizeof released),
                          "a size in its header is past the limits");
    }

    const geok_cache cache = cache_at(test_folder());
    assert_ok(store_sample(&cache, 1));
    ck_assert_int_eq(truncate(sample_path(cache.dir, 1).text, (off_t)1 << 40), 0);
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_DAMAGED);

    const geok_cache_key key = sample_key(2);
    char byte = 0, symbol[] = "k";
    const geok_binary huge = {&byte, GEOK_ENTRY_MAX_CUBIN + 1, symbol, sample_compiler};
    assert_fails(geok_cache_store(&cache, &key, "huge", "sm_80", &huge, NULL), GEOK_ERR_CACHE,
                 "268435456");
}
END_TEST

TEST_SUITE(cache, format) {
    ADD_TEST(derives_the_specified_key, ON_HOST);
    ADD_TEST(reads_the_released_entry, ON_HOST);
    ADD_TEST(any_change_gives_a_new_key, ON_HOST);
    ADD_TEST(any_truncation_or_changed_byte_is_a_miss_and_is_replaced, ON_HOST);
    ADD_TEST(an_entry_in_the_wrong_place_is_a_miss, ON_HOST);
    ADD_TEST(sizes_past_the_limits_are_refused_from_the_header, ON_HOST);
}
