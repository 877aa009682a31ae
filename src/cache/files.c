#include "cache/files.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cache/layout.h"
#include "core/file.h"

typedef struct walk {
    geok_cache_files *files;
    size_t capacity;
    geok_cache_file file; /* its key is that of the folder being read */
    int age_seconds;
    size_t swept;
    geok_status status;
} walk;

typedef void (*visitor)(walk *state, const char *folder, const char *name);

static void note_failure(walk *state, const char *path) {
    if (errno != ENOENT && errno != ENOTDIR) /* evicted meanwhile, or not geok's */
        state->status = (geok_cache_unreadable(path), GEOK_ERR_CACHE);
}

static void visit_each(walk *state, const char *folder, visitor visit) {
    DIR *stream = opendir(folder);
    if (!stream) {
        note_failure(state, folder);
        return;
    }
    const struct dirent *item;
    while (errno = 0, (item = readdir(stream)))
        visit(state, folder, item->d_name);
    if (errno != 0)
        note_failure(state, folder);
    closedir(stream);
}

static void visit_entry(walk *state, const char *folder, const char *name) {
    if (!geok_entry_name_parse(name, &state->file.compiler))
        return;
    const geok_path path = geok_path_of("%s/%s", folder, name);
    struct stat info;
    if (stat(path.text, &info) != 0) {
        note_failure(state, path.text);
        return;
    }
    geok_cache_files *files = state->files;
    if (files->count == state->capacity) {
        geok_cache_file *items = reallocarray(files->items, 2 * files->count + 64, sizeof *items);
        if (!items) {
            note_failure(state, path.text);
            return;
        }
        files->items = items;
        state->capacity = 2 * files->count + 64;
    }
    state->file.size = (uint64_t)info.st_size;
    /* Unsigned, since a file may carry any date. */
    state->file.used_ns =
        (int64_t)((uint64_t)info.st_mtim.tv_sec * 1000000000 + (uint64_t)info.st_mtim.tv_nsec);
    files->items[files->count++] = state->file;
    files->bytes += state->file.size;
}

static bool is_fan_folder(const char *name) {
    return strspn(name, "0123456789abcdef") == 2 && name[2] == '\0';
}

static bool is_key_folder(const char *folder, const char *name, geok_cache_key *key) {
    return geok_key_parse(name, key) && name[GEOK_KEY_DIGITS] == '\0' &&
           strncmp(name, strrchr(folder, '/') + 1, 2) == 0;
}

static void visit_key(walk *state, const char *folder, const char *name) {
    if (is_key_folder(folder, name, &state->file.key))
        visit_each(state, geok_path_of("%s/%s", folder, name).text, visit_entry);
}

static void visit_fan(walk *state, const char *folder, const char *name) {
    if (is_fan_folder(name))
        visit_each(state, geok_path_of("%s/%s", folder, name).text, visit_key);
}

geok_status geok_cache_list(const char *root, geok_cache_files *files) {
    *files = (geok_cache_files){0};
    walk state = {.files = files};
    visit_each(&state, geok_path_of("%s/" GEOK_CACHE_FORMAT_DIR, root).text, visit_fan);
    return state.status;
}

geok_status geok_cache_measure(const geok_cache *cache, const char *root, geok_cache_usage *usage) {
    geok_cache_files files;
    const geok_status listed = geok_cache_list(root, &files);
    *usage = (geok_cache_usage){files.count, files.bytes};
    free(files.items);
    const geok_path top = geok_path_of("%s/" GEOK_CACHE_FORMAT_DIR, root);
    return geok_cache_trust_folders(cache, root, top.text) == GEOK_CACHE_HIT ? listed
                                                                             : GEOK_ERR_CACHE;
}

geok_status geok_cache_remove(const char *root, const geok_cache_file *file) {
    const geok_path path = geok_entry_path(root, &file->key, &file->compiler);
    if (unlink(path.text) != 0 && errno != ENOENT)
        return GEOK_FAIL(GEOK_ERR_CACHE, "cannot remove %s: %s", path.text, geok_errno_text());
    rmdir(geok_key_folder(root, &file->key).text);
    return GEOK_OK;
}

static void sweep_leftover(walk *state, const char *folder, const char *name) {
    const char *suffix = strrchr(name, '.');
    if (!geok_key_parse(name, &state->file.key) || name[GEOK_KEY_DIGITS] != '.' ||
        (strcmp(name + GEOK_KEY_DIGITS, ".lock") != 0 && strcmp(suffix, ".tmp") != 0))
        return;
    const geok_path path = geok_path_of("%s/%s", folder, name);
    struct stat info;
    if (stat(path.text, &info) == 0 &&
        (state->age_seconds == 0 || info.st_mtime <= time(NULL) - state->age_seconds))
        state->swept += unlink(path.text) == 0;
}

size_t geok_cache_sweep(const char *root, int age_seconds) {
    walk state = {.age_seconds = age_seconds};
    visit_each(&state, geok_path_of("%s/" GEOK_CACHE_WORK_DIR, root).text, sweep_leftover);
    return state.swept;
}

static void tidy_key(walk *state, const char *folder, const char *name) {
    if (is_key_folder(folder, name, &state->file.key))
        rmdir(geok_path_of("%s/%s", folder, name).text);
}

static void tidy_fan(walk *state, const char *folder, const char *name) {
    if (!is_fan_folder(name))
        return;
    const geok_path fan = geok_path_of("%s/%s", folder, name);
    visit_each(state, fan.text, tidy_key);
    rmdir(fan.text);
}

void geok_cache_tidy(const char *root) {
    const geok_path top = geok_path_of("%s/" GEOK_CACHE_FORMAT_DIR, root);
    visit_each(&(walk){0}, top.text, tidy_fan);
    unlink(geok_path_of("%s/" GEOK_CACHE_LEDGER, root).text);
    rmdir(geok_path_of("%s/" GEOK_CACHE_WORK_DIR, root).text);
    rmdir(top.text);
}
