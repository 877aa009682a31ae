#include "compiler/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compiler/options.h"
#include "core/file.h"

static const char *const withheld[] = {"NVCC_PREPEND_FLAGS=",
                                       "NVCC_APPEND_FLAGS=",
                                       "CPATH=",
                                       "CPLUS_INCLUDE_PATH=",
                                       "C_INCLUDE_PATH=",
                                       "INCLUDES=",
                                       "SYSTEM_INCLUDES=",
                                       "CUDAFE_FLAGS=",
                                       "PTXAS_FLAGS=",
                                       "TMPDIR="};

static geok_strings make_environment(const char *temporary) {
    geok_strings variables = {0};
    for (char **variable = environ; variable && *variable; variable++) {
        bool keep = true;
        for (size_t i = 0; i < GEOK_COUNT(withheld); i++)
            keep &= strncmp(*variable, withheld[i], strlen(withheld[i])) != 0;
        if (keep)
            geok_strings_add(&variables, "%s", *variable);
    }
    geok_strings_add(&variables, "TMPDIR=%s", temporary ? temporary : "/tmp");
    return variables;
}

/* Returns an error number. */
static int start(char *const *arguments, char *const *environment, int output, pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    /* nvcc waits for its own children, so it must not inherit an ignored or blocked SIGCHLD. */
    sigset_t none, reset;
    sigemptyset(&none);
    sigemptyset(&reset);
    sigaddset(&reset, SIGCHLD);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &reset);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const int error =
        posix_spawnp(child, arguments[0], &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static bool finish(pid_t child, int fd, geok_text *output) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    char *printed = geok_read_fd(fd, NULL);
    if (printed)
        geok_text_append(output, printed, strlen(printed));
    free(printed);
    if (WIFSIGNALED(status))
        geok_text_printf(output, "the compiler was ended by signal %d", WTERMSIG(status));
    return status == 0;
}

bool geok_spawn(char *const *arguments, const char *temporary, geok_text *output) {
    /* Not a pipe, whose end a child forked by another thread could hold open for ever. */
    const int fd = memfd_create("geok-compiler-output", MFD_CLOEXEC);
    int error = fd < 0 ? errno : 0;
    geok_strings environment = make_environment(temporary);
    pid_t child = 0;
    if (error == 0)
        error = environment.failed ? ENOMEM : start(arguments, environment.items, fd, &child);
    geok_strings_free(&environment);
    errno = error;
    if (error != 0)
        geok_text_printf(output, "cannot run %s: %s", arguments[0], geok_errno_text());
    const bool succeeded = error == 0 && finish(child, fd, output);
    if (fd >= 0)
        close(fd);
    return succeeded;
}
