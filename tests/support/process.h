/* Other processes, for ON_HOST tests. */
#ifndef GEOK_TESTS_PROCESS_H
#define GEOK_TESTS_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* What a program did. Its output lasts until the next one is run. */
typedef struct ran {
    int status; /* its exit status, or 128 plus a signal's number */
    const char *out;
    const char *err;
} ran;

/* Runs a program, found as by execvp(), with the test's environment. The list ends with NULL. */
ran run_words(const char *const *words);

/* RUN_BUILT("bin/geok_cache", "list") runs one from the build folder. */
#define RUN(...) run_words((const char *const[]){__VA_ARGS__, NULL})
#define RUN_BUILT(...) run_built((const char *[]){__VA_ARGS__, NULL})
ran run_built(const char **words);

/* Forks a process that runs `work` and exits with 0 if that returns true. It must not assert. */
pid_t start_child(bool (*work)(void *user), void *user);

/* Waits for a child, and gives its status as in `ran`. */
int finish_child(pid_t child);

/* Makes this process one that file permissions bind: as root, it becomes the user "nobody". It
 * keeps the way into test_folder(). */
void drop_privileges(void);

#endif
