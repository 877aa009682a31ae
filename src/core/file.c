#include "core/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ssize_t geok_read_at(int fd, void *bytes, size_t count, off_t offset) {
    size_t done = 0;
    while (done < count) {
        const ssize_t got = pread(fd, (char *)bytes + done, count - done, offset + (off_t)done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}

bool geok_write_all(int fd, const void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        const ssize_t put = write(fd, (const char *)bytes + done, count - done);
        if (put < 0 && errno != EINTR)
            return false;
        done += put > 0 ? (size_t)put : 0;
    }
    return true;
}

char *geok_read_fd(int fd, size_t *size) {
    struct stat info;
    char *bytes = fstat(fd, &info) == 0 ? malloc((size_t)info.st_size + 1) : NULL;
    const ssize_t count = bytes ? geok_read_at(fd, bytes, (size_t)info.st_size, 0) : -1;
    if (count < 0) {
        free(bytes);
        return NULL;
    }
    bytes[count] = '\0';
    if (size)
        *size = (size_t)count;
    return bytes;
}

char *geok_read_file(const char *path, size_t *size) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    char *bytes = geok_read_fd(fd, size);
    close(fd);
    return bytes;
}

bool geok_write_file(const char *path, const void *bytes, size_t count) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        return false;
    const bool written = geok_write_all(fd, bytes, count);
    return close(fd) == 0 && written;
}

bool geok_make_parents(const char *path, mode_t mode) {
    const char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return true;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%.*s/", (int)(slash - path), path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    struct stat info;
    for (char *end = strchr(folder + 1, '/'); end; end = strchr(end + 1, '/')) {
        *end = '\0';
        if (stat(folder, &info) != 0 && mkdir(folder, mode) != 0 && errno != EEXIST)
            return false;
        *end = '/';
    }
    return true;
}

static int remove_item(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void geok_remove_tree(const char *folder) {
    nftw(folder, remove_item, 16, FTW_DEPTH | FTW_PHYS);
}

const char *geok_errno_text(void) {
    static _Thread_local char text[96];
    snprintf(text, sizeof text, "%m");
    return text;
}
