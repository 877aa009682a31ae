#include "support/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "core/file.h"

const char *test_path(const char *format, ...) {
    static char paths[1 << 18];
    static size_t used;
    ck_assert_msg(used + (size_t)2 * PATH_MAX < sizeof paths, "too many paths");
    char *path = paths + used;
    const int folder = snprintf(path, PATH_MAX, "%s/", test_folder());
    va_list args;
    va_start(args, format);
    vsnprintf(path + folder, PATH_MAX, format, args);
    va_end(args);
    used += strlen(path) + 1;
    return path;
}

void put_file(const char *path, const void *bytes, size_t size) {
    if (!geok_make_parents(path, 0755) || !geok_write_file(path, bytes, size))
        ck_abort_msg("cannot write %s: %s", path, geok_errno_text());
}

void put_text(const char *path, const char *text) {
    put_file(path, text, strlen(text));
}

char *get_file(const char *path, size_t *size) {
    char *bytes = geok_read_file(path, size);
    if (!bytes)
        ck_abort_msg("cannot read %s: %s", path, geok_errno_text());
    return bytes;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

unsigned file_mode(const char *path) {
    struct stat info;
    ck_assert_msg(stat(path, &info) == 0, "%s is not there", path);
    return info.st_mode & 0777;
}

void set_age(const char *path, int seconds) {
    const struct timespec then = {.tv_sec = time(NULL) - seconds};
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static const char *wanted_suffix;
static int counted;

static int count_one(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)walk;
    const size_t length = strlen(path), suffix = strlen(wanted_suffix);
    counted +=
        kind == FTW_F && length >= suffix && strcmp(path + length - suffix, wanted_suffix) == 0;
    return 0;
}

int count_files(const char *folder, const char *suffix) {
    wanted_suffix = suffix;
    counted = 0;
    nftw(folder, count_one, 16, FTW_PHYS);
    return counted;
}

void remove_tree(const char *folder) {
    geok_remove_tree(folder);
    ck_assert_msg(!file_exists(folder), "cannot remove %s", folder);
}
