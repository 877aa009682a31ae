/* Where things are in a cache, what they are called, and who may have written them.
 *
 *     <root>/v1/<key's first 2 digits>/<key>/<kind>-<major>.<minor>.geok
 *     <root>/v1/tmp/<key>.lock, <key>.<anything>.tmp
 *     <root>/v1/usage
 */
#ifndef GEOK_CACHE_LAYOUT_H
#define GEOK_CACHE_LAYOUT_H

#include <limits.h>
#include <sys/stat.h>

#include "cache/cache.h"
#include "core/error.h"

#define GEOK_CACHE_FORMAT_DIR "v1"
#define GEOK_CACHE_WORK_DIR GEOK_CACHE_FORMAT_DIR "/tmp"
#define GEOK_CACHE_LEDGER GEOK_CACHE_FORMAT_DIR "/usage"
#define GEOK_KEY_DIGITS ((size_t)2 * GEOK_SHA256_BYTES)

typedef struct geok_path {
    char text[PATH_MAX];
} geok_path;

/* A path that is too long fails with ENAMETOOLONG when it is used, and is never cut to another. */
GEOK_PRINTF(1) geok_path geok_path_of(const char *format, ...);

typedef struct geok_key_text {
    char text[GEOK_KEY_DIGITS + 1];
} geok_key_text;

geok_key_text geok_key_format(const geok_cache_key *key);

/* Reads the key that `name` starts with. */
bool geok_key_parse(const char *name, geok_cache_key *key);

geok_path geok_key_folder(const char *root, const geok_cache_key *key);
geok_path geok_entry_path(const char *root, const geok_cache_key *key, const geok_compiler_id *by);

/* Reads the compiler from an entry file's name; false for any other name. */
bool geok_entry_name_parse(const char *name, geok_compiler_id *by);

/* Positive if `a` is to be preferred: the higher version, then NVRTC. 0 if they are the same. */
int geok_compiler_id_compare(const geok_compiler_id *a, const geok_compiler_id *b);

/* Fails if a stranger could have written `path`, which is in the cache at `root`. */
geok_status geok_cache_trust(const geok_cache *cache, const char *root, const char *path,
                             const struct stat *info);

/* The same for `path` and each folder from `root` down to it, as far as they exist. A folder that
 * cannot be examined gives UNREADABLE; all being well gives HIT. */
geok_cache_outcome geok_cache_trust_folders(const geok_cache *cache, const char *root,
                                            const char *path);

/* Sets the message from errno, and yields GEOK_CACHE_UNREADABLE. */
geok_cache_outcome geok_cache_unreadable(const char *path);

#endif
