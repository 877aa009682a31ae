/* Keys. Changing what is hashed, or how, orphans every cache that was ever stored. */
#include <string.h>

#include "cache/cache.h"

static void add_number(geok_sha256 *hash, uint64_t number) {
    uint8_t bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(number >> 8 * i);
    geok_sha256_add(hash, bytes, sizeof bytes);
}

static void add_string(geok_sha256 *hash, const char *string) {
    const size_t length = strlen(string);
    add_number(hash, length);
    geok_sha256_add(hash, string, length);
}

/* The source's own name is left out: it is often a path, and no #include is resolved against it. */
geok_sha256 geok_cache_seed(const geok_recipe *recipe) {
    const geok_program *program = recipe->program;
    geok_sha256 hash;
    geok_sha256_start(&hash);
    add_string(&hash, program->source.text);
    add_number(&hash, program->header_count);
    for (size_t i = 0; i < program->header_count; i++) {
        add_string(&hash, program->headers[i].name);
        add_string(&hash, program->headers[i].text);
    }
    add_string(&hash, recipe->entry);
    add_number(&hash, recipe->option_count);
    for (size_t i = 0; i < recipe->option_count; i++)
        add_string(&hash, recipe->options[i]);
    return hash;
}

geok_cache_key geok_cache_key_for(const geok_sha256 *seed, const char *target) {
    geok_sha256 hash = *seed;
    add_string(&hash, target);
    geok_cache_key key;
    geok_sha256_finish(&hash, key.bytes);
    return key;
}
