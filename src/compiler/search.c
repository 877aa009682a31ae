/* Where compilers are looked for, in order. Nothing is loaded or run here. */
#include <stdio.h>
#include <stdlib.h>

#include "compiler/backend.h"
#include "compiler/paths.h"

#define NVRTC_PREFIX "libnvrtc.so."
#define NVRTC NVRTC_PREFIX "[0-9]*"
#define SITE_PACKAGES "lib/python3*/{site,dist}-packages/"

/* Where a kind of compiler lies in each kind of installation. */
typedef struct kind {
    const char *name;
    const char *in_toolkit;
    const char *in_wheels; /* from site-packages */
} kind;

static const kind nvrtc = {"nvrtc", "{lib64,lib,targets/*/lib}/" NVRTC,
                           "nvidia/{cu[0-9]*,cuda_nvrtc}/lib/" NVRTC};
static const kind nvcc = {"nvcc", "bin/nvcc", "nvidia/cu[0-9]*/bin/nvcc"};

typedef struct search {
    geok_compilers *compilers;
    const kind *kind;
    geok_strings found; /* paths that are not yet listed */
    bool failed;
} search;

static bool is_listed(const geok_compilers *compilers, const char *path) {
    for (size_t i = 0; i < compilers->count; i++)
        if (strcmp(compilers->items[i].path, path) == 0)
            return true;
    return false;
}

/* Takes over `path`. */
static void add_candidate(search *state, char *path, const char *origin) {
    geok_compilers *compilers = state->compilers;
    geok_compiler *items =
        path ? reallocarray(compilers->items, compilers->count + 1, sizeof *items) : NULL;
    if (!items) {
        state->failed = true;
        free(path);
        return;
    }
    compilers->items = items;
    geok_compiler *compiler = &items[compilers->count++];
    *compiler = (geok_compiler){.path = path, .origin = origin};
    snprintf(compiler->id.kind, sizeof compiler->id.kind, "%s", state->kind->name);
    const char *versioned = strstr(path, "/" NVRTC_PREFIX);
    if (versioned)
        compiler->id.major = (int)strtol(versioned + strlen("/" NVRTC_PREFIX), NULL, 10);
    geok_toolkit_find_home(compiler);
}

/* A link to nvcc is resolved, for nvcc finds its stages from its own path; but not one to a wrapper
 * such as ccache, which goes by the name that it is called by. */
static char *resolve(const search *state, const char *path) {
    char *real = realpath(path, NULL);
    if (!real || state->kind == &nvrtc || strcmp(strrchr(real, '/'), "/nvcc") == 0)
        return real;
    free(real);
    return strdup(path);
}

static void list_found(search *state, const char *origin) {
    for (size_t i = 0; i < state->found.count; i++) {
        char *path = resolve(state, state->found.items[i]);
        if (path && !is_listed(state->compilers, path))
            add_candidate(state, path, origin);
        else
            free(path);
    }
    state->failed |= state->found.failed;
    geok_strings_free(&state->found);
}

static void search_toolkit_in(search *state, const char *variable) {
    geok_paths_match(&state->found, secure_getenv(variable), state->kind->in_toolkit);
    list_found(state, variable);
}

/* Python is not run to ask where its packages are; these are the places that it would name. */
static void search_wheels(search *state) {
    char beside[160], in_prefix[160], above_bin[160], in_home[160];
    const char *wheel = state->kind->in_wheels;
    snprintf(beside, sizeof beside, "{..,../..}/%s", wheel);
    snprintf(in_prefix, sizeof in_prefix, SITE_PACKAGES "%s", wheel);
    snprintf(above_bin, sizeof above_bin, "../" SITE_PACKAGES "%s", wheel);
    snprintf(in_home, sizeof in_home, ".local/" SITE_PACKAGES "%s", wheel);
    geok_paths_match_near_self(&state->found, beside);
    geok_paths_match_each(&state->found, "PYTHONPATH", wheel);
    geok_paths_match(&state->found, secure_getenv("VIRTUAL_ENV"), in_prefix);
    geok_paths_match(&state->found, secure_getenv("CONDA_PREFIX"), in_prefix);
    geok_paths_match_near_self(&state->found, above_bin);
    geok_paths_match(&state->found, secure_getenv("HOME"), in_home);
    geok_paths_match_each(&state->found, "PATH", above_bin);
    list_found(state, "a pip wheel");
}

