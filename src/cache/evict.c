/* The size cap. Counting a cache costs a stat for each entry, so stores keep a ledger: its first
 * line is "<bytes> <stores>", the last count and how many stores may rely on it, and each store
 * appends its size. The ledger is only a hint: whatever is odd about it leads to a new count. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cache/files.h"
#include "cache/layout.h"
#include "core/file.h"

#define MAX_STORES_PER_COUNT 512
#define LEDGER_BYTES (16 * MAX_STORES_PER_COUNT)

/* Eviction frees a tenth more than it must, so that a full cache is not counted at every store;
 * but not from entries this fresh, which a running precompile may have just made or found. */
#define FRESH_SECONDS 3600

static int open_ledger(const char *root, int flags) {
    const geok_path path = geok_path_of("%s/" GEOK_CACHE_LEDGER, root);
    return open(path.text, O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC | flags, 0644);
}

static bool ledger_fits(const char *text, uint64_t max_size) {
    char *end;
    uint64_t total = strtoull(text, &end, 10);
    if (*end != ' ')
        return false;
    uint64_t stores = strtoull(end, &end, 10);
    while (end[0] == '\n' && end[1] != '\0') {
        const char *line = end + 1;
        if (stores-- == 0 || __builtin_add_overflow(total, strtoull(line, &end, 10), &total) ||
            end == line)
            return false;
    }
    return end[0] == '\n' && total <= max_size;
}

/* Appends a store to the ledger, and tells whether the cache is known to fit. */
static bool record(const geok_cache *cache, uint64_t size) {
    const int fd = open_ledger(cache->dir, 0);
    if (fd < 0)
        return false;
    char text[LEDGER_BYTES];
    const int length = snprintf(text, sizeof text, "%" PRIu64 "\n", size);
    const ssize_t count =
        geok_write_all(fd, text, (size_t)length) ? geok_read_at(fd, text, sizeof text, 0) : -1;
    close(fd);
    if (count < 0 || count == LEDGER_BYTES)
        return false;
    text[count] = '\0';
    return ledger_fits(text, cache->max_size);
}

/* A count lasts until the cache has grown by a quarter, which makes counting O(1) a store, and
 * still notices entries that were copied in or deleted by hand. */
static void restart_ledger(const char *root, geok_cache_usage usage) {
    const int fd = open_ledger(root, O_CREAT | O_TRUNC);
    if (fd < 0)
        return;
    const size_t stores = usage.entries / 4;
    char line[48];
    const int length = snprintf(line, sizeof line, "%" PRIu64 " %zu\n", usage.bytes,
                                stores < MAX_STORES_PER_COUNT ? stores : MAX_STORES_PER_COUNT);
    geok_write_all(fd, line, (size_t)length);
    close(fd);
}

static int by_last_use(const void *left, const void *right) {
    const geok_cache_file *a = left, *b = right;
    return (a->used_ns > b->used_ns) - (a->used_ns < b->used_ns);
}

static bool same_entry(const geok_cache_file *a, const geok_cache_file *b) {
    return memcmp(&a->key, &b->key, sizeof a->key) == 0 &&
           geok_compiler_id_compare(&a->compiler, &b->compiler) == 0;
}

static geok_status evict(const geok_cache *cache, const geok_cache_file *keep, uint64_t slack,
                         geok_cache_usage *removed) {
    geok_cache_files files;
    geok_status status = geok_cache_list(cache->dir, &files);
    geok_cache_usage left = {files.count, files.bytes};
    const bool all = cache->max_size == 0; /* even files of no bytes */
    const size_t candidates = all || files.bytes > cache->max_size ? files.count : 0;
    if (candidates > 0)
        qsort(files.items, files.count, sizeof *files.items, by_last_use);
    const int64_t fresh_ns = (time(NULL) - FRESH_SECONDS) * (int64_t)1000000000;
    for (size_t i = 0; i < candidates; i++) {
        const geok_cache_file *file = &files.items[i];
        if (!all && left.bytes <= cache->max_size - (file->used_ns < fresh_ns ? slack : 0))
            break;
        if (keep && same_entry(file, keep))
            continue;
        if (geok_cache_remove(cache->dir, file) != GEOK_OK) {
            status = GEOK_ERR_CACHE;
            continue;
        }
        left.entries--, left.bytes -= file->size;
        removed->entries++, removed->bytes += file->size;
    }
    free(files.items);
    if (status == GEOK_OK)
        restart_ledger(cache->dir, left);
    return status;
}

geok_status geok_cache_evict(const geok_cache *cache, geok_cache_usage *removed) {
    return evict(cache, NULL, 0, removed);
}

void geok_cache_charge(const geok_cache *cache, const geok_cache_file *stored) {
    if (!record(cache, stored->size))
        evict(cache, stored, cache->max_size / 10, &(geok_cache_usage){0});
}
