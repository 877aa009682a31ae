/* Modes, owners, and where the cache is by default. */
#include <stdlib.h>
#include <unistd.h>

#include "cache/samples.h"
#include "support/process.h"

static void assert_default_dir(const char *expected) {
    char *dir = geok_cache_default_dir();
    ck_assert_pstr_eq(dir, expected);
    free(dir);
}

START_TEST(the_default_follows_xdg_and_then_home) {
    setenv("HOME", "/home/a", 1);
    setenv("XDG_CACHE_HOME", "/x", 1);
    assert_default_dir("/x/geok");
    setenv("XDG_CACHE_HOME", "relative", 1);
    assert_default_dir("/home/a/.cache/geok");
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", "", 1);
    assert_default_dir(NULL);
    unsetenv("HOME");
    assert_default_dir(NULL);
    assert_fails(store_sample(&(geok_cache){0}, 1), GEOK_ERR_CACHE, "GEOK_CACHE_DIR");
}
END_TEST

/* The entry, and then each folder above it up to the root. */
#define LEVELS 5
static geok_path level_of(const char *root, int level) {
    geok_path path = sample_path(root, 1);
    while (level-- > 0)
        *strrchr(path.text, '/') = '\0';
    return path;
}

START_TEST(only_the_default_root_is_private) {
    const mode_t masks[] = {0, 022, 027};
    umask(masks[_i]);
    for (int is_default = 0; is_default < 2; is_default++) {
        geok_cache cache = cache_at(test_path("%d/geok", is_default));
        cache.dir_is_default = is_default;
        assert_ok(store_sample(&cache, 1));
        for (int level = 0; level < LEVELS; level++) {
            const unsigned mode = level == 0                          ? 0644
                                  : level == LEVELS - 1 && is_default ? 0700
                                                                      : 0755;
            ck_assert_uint_eq(file_mode(level_of(cache.dir, level).text), mode & ~masks[_i]);
        }
    }
}
END_TEST

START_TEST(nothing_world_writable_is_loaded_unless_trusted) {
    geok_cache cache = cache_at(test_path("cache"));
    assert_ok(store_sample(&cache, 1));
    const geok_path path = level_of(cache.dir, _i);
    ck_assert_int_eq(chmod(path.text, 0775), 0);
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_HIT);

    ck_assert_int_eq(chmod(path.text, 01777), 0);
    ck_assert_int_eq(find_sample(&(geok_cache){.layers = &cache.dir, .layer_count = 1}, 1),
                     GEOK_CACHE_UNTRUSTED);
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_UNTRUSTED);
    assert_contains(geok_last_error(), geok_path_of("%s is world-writable", path.text).text);
    assert_contains(geok_last_error(), "GEOK_CACHE_TRUST=1");
    geok_cache_usage usage;
    if (_i >= LEVELS - 2)
        assert_fails(geok_cache_measure(&cache, cache.dir, &usage), GEOK_ERR_CACHE,
                     "world-writable");
    if (_i > 0)
        assert_fails(store_sample(&cache, 1), GEOK_ERR_CACHE, "world-writable");

    cache.trust = true;
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_HIT);
    assert_ok(store_sample(&cache, 1));
}
END_TEST

START_TEST(an_untrusted_cache_does_not_hide_a_trusted_one) {
    const geok_cache layer = cache_at(test_path("layer"));
    geok_cache cache = cache_at(test_path("open"));
    assert_ok(store_sample(&layer, 1));
    assert_ok(store_sample_by(&cache, 1, (geok_compiler_id){"nvrtc", 13, 0}, NULL));
    ck_assert_int_eq(chmod(cache.dir, 0777), 0);
    cache.layers = &layer.dir;
    cache.layer_count = 1;
    geok_compiler_id by;
    ck_assert_int_eq(find_sample_by(&cache, 1, (geok_cache_query){0}, &by), GEOK_CACHE_HIT);
    ck_assert_int_eq(by.major, sample_compiler.major);
}
END_TEST

START_TEST(another_users_cache_has_to_be_named) {
    geok_cache cache = cache_at("/cache");
    const struct stat strangers = {.st_mode = 0755, .st_uid = geteuid() + 1},
                      roots = {.st_mode = 0755};
    assert_ok(geok_cache_trust(&cache, cache.dir, cache.dir, &strangers));
    cache.dir_is_default = true;
    assert_fails(geok_cache_trust(&cache, cache.dir, cache.dir, &strangers), GEOK_ERR_CACHE,
                 "belongs to user");
    assert_ok(geok_cache_trust(&cache, cache.dir, cache.dir, &roots));
    assert_ok(geok_cache_trust(&cache, "/layer", "/layer", &strangers));
}
END_TEST

START_TEST(another_user_reads_what_it_cannot_write) {
    const geok_cache cache = cache_at(test_path("image"));
    assert_ok(store_sample(&cache, 1));
    ck_assert_int_eq(chmod(test_path("image/v1/tmp"), 0555), 0);
    drop_privileges();
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_HIT);
    assert_fails(geok_cache_prepare(&cache), GEOK_ERR_CACHE, "Permission denied");
    assert_fails(store_sample(&cache, 2), GEOK_ERR_CACHE, "GEOK_CACHE_DIR");
}
END_TEST

START_TEST(an_unreadable_entry_is_reported_as_such) {
    const geok_cache cache = cache_at(test_path("image"));
    assert_ok(store_sample(&cache, 1));
    const geok_path path = level_of(cache.dir, _i);
    ck_assert_int_eq(chmod(path.text, 0), 0);
    drop_privileges();
    ck_assert_int_eq(find_sample(&cache, 1), GEOK_CACHE_UNREADABLE);
    assert_contains(geok_last_error(), "Permission denied");
    geok_cache_usage usage;
    if (_i > 0)
        assert_fails(geok_cache_measure(&cache, cache.dir, &usage), GEOK_ERR_CACHE,
                     "Permission denied");
    chmod(path.text, 0755); /* a runner that is not root could not remove it */
}
END_TEST

TEST_SUITE(cache, trust) {
    ADD_TEST(the_default_follows_xdg_and_then_home, ON_HOST);
    ADD_LOOP(only_the_default_root_is_private, ON_HOST, 3);
    ADD_LOOP(nothing_world_writable_is_loaded_unless_trusted, ON_HOST, LEVELS);
    ADD_TEST(an_untrusted_cache_does_not_hide_a_trusted_one, ON_HOST);
    ADD_TEST(another_users_cache_has_to_be_named, ON_HOST);
    ADD_TEST(another_user_reads_what_it_cannot_write, ON_HOST);
    ADD_LOOP(an_unreadable_entry_is_reported_as_such, ON_HOST, LEVELS);
}
