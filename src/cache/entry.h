/* The bytes of an entry file, as cache/README.md specifies them. */
#ifndef GEOK_CACHE_ENTRY_H
#define GEOK_CACHE_ENTRY_H

#include "cache/cache.h"

#define GEOK_ENTRY_HEADER_BYTES 96
#define GEOK_ENTRY_MAX_CUBIN ((size_t)256 << 20)
#define GEOK_ENTRY_MAX_SYMBOL 65535
#define GEOK_ENTRY_MAX_NAME 255 /* a longer one is cut, since it is only a label */

typedef struct geok_entry {
    geok_cache_key key;
    char target[16];
    char name[GEOK_ENTRY_MAX_NAME + 1];
    geok_binary binary;
} geok_entry;

/* Gives the file's bytes, for free(). */
geok_status geok_entry_encode(const geok_entry *entry, uint8_t **bytes, size_t *size);

/* These two return what is wrong, in a few words, or NULL. */

/* Whether a file of `size` bytes that starts with `header` is worth reading: it is as long as the
 * header says, and within the limits. */
const char *geok_entry_check_header(const uint8_t *header, uint64_t size);

/* Checks every byte. After a success, entry->binary is the caller's to free. */
const char *geok_entry_decode(const uint8_t *bytes, size_t size, geok_entry *entry);

/* What geok_entry_decode() returns when the fault is not the entry's. */
extern const char geok_entry_no_memory[];

#endif
