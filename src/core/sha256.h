/* SHA-256, as in FIPS 180-4. */
#ifndef GEOK_CORE_SHA256_H
#define GEOK_CORE_SHA256_H

#include <geok/base.h>

#define GEOK_SHA256_BYTES 32

/* A plain value: a copy carries on from the same point. */
typedef struct geok_sha256 {
    uint32_t state[8];
    uint64_t length;
    uint8_t block[64];
} geok_sha256;

void geok_sha256_start(geok_sha256 *hash);
void geok_sha256_add(geok_sha256 *hash, const void *bytes, size_t count);
void geok_sha256_finish(geok_sha256 *hash, uint8_t digest[GEOK_SHA256_BYTES]);

#endif