static void search_named_places(search *state) {
    search_toolkit_in(state, "CUDA_HOME");
    search_toolkit_in(state, "CUDA_PATH");
    search_wheels(state);
    search_toolkit_in(state, "CONDA_PREFIX");
}

static void search_usr_local(search *state) {
    char versioned[96];
    snprintf(versioned, sizeof versioned, "cuda?*/%s", state->kind->in_toolkit);
    geok_paths_match(&state->found, "/usr/local/cuda", state->kind->in_toolkit);
    geok_paths_match(&state->found, "/usr/local", versioned);
    list_found(state, "/usr/local");
}

static void search_nvrtc(search *state) {
    state->kind = &nvrtc;
    geok_paths_loaded(&state->found, NVRTC_PREFIX);
    list_found(state, "this process");
    search_named_places(state);
    geok_paths_match_each(&state->found, "LD_LIBRARY_PATH", NVRTC);
    geok_paths_known_to_loader(&state->found, NVRTC_PREFIX);
    list_found(state, "the loader's path");
    search_usr_local(state);
    geok_paths_match_near_self(&state->found, "{.,../lib,../lib64,../lib/*-linux-gnu}/geok/" NVRTC);
    list_found(state, "make setup");
}

static void search_nvcc(search *state) {
    state->kind = &nvcc;
    search_named_places(state);
    search_usr_local(state);
    geok_paths_match_each(&state->found, "PATH", "nvcc");
    list_found(state, "PATH");
}

/* A pin that does not exist is listed all the same, so that its probe says so. A bare name is left
 * to the loader, or to PATH. */
static void pin(search *state, const kind *pinned, const char *path, const char *variable) {
    state->kind = pinned;
    char *real = strchr(path, '/') ? resolve(state, path) : NULL;
    add_candidate(state, real ? real : strdup(path), variable);
    state->compilers->pinned = true;
}

geok_status geok_compilers_find(const geok_compiler_settings *settings, geok_compilers *compilers) {
    *compilers = (geok_compilers){.mode = settings->mode};
    search state = {.compilers = compilers};
    const bool any = settings->mode == GEOK_COMPILER_AUTO;
    const bool wants_nvrtc = any || settings->mode == GEOK_COMPILER_NVRTC;
    const bool wants_nvcc = any || settings->mode == GEOK_COMPILER_NVCC;
    if (wants_nvrtc && settings->nvrtc)
        pin(&state, &nvrtc, settings->nvrtc, "GEOK_NVRTC");
    else if (wants_nvcc && settings->nvcc)
        pin(&state, &nvcc, settings->nvcc, "GEOK_NVCC");
    if (wants_nvrtc && !compilers->pinned)
        search_nvrtc(&state);
    if (wants_nvcc && !compilers->pinned)
        search_nvcc(&state);
    if (!state.failed)
        return GEOK_OK;
    geok_compilers_free(compilers);
    return GEOK_FAIL(GEOK_ERR_MEMORY, "there is no memory to look for a compiler");
}

void geok_compilers_free(geok_compilers *compilers) {
    for (size_t i = 0; i < compilers->count; i++) {
        geok_compiler *compiler = &compilers->items[i];
        free(compiler->path);
        free(compiler->problem);
        free(compiler->home);
        free(compiler->include);
        free(compiler->nvrtc);
    }
    free(compilers->items);
    *compilers = (geok_compilers){0};
}
