#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#include "cache/samples.h"
#include "support/faults.h"

static const char *found_by(const geok_cache *cache, geok_cache_query query) {
    static char text[32];
    geok_compiler_id by;
    if (find_sample_by(cache, 1, query, &by) != GEOK_CACHE_HIT)
        return "a miss";
    snprintf(text, sizeof text, "%s %d.%d", by.kind, by.major, by.minor);
    return text;
}

START_TEST(a_lookup_makes_nothing) {
    const geok_cache cache = cache_at(test_path("none"));
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_ABSENT);
    ck_assert(!file_exists(cache.dir));
    ck_assert_int_eq(find_sample(&(geok_cache){0}, 1), GEOK_CACHE_ABSENT);
}
END_TEST

START_TEST(takes_the_newest_compiler_that_the_driver_loads) {
    const geok_cache layer = cache_at(test_path("layer"));
    geok_cache cache = cache_at(test_path("own"));
    cache.layers = &layer.dir;
    cache.layer_count = 1;
    const geok_compiler_id nvcc = {"nvcc", 12, 10};
    assert_ok(store_sample_by(&cache, 1, (geok_compiler_id){"nvrtc", 12, 9}, NULL));
    assert_ok(store_sample_by(&cache, 1, nvcc, NULL));
    assert_ok(store_sample_by(&layer, 1, (geok_compiler_id){"nvrtc", 12, 10}, NULL));
    assert_ok(store_sample_by(&layer, 1, (geok_compiler_id){"nvcc", 13, 0}, NULL));

    ck_assert_str_eq(found_by(&cache, (geok_cache_query){0}), "nvcc 13.0");
    ck_assert_str_eq(found_by(&cache, (geok_cache_query){.max_major = 12}), "nvrtc 12.10");
    ck_assert_str_eq(found_by(&cache, (geok_cache_query){.only_by = &nvcc}), "nvcc 12.10");
    ck_assert_str_eq(found_by(&layer, (geok_cache_query){.only_by = &nvcc}), "a miss");

    const geok_cache_key key = sample_key(1);
    put_text(geok_entry_path(layer.dir, &key, &(geok_compiler_id){"nvrtc", 12, 10}).text, "spoilt");
    ck_assert_str_eq(found_by(&cache, (geok_cache_query){.max_major = 12}), "nvcc 12.10");
}
END_TEST

START_TEST(takes_the_newest_of_very_many_compilers) {
    const geok_cache cache = cache_at(test_folder());
    for (int i = 0; i < 50; i++)
        assert_ok(store_sample_by(&cache, 1, (geok_compiler_id){"nvrtc", 13, i * 7 % 50}, NULL));
    ck_assert_str_eq(found_by(&cache, (geok_cache_query){0}), "nvrtc 13.49");
    ck_assert_int_eq(find_sample_by(&cache, 1, (geok_cache_query){.max_major = 12}, NULL),
                     GEOK_CACHE_TOO_NEW);
    assert_contains(geok_last_error(), "by nvrtc 13.");
    assert_contains(geok_last_error(), "--cuda 12");
}
END_TEST

START_TEST(a_moved_cache_still_hits) {
    const geok_cache before = cache_at(test_path("a b/кэш $HOME 'x'/%%s"));
    const geok_cache after = cache_at(test_path("déplacé"));
    assert_ok(store_sample(&before, 1));
    ck_assert_int_eq(find_sample(&before, 1), GEOK_CACHE_HIT);
    ck_assert_int_eq(rename(before.dir, after.dir), 0);
    ck_assert_int_eq(find_sample(&after, 1), GEOK_CACHE_HIT);
}
END_TEST

