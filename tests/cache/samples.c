#include "cache/samples.h"

#include <stdio.h>

#define SYMBOL "_Z6sampleIfEvPT_"

const geok_compiler_id sample_compiler = {"nvrtc", 12, 9};

static void fill(uint8_t cubin[SAMPLE_BYTES], int number) {
    uint64_t state = (uint64_t)number;
    for (size_t i = 0; i < SAMPLE_BYTES; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        cubin[i] = (uint8_t)(state >> 56);
    }
}

geok_cache cache_at(const char *dir) {
    return (geok_cache){.dir = dir, .max_size = GEOK_CACHE_DEFAULT_MAX_SIZE};
}

geok_cache_key sample_key(int number) {
    geok_sha256 seed;
    geok_sha256_start(&seed);
    geok_sha256_add(&seed, &number, sizeof number);
    return geok_cache_key_for(&seed, "sm_90a");
}

geok_path sample_path(const char *root, int number) {
    const geok_cache_key key = sample_key(number);
    return geok_entry_path(root, &key, &sample_compiler);
}

geok_status store_sample_by(const geok_cache *cache, int number, geok_compiler_id by,
                            uint64_t *charged) {
    uint8_t cubin[SAMPLE_BYTES];
    fill(cubin, number);
    char name[32], symbol[] = SYMBOL;
    snprintf(name, sizeof name, "sample.%d", number);
    const geok_cache_key key = sample_key(number);
    return geok_cache_store(cache, &key, name, "sm_90a",
                            &(geok_binary){cubin, sizeof cubin, symbol, by}, charged);
}

geok_status store_sample(const geok_cache *cache, int number) {
    return store_sample_by(cache, number, sample_compiler, NULL);
}

void assert_sample_cubin(const void *cubin, size_t size, int number) {
    uint8_t expected[SAMPLE_BYTES];
    fill(expected, number);
    if (size != sizeof expected || memcmp(cubin, expected, size) != 0)
        ck_abort_msg("sample %d came back with other bytes", number);
}

geok_cache_outcome find_sample_by(const geok_cache *cache, int number, geok_cache_query query,
                                  geok_compiler_id *by) {
    const geok_cache_key key = sample_key(number);
    geok_cache_hit hit;
    const geok_cache_outcome outcome = geok_cache_find(cache, &key, query, &hit);
    if (outcome == GEOK_CACHE_HIT)
        assert_sample_cubin(hit.binary.cubin, hit.binary.size, number);
    if (outcome == GEOK_CACHE_HIT ? strcmp(hit.binary.symbol, SYMBOL) != 0
                                  : hit.binary.cubin != NULL)
        ck_abort_msg("sample %d came back with another symbol, or with bytes after a miss", number);
    if (by)
        *by = hit.binary.compiler;
    geok_binary_free(&hit.binary);
    return outcome;
}

geok_cache_outcome find_sample(const geok_cache *cache, int number) {
    return find_sample_by(cache, number, (geok_cache_query){0}, NULL);
}

bool has_sample(const geok_cache *cache, int number) {
    return find_sample_by(cache, number, (geok_cache_query){.peek = true}, NULL) == GEOK_CACHE_HIT;
}
