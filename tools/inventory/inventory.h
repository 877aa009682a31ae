/* Every entry of the caches, read and checked, for geok_cache. */
#ifndef GEOK_TOOLS_INVENTORY_H
#define GEOK_TOOLS_INVENTORY_H

#include "cache/files.h"
#include "core/json.h"

typedef struct inventory_item {
    const char *root;
    geok_cache_file file;
    geok_cache_outcome outcome;
    char *problem; /* NULL if it is sound; only then is the rest known */
    char name[GEOK_ENTRY_MAX_NAME + 1];
    char target[16];
    char *symbol;
    size_t cubin_bytes;
} inventory_item;

typedef struct inventory {
    inventory_item *items; /* by name and target, and then the preferred compiler first */
    size_t count;
    size_t bad;
    uint64_t bytes;
} inventory;

/* Reads the writable cache and its layers, without marking any entry as used. If a folder cannot be
 * read it fails, but still has the others' entries. Free it either way. */
geok_status inventory_take(const geok_cache *cache, inventory *all);
void inventory_free(inventory *all);

typedef struct inventory_text {
    char text[32];
} inventory_text;

/* "nvrtc-12.9" */
inventory_text inventory_compiler(const inventory_item *item);

void inventory_print_heading(void);
void inventory_print_row(const inventory_item *item);
void inventory_write_json(geok_json *json, const char *key, const inventory_item *item);

#endif
