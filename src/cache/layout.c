#include "cache/layout.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/file.h"
#include "core/text.h"

#define ENTRY_NAME "%s-%d.%d.geok"

static const char hex_digits[] = "0123456789abcdef";

char *geok_cache_default_dir(void) {
    const char *xdg = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (xdg && xdg[0] == '/')
        return geok_format("%s/geok", xdg);
    return home && home[0] == '/' ? geok_format("%s/.cache/geok", home) : NULL;
}

geok_path geok_path_of(const char *format, ...) {
    geok_path path;
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    if (length >= PATH_MAX) /* its first name becomes one that no file system takes */
        memset(path.text, '.', PATH_MAX / 2);
    return path;
}

geok_key_text geok_key_format(const geok_cache_key *key) {
    geok_key_text digits = {""};
    for (size_t i = 0; i < GEOK_SHA256_BYTES; i++) {
        digits.text[2 * i] = hex_digits[key->bytes[i] >> 4];
        digits.text[2 * i + 1] = hex_digits[key->bytes[i] & 15];
    }
    return digits;
}

bool geok_key_parse(const char *name, geok_cache_key *key) {
    if (strspn(name, hex_digits) != GEOK_KEY_DIGITS)
        return false;
    for (size_t i = 0; i < GEOK_SHA256_BYTES; i++)
        key->bytes[i] = (uint8_t)((strchr(hex_digits, name[2 * i]) - hex_digits) << 4 |
                                  (strchr(hex_digits, name[2 * i + 1]) - hex_digits));
    return true;
}

geok_path geok_key_folder(const char *root, const geok_cache_key *key) {
    const geok_key_text digits = geok_key_format(key);
    return geok_path_of("%s/" GEOK_CACHE_FORMAT_DIR "/%.2s/%s", root, digits.text, digits.text);
}

geok_path geok_entry_path(const char *root, const geok_cache_key *key, const geok_compiler_id *by) {
    return geok_path_of("%s/" ENTRY_NAME, geok_key_folder(root, key).text, by->kind, by->major,
                        by->minor);
}

bool geok_entry_name_parse(const char *name, geok_compiler_id *by) {
    char major[5], minor[5], again[32];
    *by = (geok_compiler_id){0};
    if (sscanf(name, "%7[a-z]-%4[0-9].%4[0-9]", by->kind, major, minor) != 3)
        return false;
    by->major = (int)strtol(major, NULL, 10);
    by->minor = (int)strtol(minor, NULL, 10);
    snprintf(again, sizeof again, ENTRY_NAME, by->kind, by->major, by->minor);
    return strcmp(name, again) == 0;
}

int geok_compiler_id_compare(const geok_compiler_id *a, const geok_compiler_id *b) {
    if (a->major != b->major)
        return a->major - b->major;
    return a->minor != b->minor ? a->minor - b->minor : strcmp(a->kind, b->kind);
}

geok_status geok_cache_trust(const geok_cache *cache, const char *root, const char *path,
                             const struct stat *info) {
    if (cache->trust)
        return GEOK_OK;
    if (info->st_mode & S_IWOTH)
        return GEOK_FAIL(
            GEOK_ERR_CACHE,
            "the cache is not used: %s is world-writable, so anyone could put GPU code there. "
            "Run chmod -R o-w on the cache, or set GEOK_CACHE_TRUST=1 to accept it",
            path);
    const bool is_default = cache->dir_is_default && cache->dir && strcmp(root, cache->dir) == 0;
    if (is_default && info->st_uid != 0 && info->st_uid != geteuid())
        return GEOK_FAIL(
            GEOK_ERR_CACHE,
            "the default cache is not used: %s belongs to user %u, who could put GPU code there. "
            "Name a cache in GEOK_CACHE_DIR, or set GEOK_CACHE_TRUST=1 to accept this one",
            path, (unsigned)info->st_uid);
    return GEOK_OK;
}

geok_cache_outcome geok_cache_trust_folders(const geok_cache *cache, const char *root,
                                            const char *path) {
    geok_path folder = geok_path_of("%s/", path);
    char *end = folder.text + strnlen(root, PATH_MAX - 1);
    for (; end; end = *end ? strchr(end + 1, '/') : NULL) {
        const char next = *end;
        *end = '\0';
        struct stat info;
        if (stat(folder.text, &info) != 0)
            return errno == ENOENT ? GEOK_CACHE_HIT : geok_cache_unreadable(folder.text);
        if (geok_cache_trust(cache, root, folder.text, &info) != GEOK_OK)
            return GEOK_CACHE_UNTRUSTED;
        *end = next;
    }
    return GEOK_CACHE_HIT;
}

geok_cache_outcome geok_cache_unreadable(const char *path) {
    const char *remedy =
        errno == EACCES ? "; let this user read the cache, as with chmod -R a+rX" : "";
    return GEOK_FAIL(GEOK_CACHE_UNREADABLE, "cannot read %s in the cache: %s%s", path,
                     geok_errno_text(), remedy);
}
