/* Files and folders. Reads and writes carry on after a signal. A failure leaves its cause in errno.
 */
#ifndef GEOK_CORE_FILE_H
#define GEOK_CORE_FILE_H

#include <sys/types.h>

#include <geok/base.h>

/* Reads from `offset` until `count` bytes or the end of the file. Returns how many, or -1. */
ssize_t geok_read_at(int fd, void *bytes, size_t count, off_t offset);

bool geok_write_all(int fd, const void *bytes, size_t count);

/* The whole file and a NUL after it, for free(); or NULL. `size` may be NULL. */
char *geok_read_fd(int fd, size_t *size);
char *geok_read_file(const char *path, size_t *size);

/* Creates or replaces a file, as 0644 less the umask. */
bool geok_write_file(const char *path, const void *bytes, size_t count);

/* Makes the missing folders above `path`. */
bool geok_make_parents(const char *path, mode_t mode);

/* Removes what it can of a folder, without following links. */
void geok_remove_tree(const char *folder);

/* strerror(errno), safe on any thread. */
const char *geok_errno_text(void);

#endif
