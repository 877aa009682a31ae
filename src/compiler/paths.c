#include "compiler/paths.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/file.h"
#include "core/text.h"

static int by_falling_version(const void *a, const void *b) {
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

static void match(geok_strings *found, const char *folder, size_t length, const char *pattern) {
    if (length == 0)
        return;
    geok_text text = {0};
    for (size_t i = 0; i < length; i++)
        geok_text_printf(&text, "%s%c", strchr("\\*?[]{},", folder[i]) ? "\\" : "", folder[i]);
    geok_text_printf(&text, "/%s", pattern);
    char *whole = geok_text_take(&text);
    glob_t matches = {0};
    found->failed |= !whole;
    if (whole && glob(whole, GLOB_BRACE | GLOB_NOSORT, NULL, &matches) == 0) {
        qsort(matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, by_falling_version);
        for (size_t i = 0; i < matches.gl_pathc; i++)
            geok_strings_add(found, "%s", matches.gl_pathv[i]);
    }
    globfree(&matches);
    free(whole);
}

void geok_paths_match(geok_strings *found, const char *folder, const char *pattern) {
    match(found, folder, folder ? strlen(folder) : 0, pattern);
}

void geok_paths_match_each(geok_strings *found, const char *variable, const char *pattern) {
    for (const char *list = secure_getenv(variable); list && *list;) {
        const size_t length = strcspn(list, ":");
        match(found, list, length, pattern);
        list += length + (list[length] == ':');
    }
}

/* For free(), or NULL. */
static char *own_file(void) {
    Dl_info info;
    struct link_map *map = NULL;
    dladdr1((void *)own_file, &info, (void **)&map, RTLD_DL_LINKMAP);
    return realpath(map && map->l_name[0] ? map->l_name : "/proc/self/exe", NULL);
}

void geok_paths_match_near_self(geok_strings *found, const char *pattern) {
    char *self = own_file();
    struct stat own, other;
    geok_strings near = {0};
    if (self && stat(self, &own) == 0)
        match(&near, self, (size_t)(strrchr(self, '/') - self), pattern);
    for (size_t i = 0; i < near.count; i++)
        if (stat(near.items[i], &other) == 0 &&
            (other.st_uid == 0 || other.st_uid == geteuid() || other.st_uid == own.st_uid))
            geok_strings_add(found, "%s", near.items[i]);
    geok_strings_free(&near);
    free(self);
}

static bool is_named(const char *path, const char *prefix) {
    const char *slash = strrchr(path, '/');
    return slash && strncmp(slash + 1, prefix, strlen(prefix)) == 0;
}

typedef struct loaded_search {
    geok_strings *found;
    const char *prefix;
} loaded_search;

static int note_if_named(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    const loaded_search *search = argument;
    if (library->dlpi_name && is_named(library->dlpi_name, search->prefix))
        geok_strings_add(search->found, "%s", library->dlpi_name);
    return 0;
}

void geok_paths_loaded(geok_strings *found, const char *prefix) {
    dl_iterate_phdr(note_if_named, &(loaded_search){found, prefix});
}

/* dlopen would search this list too, but only by loading what it finds. Each of its formats keeps
 * the paths as plain C strings. */
void geok_paths_known_to_loader(geok_strings *found, const char *prefix) {
    size_t size = 0;
    char *list = geok_read_file("/etc/ld.so.cache", &size);
    for (size_t at = 0; list && at < size; at += strlen(list + at) + 1)
        if (list[at] == '/' && is_named(list + at, prefix))
            geok_strings_add(found, "%s", list + at);
    free(list);
}
