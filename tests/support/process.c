#include "support/process.h"

#include <grp.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/suite.h"

#define MOST_OUTPUT (1 << 20)
#define NOBODY 65534

int finish_child(pid_t child) {
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static const char *read_back(int fd, char *text) {
    const ssize_t size = pread(fd, text, MOST_OUTPUT - 1, 0);
    ck_assert_int_ge(size, 0);
    text[size] = '\0';
    close(fd);
    return text;
}

ran run_words(const char *const *words) {
    static char out[MOST_OUTPUT];
    static char err[MOST_OUTPUT];
    const int out_fd = memfd_create("out", MFD_CLOEXEC);
    const int err_fd = memfd_create("err", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err_fd, STDERR_FILENO);
    pid_t child = 0;
    const int error = posix_spawnp(&child, words[0], &actions, NULL, (char **)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    ck_assert_msg(error == 0, "%s: %s", words[0], strerror(error));
    const int status = finish_child(child);
    return (ran){status, read_back(out_fd, out), read_back(err_fd, err)};
}

ran run_built(const char **words) {
    words[0] = test_build_path(words[0]);
    return run_words(words);
}

pid_t start_child(bool (*work)(void *user), void *user) {
    const pid_t child = fork();
    if (child == 0) {
        const bool succeeded = work(user);
        if (!succeeded)
            fprintf(stderr, "a child failed: %s\n", geok_last_error());
        _exit(!succeeded);
    }
    ck_assert_int_gt(child, 0);
    return child;
}

void drop_privileges(void) {
    if (geteuid() != 0)
        return;
    char run_folder[PATH_MAX];
    snprintf(run_folder, sizeof run_folder, "%s/..", test_folder());
    ck_assert(chmod(run_folder, 0711) == 0 && chmod(test_folder(), 0755) == 0);
    ck_assert(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    prctl(PR_SET_DUMPABLE, 1); /* changing users cleared it, and LeakSanitizer needs it */
}
