/* Storing: write a temporary file, fsync, rename. A reader sees a whole entry or none. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#include "cache/files.h"
#include "cache/layout.h"
#include "core/file.h"
#include "core/size.h"

/* Another process may evict a folder, or delete the whole cache, between two steps of a store. */
static bool worth_retrying(int attempt) {
    return attempt < 4 && (errno == ENOENT || errno == EEXIST || errno == ESTALE);
}

static geok_status cannot_write(const geok_cache *cache) {
    return GEOK_FAIL(GEOK_ERR_CACHE,
                     "cannot write to the cache %.1000s: %s; name a folder that can be written, "
                     "in GEOK_CACHE_DIR or with a tool's --cache-dir",
                     cache->dir, geok_errno_text());
}

/* `path` is in the cache. */
static bool make_folders_above(const geok_cache *cache, const char *path) {
    return geok_make_parents(geok_path_of("%s/", cache->dir).text,
                             cache->dir_is_default ? 0700 : 0755) &&
           geok_make_parents(path, 0755);
}

static geok_status check_trusted(const geok_cache *cache, const char *folder) {
    switch (geok_cache_trust_folders(cache, cache->dir, folder)) {
    case GEOK_CACHE_HIT:
        return GEOK_OK;
    case GEOK_CACHE_UNREADABLE:
        return cannot_write(cache);
    default:
        return GEOK_ERR_CACHE;
    }
}

geok_status geok_cache_prepare(const geok_cache *cache) {
    if (!cache->dir)
        return GEOK_FAIL(GEOK_ERR_CACHE,
                         "there is no cache to write to, since neither XDG_CACHE_HOME nor HOME "
                         "is an absolute path; name one in GEOK_CACHE_DIR");
    const geok_path work = geok_path_of("%s/" GEOK_CACHE_WORK_DIR "/", cache->dir);
    GEOK_TRY(check_trusted(cache, work.text));
    for (int attempt = 1; !make_folders_above(cache, work.text) ||
                          faccessat(AT_FDCWD, work.text, W_OK, AT_EACCESS) != 0;
         attempt++)
        if (!worth_retrying(attempt))
            return cannot_write(cache);
    return GEOK_OK;
}

static bool fill_and_close(int fd, const uint8_t *bytes, size_t size) {
    /* Some file systems have no fsync; the checksum covers for them. */
    if (geok_write_all(fd, bytes, size) && (fsync(fd) == 0 || errno == EINVAL || errno == ENOTSUP))
        return close(fd) == 0;
    const int cause = errno;
    close(fd);
    errno = cause;
    return false;
}

static bool publish(const geok_cache *cache, const geok_cache_file *file, const uint8_t *bytes) {
    const geok_path path = geok_entry_path(cache->dir, &file->key, &file->compiler);
    const geok_path temporary =
        geok_path_of("%s/" GEOK_CACHE_WORK_DIR "/%s.%d-%" PRIx64 ".tmp", cache->dir,
                     geok_key_format(&file->key).text, (int)getpid(), uv_hrtime());
    if (!make_folders_above(cache, temporary.text))
        return false;
    const int fd = open(temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return false;
    if (fill_and_close(fd, bytes, file->size) && make_folders_above(cache, path.text) &&
        rename(temporary.text, path.text) == 0)
        return true;
    const int cause = errno;
    unlink(temporary.text);
    rmdir(geok_key_folder(cache->dir, &file->key).text);
    errno = cause;
    return false;
}

static geok_status store_bytes(const geok_cache *cache, const geok_cache_file *file,
                               const char *name, const uint8_t *bytes) {
    if (file->size > cache->max_size)
        return GEOK_FAIL(
            GEOK_ERR_CACHE,
            "%s takes %s, more than the cache's whole cap of %s; raise GEOK_CACHE_MAX_SIZE", name,
            geok_size_format(file->size).text, geok_size_format(cache->max_size).text);
    for (int attempt = 1; !publish(cache, file, bytes); attempt++)
        if (!worth_retrying(attempt))
            return cannot_write(cache);
    geok_cache_charge(cache, file);
    geok_cache_sweep(cache->dir, GEOK_CACHE_LEFTOVER_SECONDS);
    return GEOK_OK;
}

geok_status geok_cache_store(const geok_cache *cache, const geok_cache_key *key, const char *name,
                             const char *target, const geok_binary *binary, uint64_t *charged) {
    GEOK_TRY(geok_cache_prepare(cache));
    GEOK_TRY(check_trusted(cache, geok_key_folder(cache->dir, key).text));
    geok_entry entry = {.key = *key, .binary = *binary};
    snprintf(entry.name, sizeof entry.name, "%s", name);
    snprintf(entry.target, sizeof entry.target, "%s", target);
    uint8_t *bytes;
    size_t size;
    GEOK_TRY(geok_entry_encode(&entry, &bytes, &size));
    const geok_cache_file file = {.key = *key, .compiler = binary->compiler, .size = size};
    const geok_status status = store_bytes(cache, &file, entry.name, bytes);
    free(bytes);
    if (status == GEOK_OK && charged)
        *charged = size;
    return status;
}
