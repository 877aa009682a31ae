#include "support/faults.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static fault_plan plan;
static atomic_bool armed;
static atomic_long calls;

void faults_start(fault_plan next) {
    plan = next;
    calls = 0;
    armed = true;
}

long faults_stop(void) {
    armed = false;
    return calls;
}

static bool fails(const char *call, const char *path) {
    if (!armed || strncmp(path, plan.folder, strlen(plan.folder)) != 0 ||
        (plan.call && strcmp(plan.call, call) != 0))
        return false;
    const long number = ++calls;
    if (plan.first == 0 || number < plan.first || (number > plan.first && !plan.persists))
        return false;
    if (plan.action) {
        armed = false;
        plan.action();
        armed = true;
        return false;
    }
    errno = plan.error;
    return true;
}

static bool fails_on(const char *call, int fd) {
    if (!armed)
        return false;
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && fails(call, path);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): types and parameter lists */
#define WRAP(result, name, parameters, arguments, condition, failure) \
    result __real_##name parameters;                                  \
    result __wrap_##name parameters {                                 \
        return (condition) ? (failure) : __real_##name arguments;     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
WRAP(int, stat, (const char *path, struct stat *info), (path, info), fails("stat", path), -1)
WRAP(int, fstat, (int fd, struct stat *info), (fd, info), fails_on("fstat", fd), -1)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), fails("mkdir", path), -1)
WRAP(int, rmdir, (const char *path), (path), fails("rmdir", path), -1)
WRAP(int, rename, (const char *from, const char *to), (from, to), fails("rename", to), -1)
WRAP(int, flock, (int fd, int how), (fd, how), fails_on("flock", fd), -1)
WRAP(DIR *, opendir, (const char *path), (path), fails("opendir", path), NULL)
WRAP(struct dirent *, readdir, (DIR *dir), (dir), fails_on("readdir", dirfd(dir)), NULL)
WRAP(int, futimens, (int fd, const struct timespec *times), (fd, times),
     fails_on("futimens", fd), -1)
WRAP(int, faccessat, (int at, const char *path, int mode, int flags), (at, path, mode, flags),
     fails("faccessat", path), -1)
WRAP(ssize_t, pread, (int fd, void *bytes, size_t count, off_t at), (fd, bytes, count, at),
     fails_on("pread", fd), -1)
WRAP(ssize_t, write, (int fd, const void *bytes, size_t count), (fd, bytes, count),
     fails_on("write", fd), -1)
/* Where nothing can be removed, no code could help leaving a file; so only by name. */
WRAP(int, unlink, (const char *path), (path), armed && plan.call && fails("unlink", path), -1)
/* clang-format on */

int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...) {
    va_list args;
    va_start(args, flags);
    const mode_t mode =
        (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;
    va_end(args);
    return fails("open", path) ? -1 : __real_open(path, flags, mode);
}

/* No test outlasts a power cut, and waiting for a busy disk would take minutes in all. */
int __wrap_fsync(int fd) {
    return fails_on("fsync", fd) ? -1 : 0;
}

/* As on NFS, the descriptor is closed even though the call fails. */
int __real_close(int fd);
int __wrap_close(int fd) {
    const bool failed = fails_on("close", fd);
    const int result = __real_close(fd);
    return failed ? -1 : result;
}
