/* The toolkit that a compiler belongs to, and the headers that go with it. */
#include <stdlib.h>

#include "compiler/backend.h"
#include "compiler/paths.h"
#include "core/file.h"

#define HEADER "/cuda_fp16.h"
#define IN_TOOLKIT "{include,targets/*/include}" HEADER

/* Cuts the last name off `path` if it is `name`, or whatever it is if `name` is NULL. */
static bool cut(char *path, const char *name) {
    char *slash = strrchr(path, '/');
    if (!slash || slash == path || (name && strcmp(slash + 1, name) != 0))
        return false;
    *slash = '\0';
    return true;
}

/* <home>/bin/nvcc, <home>/lib64/x, <home>/targets/<platform>/lib/x or <home>/lib/<platform>/x. */
void geok_toolkit_find_home(geok_compiler *compiler) {
    char *home = strdup(compiler->path);
    if (!home || !cut(home, NULL)) {
        free(home);
        return;
    }
    const char *folder = strrchr(home, '/');
    if (folder && strstr(folder, "-linux-gnu"))
        cut(home, NULL);
    if (cut(home, "bin") || cut(home, "lib64") || cut(home, "lib")) {
        char *targets = strstr(home, "/targets/");
        if (targets && !strchr(targets + strlen("/targets/"), '/'))
            *targets = '\0';
    }
    compiler->home = home;
}

static int major_version_in(const char *include) {
    static const char definition[] = "#define CUDA_VERSION ";
    char *path = geok_format("%s/cuda.h", include);
    char *text = path ? geok_read_file(path, NULL) : NULL;
    const char *at = text ? strstr(text, definition) : NULL;
    const long version = at ? strtol(at + strlen(definition), NULL, 10) : 0;
    free(text);
    free(path);
    return (int)(version / 1000);
}

/* Its own installation's come first. NVRTC's wheel has none, and borrows those of a toolkit of its
 * major version. */
void geok_toolkit_find_headers(geok_compiler *compiler) {
    geok_strings found = {0};
    geok_paths_match(&found, compiler->home, IN_TOOLKIT);
    geok_paths_match(&found, compiler->home, "../cuda_runtime/include" HEADER);
    const size_t own = found.count;
    geok_paths_match(&found, secure_getenv("CUDA_HOME"), IN_TOOLKIT);
    geok_paths_match(&found, secure_getenv("CUDA_PATH"), IN_TOOLKIT);
    geok_paths_match(&found, secure_getenv("CONDA_PREFIX"), IN_TOOLKIT);
    geok_paths_match(&found, "/usr/local", "cuda*/" IN_TOOLKIT);
    for (size_t i = 0; i < found.count && !compiler->include; i++) {
        cut(found.items[i], NULL);
        if (i < own || major_version_in(found.items[i]) == compiler->id.major)
            compiler->include = realpath(found.items[i], NULL);
    }
    geok_strings_free(&found);
}
