/* Lookup: one folder is listed in each cache, whatever else they hold. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cache/files.h"
#include "cache/layout.h"
#include "core/file.h"

/* The best entries that a lookup will try. */
#define MAX_CANDIDATES 32

typedef struct candidate {
    const char *root;
    geok_compiler_id compiler;
} candidate;

typedef struct lookup {
    const geok_cache *cache;
    const geok_cache_key *key;
    geok_cache_query query;
    candidate candidates[MAX_CANDIDATES]; /* best first */
    size_t count;
    geok_cache_outcome gravest;
    char *reason; /* the message that went with it */
} lookup;

static geok_cache_outcome damaged(const char *path, const char *fault) {
    if (fault == geok_entry_no_memory)
        return GEOK_FAIL(GEOK_CACHE_UNREADABLE, "cannot read %s in the cache: %s", path, fault);
    return GEOK_FAIL(GEOK_CACHE_DAMAGED, "the cache entry %s is damaged: %s", path, fault);
}

/* Nothing is allocated until the header agrees with the file's size. */
static geok_cache_outcome decode_file(int fd, const char *path, uint64_t size, geok_entry *entry) {
    uint8_t header[GEOK_ENTRY_HEADER_BYTES] = {0};
    if (geok_read_at(fd, header, sizeof header, 0) < 0)
        return geok_cache_unreadable(path);
    const char *fault = geok_entry_check_header(header, size);
    if (fault)
        return damaged(path, fault);
    uint8_t *bytes = malloc(size);
    const ssize_t count = bytes ? geok_read_at(fd, bytes, size, 0) : -1;
    if (count >= 0)
        fault = geok_entry_decode(bytes, (size_t)count, entry);
    const geok_cache_outcome outcome = count < 0 ? geok_cache_unreadable(path)
                                       : fault   ? damaged(path, fault)
                                                 : GEOK_CACHE_HIT;
    free(bytes);
    return outcome;
}

static geok_cache_outcome read_open_file(const geok_cache *cache, const char *root, int fd,
                                         const char *path, geok_cache_file *file,
                                         geok_entry *entry) {
    struct stat info;
    if (fstat(fd, &info) != 0)
        return geok_cache_unreadable(path);
    if (!S_ISREG(info.st_mode))
        return damaged(path, "it is not a regular file");
    if (geok_cache_trust(cache, root, path, &info) != GEOK_OK)
        return GEOK_CACHE_UNTRUSTED;
    file->size = (uint64_t)info.st_size;
    const geok_cache_outcome outcome = decode_file(fd, path, file->size, entry);
    if (outcome != GEOK_CACHE_HIT ||
        (memcmp(&entry->key, &file->key, sizeof file->key) == 0 &&
         geok_compiler_id_compare(&entry->binary.compiler, &file->compiler) == 0))
        return outcome;
    geok_binary_free(&entry->binary);
    return damaged(path, "it belongs to another key or compiler than its path says");
}

geok_cache_outcome geok_cache_read(const geok_cache *cache, const char *root, geok_cache_file *file,
                                   bool mark, geok_entry *entry) {
    *entry = (geok_entry){0};
    geok_cache_outcome outcome =
        geok_cache_trust_folders(cache, root, geok_key_folder(root, &file->key).text);
    if (outcome != GEOK_CACHE_HIT)
        return outcome;
    const geok_path path = geok_entry_path(root, &file->key, &file->compiler);
    const int fd = open(path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* a FIFO must not block */
    if (fd < 0)
        return errno == ENOENT ? GEOK_CACHE_ABSENT : geok_cache_unreadable(path.text);
    outcome = read_open_file(cache, root, fd, path.text, file, entry);
    if (outcome == GEOK_CACHE_HIT && mark)
        futimens(fd, NULL); /* where this is refused, the order of storing stands in */
    close(fd);
    return outcome;
}

static void note_miss(lookup *search, geok_cache_outcome outcome) {
    if (outcome <= search->gravest)
        return;
    search->gravest = outcome;
    free(search->reason);
    search->reason = strdup(geok_last_error());
}

/* Among equals the earlier cache stays first. */
static void consider(lookup *search, const char *root, const geok_compiler_id *by) {
    const geok_cache_query *query = &search->query;
    if (query->only_by && geok_compiler_id_compare(by, query->only_by) != 0)
        return;
    if (query->max_major > 0 && by->major > query->max_major) {
        note_miss(search, GEOK_FAIL(GEOK_CACHE_TOO_NEW,
                                    "the entry in %s was built by %s %d.%d, and a CUDA %d driver "
                                    "cannot load it; update the driver, or, given an older "
                                    "compiler, build the cache with geok_precompile --cuda %d",
                                    root, by->kind, by->major, by->minor, query->max_major,
                                    query->max_major));
        return;
    }
    size_t at = search->count;
    search->count += search->count < MAX_CANDIDATES;
    for (; at > 0 && geok_compiler_id_compare(by, &search->candidates[at - 1].compiler) > 0; at--)
        if (at < MAX_CANDIDATES)
            search->candidates[at] = search->candidates[at - 1];
    if (at < MAX_CANDIDATES)
        search->candidates[at] = (candidate){root, *by};
}

static void gather(lookup *search, const char *root) {
    const geok_path folder = geok_key_folder(root, search->key);
    DIR *stream = opendir(folder.text);
    if (!stream) {
        if (errno != ENOENT && errno != ENOTDIR)
            note_miss(search, geok_cache_unreadable(folder.text));
        return;
    }
    const struct dirent *item;
    geok_compiler_id by;
    while (errno = 0, (item = readdir(stream)))
        if (geok_entry_name_parse(item->d_name, &by))
            consider(search, root, &by);
    if (errno != 0)
        note_miss(search, geok_cache_unreadable(folder.text));
    closedir(stream);
}

static bool try_candidate(lookup *search, const candidate *next, geok_cache_hit *hit) {
    const bool writable = next->root == search->cache->dir;
    geok_cache_file file = {.key = *search->key, .compiler = next->compiler};
    geok_entry entry;
    const geok_cache_outcome outcome =
        geok_cache_read(search->cache, next->root, &file, writable && !search->query.peek, &entry);
    if (outcome == GEOK_CACHE_HIT)
        *hit = (geok_cache_hit){entry.binary, writable ? file.size : 0};
    note_miss(search, outcome);
    return outcome == GEOK_CACHE_HIT;
}

geok_cache_outcome geok_cache_find(const geok_cache *cache, const geok_cache_key *key,
                                   geok_cache_query query, geok_cache_hit *hit) {
    *hit = (geok_cache_hit){0};
    lookup search = {.cache = cache, .key = key, .query = query, .gravest = GEOK_CACHE_ABSENT};
    if (cache->dir)
        gather(&search, cache->dir);
    for (size_t i = 0; i < cache->layer_count; i++)
        gather(&search, cache->layers[i]);
    bool found = false;
    for (size_t i = 0; i < search.count && !found; i++)
        found = try_candidate(&search, &search.candidates[i], hit);
    if (!found && search.reason)
        geok_set_error("%s", search.reason);
    free(search.reason);
    return found ? GEOK_CACHE_HIT : search.gravest;
}
