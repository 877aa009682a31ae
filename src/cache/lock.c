/* A lock per key, by flock(), which the kernel drops when its holder dies. The holder removes the
 * file as it lets go, so a lock counts only if its file is still the one at the path. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#include "cache/layout.h"

#define POLL_MS 5
/* A new holder of a dead process's file needs a moment to set its time. */
#define GRACE_MS 200

/* From BROKEN on, waiting would not help. */
typedef enum attempt {
    TAKEN,
    BUSY,
    OVERDUE,
    GONE,
    BROKEN,
    UNSUPPORTED
} attempt;

static attempt try_lock(int fd, const char *path) {
    const bool locked = flock(fd, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno != EWOULDBLOCK && errno != EINTR)
        return errno == ENOLCK || errno == ENOSYS || errno == ENOTSUP || errno == EINVAL
                   ? UNSUPPORTED
                   : BROKEN;
    struct stat held, named;
    if (fstat(fd, &held) != 0 || stat(path, &named) != 0)
        return errno == ENOENT || errno == ESTALE ? GONE : BROKEN;
    if (held.st_ino != named.st_ino)
        return GONE;
    if (locked)
        return TAKEN;
    return held.st_mtime < time(NULL) - GEOK_CACHE_LOCK_WAIT_MS / 1000 ? OVERDUE : BUSY;
}

/* Leaves the file open only if it is TAKEN. */
static attempt open_and_lock(const char *path, int *fd) {
    *fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (*fd < 0 && errno == EACCES) /* another user's */
        return BROKEN;
    const attempt result = *fd < 0 ? BROKEN : try_lock(*fd, path);
    if (result >= BROKEN) /* where locks fail, no holder will remove it */
        unlink(path);
    if (result != TAKEN && *fd >= 0)
        close(*fd);
    return result;
}

geok_cache_lock geok_cache_lock_key(const geok_cache *cache, const geok_cache_key *key,
                                    int wait_ms) {
    geok_cache_lock lock = {.fd = -1};
    char *path = NULL;
    if (geok_cache_prepare(cache) == GEOK_OK)
        path = strdup(geok_path_of("%s/" GEOK_CACHE_WORK_DIR "/%s.lock", cache->dir,
                                   geok_key_format(key).text)
                          .text);
    if (!path)
        return lock;
    const uint64_t start = uv_hrtime();
    for (;;) {
        int fd;
        const attempt result = open_and_lock(path, &fd);
        if (result == TAKEN) {
            futimens(fd, NULL);
            return (geok_cache_lock){.path = path, .fd = fd};
        }
        const int64_t waited_ms = (int64_t)((uv_hrtime() - start) / 1000000);
        if (result >= BROKEN || waited_ms >= wait_ms ||
            (result == OVERDUE && waited_ms >= GRACE_MS)) {
            free(path);
            lock.busy = result < BROKEN;
            lock.unsupported = result == UNSUPPORTED;
            if (lock.unsupported)
                geok_set_error("the file system of the cache %.1000s has no working file locks",
                               cache->dir);
            return lock;
        }
        uv_sleep(POLL_MS);
    }
}

void geok_cache_unlock(geok_cache_lock *lock) {
    if (lock->path) {
        unlink(lock->path);
        flock(lock->fd, LOCK_UN); /* closing would not do: a forked child shares the lock */
        close(lock->fd);
        free(lock->path);
    }
    *lock = (geok_cache_lock){.fd = -1};
}
