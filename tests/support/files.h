/* Files and folders for ON_HOST tests. Each function fails the test if it cannot do its job. */
#ifndef GEOK_TESTS_FILES_H
#define GEOK_TESTS_FILES_H

#include "support/suite.h"

/* A path under test_folder(), which lasts as long as the test. */
GEOK_PRINTF(1) const char *test_path(const char *format, ...);

/* Makes the folders above it too. */
void put_file(const char *path, const void *bytes, size_t size);
void put_text(const char *path, const char *text);

/* The bytes and a NUL, for free(). `size` may be NULL. */
char *get_file(const char *path, size_t *size);

bool file_exists(const char *path);
unsigned file_mode(const char *path);

/* Moves a file's time that far back from now. */
void set_age(const char *path, int seconds);

/* The files at any depth whose names end in `suffix`; 0 if the folder is not there. */
int count_files(const char *folder, const char *suffix);
void remove_tree(const char *folder);

#endif
