/* Made-up entries for the cache's tests. Each number has its own key and bytes. */
#ifndef GEOK_TESTS_CACHE_SAMPLES_H
#define GEOK_TESTS_CACHE_SAMPLES_H

#include "cache/layout.h"
#include "support/files.h"

#define SAMPLE_BYTES 300 /* of a cubin, which does not compress */

extern const geok_compiler_id sample_compiler;

geok_cache cache_at(const char *dir);
geok_cache_key sample_key(int number);
geok_path sample_path(const char *root, int number);

/* Its name is "sample.<number>", and its target sm_90a. */
geok_status store_sample_by(const geok_cache *cache, int number, geok_compiler_id by,
                            uint64_t *charged);
geok_status store_sample(const geok_cache *cache, int number);

/* On a hit it checks the bytes, and tells whose they are unless `by` is NULL. */
geok_cache_outcome find_sample_by(const geok_cache *cache, int number, geok_cache_query query,
                                  geok_compiler_id *by);
geok_cache_outcome find_sample(const geok_cache *cache, int number);

/* Whether it is there, without marking it as used. */
bool has_sample(const geok_cache *cache, int number);

void assert_sample_cubin(const void *cubin, size_t size, int number);

#endif
