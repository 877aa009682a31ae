#include <stdlib.h>
#include <unistd.h>

#include "cache/files.h"
#include "cache/samples.h"
#include "support/faults.h"

/* Samples from this number on have names, and so files, of one size. */
#define FIRST 1000

static geok_cache_usage usage_of(const geok_cache *cache) {
    geok_cache_usage usage;
    assert_ok(geok_cache_measure(cache, cache->dir, &usage));
    return usage;
}

/* A cache that `count` samples fill exactly, the first of them the least recently used. */
static geok_cache full_cache(int count, int youngest_age) {
    geok_cache cache = cache_at(test_folder());
    for (int i = 0; i < count; i++) {
        assert_ok(store_sample(&cache, FIRST + i));
        set_age(sample_path(cache.dir, FIRST + i).text, youngest_age + count - i);
    }
    cache.max_size = usage_of(&cache).bytes;
    return cache;
}

START_TEST(the_least_recently_used_goes_first) {
    const geok_cache cache = full_cache(4, 10);
    ck_assert_int_eq(find_sample(&cache, FIRST), GEOK_CACHE_HIT);
    ck_assert(has_sample(&cache, FIRST + 1)); /* only asking does not save it */
    assert_ok(store_sample(&cache, FIRST + 4));
    for (int i = 0; i <= 4; i++)
        ck_assert_int_eq(has_sample(&cache, FIRST + i), i != 1);
    const geok_cache_key evicted = sample_key(FIRST + 1);
    ck_assert(!file_exists(geok_key_folder(cache.dir, &evicted).text));
}
END_TEST

START_TEST(the_cap_holds_after_every_store_and_a_set_that_fits_stays_whole) {
    const geok_cache cache = full_cache(40, 100000);
    for (int i = 40; i < 80; i++) {
        assert_ok(store_sample(&cache, FIRST + i));
        ck_assert_uint_le(usage_of(&cache).bytes, cache.max_size);
    }
    for (int i = 0; i < 80; i++)
        ck_assert_int_eq(has_sample(&cache, FIRST + i), i >= 40);
}
END_TEST

START_TEST(the_new_entry_stays_when_clocks_disagree) {
    const geok_cache cache = full_cache(3, -100000);
    assert_ok(store_sample(&cache, FIRST + 3));
    ck_assert(has_sample(&cache, FIRST + 3) && !has_sample(&cache, FIRST));
}
END_TEST

START_TEST(an_entry_larger_than_the_cap_evicts_nothing) {
    geok_cache cache = full_cache(1, 0);
    cache.max_size--;
    assert_fails(store_sample(&cache, FIRST + 1), GEOK_ERR_CACHE, "GEOK_CACHE_MAX_SIZE");
    ck_assert(has_sample(&cache, FIRST));
}
END_TEST

START_TEST(a_spoilt_ledger_leads_to_a_new_count) {
    static const char *const ledgers[] = {
        NULL, "", "junk\n", "0 0\n", "0 5\nx\n", "0\n", "18446744073709551615 5\n"};
    const geok_cache cache = full_cache(20, 0);
    for (size_t i = 0; i < GEOK_COUNT(ledgers); i++) {
        if (ledgers[i])
            put_text(test_path("v1/usage"), ledgers[i]);
        else
            ck_assert_int_eq(unlink(test_path("v1/usage")), 0);
        assert_ok(store_sample(&cache, FIRST + 20 + (int)i));
        ck_assert_uint_eq(usage_of(&cache).entries, 20);
    }
}
END_TEST

START_TEST(entries_copied_in_by_hand_are_noticed) {
    geok_cache cache = full_cache(8, 0);
    cache.max_size *= 2;
    static const char large[1 << 16];
    put_file(sample_path(cache.dir, 1).text, large, sizeof large);
    for (int i = 0; i < 3; i++)
        assert_ok(store_sample(&cache, FIRST + 8 + i));
    ck_assert_uint_le(usage_of(&cache).bytes, cache.max_size);
}
END_TEST

/* Counting the cache at each store would open 400 * 400 / 2 folders, and then 400 more for each. */
START_TEST(stores_do_not_count_the_whole_cache_each_time) {
    faults_start((fault_plan){.folder = test_folder(), .call = "opendir"});
    const geok_cache cache = full_cache(400, 100000);
    ck_assert_int_lt(faults_stop(), 400L * 15);
    faults_start((fault_plan){.folder = test_folder(), .call = "opendir"});
    for (int i = 400; i < 550; i++)
        assert_ok(store_sample(&cache, FIRST + i));
    ck_assert_int_lt(faults_stop(), 150L * 25);
}
END_TEST

START_TEST(a_store_sweeps_old_leftovers_alone) {
    const geok_cache cache = cache_at(test_folder());
    const geok_cache_key key = sample_key(7);
    const geok_key_text digits = geok_key_format(&key);
    const char *old[] = {test_path("v1/tmp/%s.lock", digits.text),
                         test_path("v1/tmp/%s.1-2.tmp", digits.text), test_path("v1/tmp/notes.tmp"),
                         test_path("v1/tmp/%s.txt", digits.text)};
    for (size_t i = 0; i < GEOK_COUNT(old); i++) {
        put_text(old[i], "");
        set_age(old[i], GEOK_CACHE_LEFTOVER_SECONDS + 5);
    }
    const char *fresh = test_path("v1/tmp/%s.3-4.tmp", digits.text);
    put_text(fresh, "");
    assert_ok(store_sample(&cache, 1));
    for (size_t i = 0; i < GEOK_COUNT(old); i++)
        ck_assert_int_eq(file_exists(old[i]), i >= 2);
    ck_assert(file_exists(fresh));
}
END_TEST

TEST_SUITE(cache, evict) {
    ADD_TEST(the_least_recently_used_goes_first, ON_HOST);
    ADD_TEST(the_cap_holds_after_every_store_and_a_set_that_fits_stays_whole, ON_HOST);
    ADD_TEST(the_new_entry_stays_when_clocks_disagree, ON_HOST);
    ADD_TEST(an_entry_larger_than_the_cap_evicts_nothing, ON_HOST);
    ADD_TEST(a_spoilt_ledger_leads_to_a_new_count, ON_HOST);
    ADD_TEST(entries_copied_in_by_hand_are_noticed, ON_HOST);
    ADD_TEST(stores_do_not_count_the_whole_cache_each_time, ON_HOST);
    ADD_TEST(a_store_sweeps_old_leftovers_alone, ON_HOST);
}