START_TEST(a_layer_is_neither_written_nor_charged) {
    const geok_cache layer = cache_at(test_folder());
    uint64_t charged = 0;
    assert_ok(store_sample_by(&layer, 1, sample_compiler, &charged));
    const geok_path path = sample_path(layer.dir, 1);
    set_age(path.text, 1000);
    struct stat before, after;
    ck_assert_int_eq(stat(path.text, &before), 0);
    ck_assert_uint_eq(charged, (uint64_t)before.st_size);

    const geok_cache_key key = sample_key(1);
    const geok_cache caches[] = {{.layers = &layer.dir, .layer_count = 1}, layer};
    for (size_t writable = 0; writable < 2; writable++) {
        geok_cache_hit hit;
        ck_assert_int_eq(geok_cache_find(&caches[writable], &key, (geok_cache_query){0}, &hit),
                         GEOK_CACHE_HIT);
        ck_assert_uint_eq(hit.charged, writable ? charged : 0);
        ck_assert_int_eq(stat(path.text, &after), 0);
        ck_assert_int_eq(after.st_mtime != before.st_mtime, writable);
        geok_binary_free(&hit.binary);
    }
}
END_TEST

START_TEST(a_path_that_is_too_long_is_refused) {
    static char dir[2 * PATH_MAX];
    const size_t length = _i == 0 ? PATH_MAX - 40 : sizeof dir - 1;
    const size_t start = (size_t)snprintf(dir, sizeof dir, "%s", test_folder());
    memset(dir + start, '/', length - start);
    const geok_cache cache = cache_at(dir);
    assert_fails(store_sample(&cache, 1), GEOK_ERR_CACHE, "too long");
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_UNREADABLE);
    ck_assert_int_eq(count_files(test_folder(), ""), 0);
}
END_TEST

static uint64_t time_lookups(const geok_cache *cache, int entries, int round) {
    const uint64_t start = uv_hrtime();
    for (int i = 0; i < 20; i++)
        if (find_sample(cache, (round * 20 + i) * 7919 % entries) != GEOK_CACHE_HIT)
            ck_abort_msg("%s", geok_last_error());
    return uv_hrtime() - start;
}

START_TEST(a_lookup_among_ten_thousand_costs_as_among_ten) {
    const int counts[2] = {10, 10000};
    geok_cache caches[2];
    long calls[2];
    uint64_t best[2] = {UINT64_MAX, UINT64_MAX};
    for (int c = 0; c < 2; c++) {
        caches[c] = cache_at(test_path("%d", counts[c]));
        for (int i = 0; i < counts[c]; i++)
            if (store_sample(&caches[c], i) != GEOK_OK)
                ck_abort_msg("%s", geok_last_error());
        faults_start((fault_plan){.folder = caches[c].dir});
        ck_assert_int_eq(find_sample(&caches[c], 1), GEOK_CACHE_HIT);
        calls[c] = faults_stop();
    }
    ck_assert_int_eq(calls[1], calls[0]);
    /* The best of many short rounds is one that nothing interrupted. */
    for (int round = 0; round < 100; round++)
        for (int c = 0; c < 2; c++) {
            const uint64_t time = time_lookups(&caches[c], counts[c], round);
            best[c] = time < best[c] ? time : best[c];
        }
    printf("a lookup takes %.1f us among 10 entries, and %.1f us among 10,000\n",
           (double)best[0] / 20e3, (double)best[1] / 20e3);
    ck_assert_uint_le(best[1], 2 * best[0]);
}
END_TEST

TEST_SUITE(cache, find) {
    ADD_TEST(a_lookup_makes_nothing, ON_HOST);
    ADD_TEST(takes_the_newest_compiler_that_the_driver_loads, ON_HOST);
    ADD_TEST(takes_the_newest_of_very_many_compilers, ON_HOST);
    ADD_TEST(a_moved_cache_still_hits, ON_HOST);
    ADD_TEST(a_layer_is_neither_written_nor_charged, ON_HOST);
    ADD_LOOP(a_path_that_is_too_long_is_refused, ON_HOST, 2);
    ADD_TEST(a_lookup_among_ten_thousand_costs_as_among_ten, ON_HOST | SLOW);
}
