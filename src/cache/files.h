/* A cache's files one by one, for eviction and for the geok_cache tool. */
#ifndef GEOK_CACHE_FILES_H
#define GEOK_CACHE_FILES_H

#include "cache/entry.h"

/* An entry file, by its name alone. */
typedef struct geok_cache_file {
    geok_cache_key key;
    geok_compiler_id compiler;
    uint64_t size;
    int64_t used_ns; /* when it was last stored or loaded, since 1970 */
} geok_cache_file;

typedef struct geok_cache_files {
    geok_cache_file *items; /* for free() */
    size_t count;
    uint64_t bytes;
} geok_cache_files;

/* Lists the entry files in `root`, in no order. If a folder cannot be read it fails, but still
 * lists those in the others. */
geok_status geok_cache_list(const char *root, geok_cache_files *files);

/* Reads and checks the entry that file's key and compiler name, and fills in file->size. After a
 * hit, entry->binary is the caller's. With `mark`, it becomes the most recently used. */
geok_cache_outcome geok_cache_read(const geok_cache *cache, const char *root, geok_cache_file *file,
                                   bool mark, geok_entry *entry);

/* Removes an entry file, and its folder if that empties it. */
geok_status geok_cache_remove(const char *root, const geok_cache_file *file);

/* Removes the least recently used entries from cache->dir until it fits max_size, and adds them to
 * `removed`. */
geok_status geok_cache_evict(const geok_cache *cache, geok_cache_usage *removed);

/* Accounts for an entry that was just stored in cache->dir, and evicts others if need be. */
void geok_cache_charge(const geok_cache *cache, const geok_cache_file *stored);

/* No live process holds on to a temporary or lock file for this long. */
#define GEOK_CACHE_LEFTOVER_SECONDS 3600

/* Removes the temporary and lock files that are at least that old, and tells how many. */
size_t geok_cache_sweep(const char *root, int age_seconds);

/* Removes the ledger and the folders of geok's that are empty. `root` itself stays. */
void geok_cache_tidy(const char *root);

#endif
