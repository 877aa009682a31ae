#include <stdlib.h>
#include <unistd.h>

#include "cache/samples.h"
#include "support/fake_gpu.h"
#include "support/process.h"

#define GEOK_CACHE(...) RUN_BUILT("bin/geok_cache", __VA_ARGS__)

static geok_cache cache, layer;

/* Samples 1 and 2 in the cache, 1 being the older, and 3 in a layer. */
static void fill(void) {
    use_fresh_settings();
    cache = cache_at(test_cache());
    layer = cache_at(test_path("a \"layer\""));
    setenv("GEOK_CACHE_PATH", layer.dir, 1);
    assert_ok(store_sample(&cache, 1));
    assert_ok(store_sample(&cache, 2));
    assert_ok(store_sample(&layer, 3));
    set_age(sample_path(cache.dir, 1).text, 100);
    ck_assert_int_eq(chdir(test_folder()), 0);
}

static void expect(ran result, int status, const char *part) {
    ck_assert_msg(result.status == status, "exit status %d: %.2000s", result.status, result.err);
    ck_assert_msg(strstr(result.out, part) || strstr(result.err, part),
                  "\"%s\" is not in: %.1500s%.500s", part, result.out, result.err);
}

START_TEST(lists_the_cache_and_its_layers) {
    fill();
    const ran text = GEOK_CACHE("list");
    expect(text, 0, "sm_90a   nvrtc-12.9");
    expect(text, 0, "sample.3\n3 entries, 0 bad");
    const ran json = GEOK_CACHE("list", "--json");
    const geok_cache_key key = sample_key(2);
    expect(json, 0, geok_key_format(&key).text);
    expect(json, 0, "\"symbol\": \"_Z6sampleIfEvPT_\"");
    expect(json, 0, "a \\\"layer\\\"/v1/");
    expect(GEOK_CACHE("--cache-dir", layer.dir, "list"), 0, "1 entries");
    setenv("GEOK_CACHE_PATH", cache.dir, 1);
    expect(GEOK_CACHE("list"), 0, "2 entries");
}
END_TEST

START_TEST(verify_fails_on_a_bad_entry_until_it_is_pruned) {
    fill();
    expect(GEOK_CACHE("verify"), 0, "3 entries, 0 bad");
    const geok_path spoilt = sample_path(cache.dir, 2);
    ck_assert_int_eq(truncate(spoilt.text, 200), 0);
    expect(GEOK_CACHE("verify"), 1, spoilt.text);
    expect(GEOK_CACHE("verify", "--json"), 1, "\"bad\": 1");
    expect(GEOK_CACHE("list"), 0, "(bad");
    expect(GEOK_CACHE("prune", "--json"), 0, "\"removed\": 1");
    expect(GEOK_CACHE("verify"), 0, "2 entries, 0 bad");

    ck_assert_int_eq(chmod(cache.dir, 0777), 0);
    expect(GEOK_CACHE("verify"), 1, "GEOK_CACHE_TRUST=1");
    expect(GEOK_CACHE("list"), 0, "sample.1");
    expect(GEOK_CACHE("verify", "--cache-dir", "misspelt"), 1, "there is no folder");
}
END_TEST

START_TEST(prunes_the_least_recently_used) {
    fill();
    expect(GEOK_CACHE("verify"), 0, "0 bad"); /* which marks nothing as used */
    expect(GEOK_CACHE("prune"), 0, "removed 0 entries");
    expect(GEOK_CACHE("prune", "--max-size", "0.5k"), 0, "removed 1 entries");
    ck_assert(!has_sample(&cache, 1) && has_sample(&cache, 2) && has_sample(&layer, 3));
}
END_TEST

