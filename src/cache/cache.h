/* The on-disk cache of cubins; cache/README.md specifies it. Everything here is thread-safe, keeps
 * no state and logs nothing. */
#ifndef GEOK_CACHE_CACHE_H
#define GEOK_CACHE_CACHE_H

#include "core/recipe.h"
#include "core/sha256.h"

#define GEOK_CACHE_DEFAULT_MAX_SIZE ((uint64_t)1 << 30)
#define GEOK_CACHE_LOCK_WAIT_MS 20000

/* The settings. The strings stay the caller's. */
typedef struct geok_cache {
    const char *dir;     /* the writable cache, made when first written. NULL: there is none */
    bool dir_is_default; /* the user did not name it, so it is made 0700 and must be their own */
    const char *const *layers; /* read-only caches */
    size_t layer_count;
    uint64_t max_size;
    bool trust; /* accept a cache that others can write */
} geok_cache;

/* $XDG_CACHE_HOME/geok or ~/.cache/geok, for free(). NULL if neither variable is an absolute path.
 */
char *geok_cache_default_dir(void);

/* Names a kernel for one target. Under it there is an entry for each compiler that built it. */
typedef struct geok_cache_key {
    uint8_t bytes[GEOK_SHA256_BYTES];
} geok_cache_key;

/* The costly part of a key, which all targets share: about 0.2 ms for 50 KB of source. */
geok_sha256 geok_cache_seed(const geok_recipe *recipe);
geok_cache_key geok_cache_key_for(const geok_sha256 *seed, const char *target);

typedef struct geok_cache_query {
    int max_major;                   /* pass over entries of a later compiler. 0: no limit */
    const geok_compiler_id *only_by; /* accept this compiler's entry alone. NULL: any */
    bool peek;                       /* only asking: do not mark the entry as used */
} geok_cache_query;

/* A miss reports the gravest thing that the lookup met; they are in that order. From TOO_NEW on,
 * the thread's message has the path, the cause and the remedy. */
typedef enum geok_cache_outcome {
    GEOK_CACHE_HIT,
    GEOK_CACHE_ABSENT,
    GEOK_CACHE_TOO_NEW, /* there is an entry, but past max_major */
    GEOK_CACHE_DAMAGED,
    GEOK_CACHE_UNREADABLE,
    GEOK_CACHE_UNTRUSTED
} geok_cache_outcome;

typedef struct geok_cache_hit {
    geok_binary binary; /* every byte checked; for geok_binary_free() */
    uint64_t charged;   /* what it takes of max_size: 0 in a read-only layer */
} geok_cache_hit;

/* Takes the valid entry of the highest compiler version from all the caches. Needs no write access.
 * After a miss `hit` is all zero. */
geok_cache_outcome geok_cache_find(const geok_cache *cache, const geok_cache_key *key,
                                   geok_cache_query query, geok_cache_hit *hit);

/* Adds or replaces an entry in the writable cache, then evicts the least recently used others to
 * keep max_size. So a set of entries whose `charged` sum to at most max_size stays whole, and a
 * precompile whose sum is larger cannot fit. `name` and `target` are for people. Fails with
 * GEOK_ERR_CACHE, leaving no file behind. `charged` may be NULL. */
geok_status geok_cache_store(const geok_cache *cache, const geok_cache_key *key, const char *name,
                             const char *target, const geok_binary *binary, uint64_t *charged);

/* Saves work between processes: lock, look again, compile, store, unlock. */
typedef struct geok_cache_lock {
    char *path; /* NULL unless the lock is held */
    int fd;
    bool busy;        /* another holds it */
    bool unsupported; /* the file system has no locks; the thread's message says so */
} geok_cache_lock;

/* Waits at most `wait_ms`, and not past GEOK_CACHE_LOCK_WAIT_MS after the holder took it. Carry on
 * whatever the result, and unlock either way. */
geok_cache_lock geok_cache_lock_key(const geok_cache *cache, const geok_cache_key *key,
                                    int wait_ms);
void geok_cache_unlock(geok_cache_lock *lock);

/* Makes the writable cache if need be, and fails as a store would if it cannot be written. */
geok_status geok_cache_prepare(const geok_cache *cache);

typedef struct geok_cache_usage {
    size_t entries;
    uint64_t bytes;
} geok_cache_usage;

/* Counts the entry files in `root`, which is cache->dir or a layer, without reading them. A folder
 * that is not there is empty; one that is unreadable or untrusted is GEOK_ERR_CACHE. */
geok_status geok_cache_measure(const geok_cache *cache, const char *root, geok_cache_usage *usage);

#endif