START_TEST(clears_only_its_own_files) {
    fill();
    const geok_cache_key key = sample_key(1);
    const geok_key_text digits = geok_key_format(&key);
    const char *const foreign[] = {
        "cache/README.md",
        "cache/v1/notes",
        "cache/v1/tmp/x.tmp",
        "cache/v1/ab/nvrtc-12.9.geok",
        "cache/v2/ab/x.geok",
        test_path("cache/v1/%.2s/%s/nvrtc-12.9.geok.bak", digits.text, digits.text)};
    for (size_t i = 0; i < GEOK_COUNT(foreign); i++)
        put_text(foreign[i], "mine");
    put_text(test_path("cache/v1/tmp/%s.lock", digits.text), "");
    put_text(sample_path(cache.dir, 9).text, "");
    set_age(sample_path(cache.dir, 9).text, -100);
    expect(GEOK_CACHE("clear"), 0, "removed 3 entries");
    for (size_t i = 0; i < GEOK_COUNT(foreign); i++)
        ck_assert_msg(file_exists(foreign[i]), "%s is gone", foreign[i]);
    ck_assert_int_eq(count_files(cache.dir, ""), GEOK_COUNT(foreign));
    ck_assert(has_sample(&layer, 3));

    expect(GEOK_CACHE("clear", "--cache-dir", layer.dir), 0, "0 entries (0 B) are left");
    ck_assert_int_eq(rmdir(layer.dir), 0);
}
END_TEST

static void assert_extracted(const char *path, int number) {
    size_t size;
    char *cubin = get_file(path, &size);
    assert_sample_cubin(cubin, size, number);
    free(cubin);
}

START_TEST(extracts_a_cubin_by_name_or_key) {
    fill();
    assert_ok(store_sample_by(&cache, 2, (geok_compiler_id){"nvcc", 13, 0}, NULL));
    expect(GEOK_CACHE("extract", "sample.3", "--arch", "9.0"), 0, "wrote sample.3.sm_90a.cubin");
    assert_extracted("sample.3.sm_90a.cubin", 3);

    const geok_cache_key key = sample_key(2);
    geok_key_text start = geok_key_format(&key);
    start.text[8] = '\0';
    expect(GEOK_CACHE("extract", start.text, "-o", "two", "--json"), 0, "\"nvcc-13.0\"");
    assert_extracted("two", 2);
    expect(GEOK_CACHE("extract", "sample.2", "--compiler", "nvrtc"), 0, "by nvrtc-12.9");
    expect(GEOK_CACHE("extract", "sample.2", "--arch", "80"), 1, "no entry fits");
    expect(GEOK_CACHE("extract", "sample.2", "-o", "no/folder"), 1, "cannot write no/folder");

    const geok_cache_key other = sample_key(4);
    char byte = 1, symbol[] = "k";
    assert_ok(geok_cache_store(&cache, &other, "sample.2", "sm_80",
                               &(geok_binary){&byte, 1, symbol, sample_compiler}, NULL));
    expect(GEOK_CACHE("extract", "sample.2"), 1, "give --arch");
    ck_assert_str_eq(GEOK_CACHE("extract", "sample.2", "--arch", "80", "-o", "-").out, "\1");
}
END_TEST

START_TEST(bad_usage_removes_nothing) {
    fill();
    expect(GEOK_CACHE("--json"), 2, "name a command");
    expect(GEOK_CACHE("purge"), 2, "\"purge\" is not");
    expect(GEOK_CACHE("clear", "some/folder"), 2, "--cache-dir");
    expect(GEOK_CACHE("clear", "--cache-dir", ""), 2, "needs a value");
    expect(GEOK_CACHE("clear", "--arch", "80"), 2, "are for extract");
    expect(GEOK_CACHE("prune", "--max-size", "lots"), 2, "is not a size");
    expect(GEOK_CACHE("extract"), 2, "name or key");
    expect(GEOK_CACHE("clear", "--help"), 0, "Usage: geok_cache");
    ck_assert(has_sample(&cache, 1) && has_sample(&cache, 2));
}
END_TEST

TEST_SUITE(tools, geok_cache) {
    ADD_TEST(lists_the_cache_and_its_layers, ON_HOST);
    ADD_TEST(verify_fails_on_a_bad_entry_until_it_is_pruned, ON_HOST);
    ADD_TEST(prunes_the_least_recently_used, ON_HOST);
    ADD_TEST(clears_only_its_own_files, ON_HOST);
    ADD_TEST(extracts_a_cubin_by_name_or_key, ON_HOST);
    ADD_TEST(bad_usage_removes_nothing, ON_HOST);
}
