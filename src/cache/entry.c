#include "cache/entry.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "core/error.h"

#define FORMAT 1
#define MAX_VERSION 9999
#define MAX_DEFLATE_RATIO 1032
/* A stream that cannot be compressed grows by under 0.1%. */
#define MAX_PACKED (GEOK_ENTRY_MAX_CUBIN + GEOK_ENTRY_MAX_CUBIN / 256)

/* Where the header's fields are. The name, the symbol and the packed cubin follow it. */
enum {
    AT_FORMAT = 8,
    AT_CRC = 12,
    AT_KEY = 16, /* the CRC covers everything from here on */
    AT_TARGET = 48,
    AT_KIND = 64,
    AT_MAJOR = 72,
    AT_MINOR = 76,
    AT_NAME_SIZE = 80,
    AT_SYMBOL_SIZE = 84,
    AT_CUBIN_SIZE = 88,
    AT_PACKED_SIZE = 92
};

/* As in PNG, a transfer that changes line ends or drops the top bit spoils it. */
static const uint8_t magic[8] = {0x89, 'G', 'E', 'O', 'K', '\r', '\n', 0x1a};

const char geok_entry_no_memory[] = "there is no memory to unpack it";

static void put(uint8_t *at, size_t value) {
    for (int i = 0; i < 4; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

static size_t get(const uint8_t *at) {
    return at[0] | (size_t)at[1] << 8 | (size_t)at[2] << 16 | (size_t)at[3] << 24;
}

static size_t checksum(const uint8_t *bytes, size_t size) {
    return crc32(0, bytes + AT_KEY, (uInt)(size - AT_KEY));
}

geok_status geok_entry_encode(const geok_entry *entry, uint8_t **bytes, size_t *size) {
    const geok_binary *binary = &entry->binary;
    const size_t name_size = strlen(entry->name), symbol_size = strlen(binary->symbol);
    if (binary->size == 0 || binary->size > GEOK_ENTRY_MAX_CUBIN || symbol_size == 0 ||
        symbol_size > GEOK_ENTRY_MAX_SYMBOL)
        return GEOK_FAIL(GEOK_ERR_CACHE,
                         "%s has a cubin of %zu bytes and a symbol of %zu; a cache entry holds 1 "
                         "to %zu and 1 to %d",
                         entry->name, binary->size, symbol_size, GEOK_ENTRY_MAX_CUBIN,
                         GEOK_ENTRY_MAX_SYMBOL);
    const size_t packed_at = GEOK_ENTRY_HEADER_BYTES + name_size + symbol_size;
    uLongf packed_size = compressBound(binary->size);
    uint8_t *file = calloc(1, packed_at + packed_size);
    if (!file || compress(file + packed_at, &packed_size, binary->cubin, binary->size) != Z_OK) {
        free(file);
        return GEOK_FAIL(GEOK_ERR_CACHE, "there is no memory to pack %s", entry->name);
    }
    memcpy(file, magic, sizeof magic);
    put(file + AT_FORMAT, FORMAT);
    memcpy(file + AT_KEY, entry->key.bytes, sizeof entry->key.bytes);
    memcpy(file + AT_TARGET, entry->target, strlen(entry->target));
    memcpy(file + AT_KIND, binary->compiler.kind, strlen(binary->compiler.kind));
    put(file + AT_MAJOR, (size_t)binary->compiler.major);
    put(file + AT_MINOR, (size_t)binary->compiler.minor);
    put(file + AT_NAME_SIZE, name_size);
    put(file + AT_SYMBOL_SIZE, symbol_size);
    put(file + AT_CUBIN_SIZE, binary->size);
    put(file + AT_PACKED_SIZE, packed_size);
    memcpy(file + GEOK_ENTRY_HEADER_BYTES, entry->name, name_size);
    memcpy(file + GEOK_ENTRY_HEADER_BYTES + name_size, binary->symbol, symbol_size);
    *size = packed_at + packed_size;
    put(file + AT_CRC, checksum(file, *size));
    *bytes = file;
    return GEOK_OK;
}

const char *geok_entry_check_header(const uint8_t *header, uint64_t size) {
    if (size < GEOK_ENTRY_HEADER_BYTES)
        return "it is shorter than a header";
    if (memcmp(header, magic, sizeof magic) != 0 || get(header + AT_FORMAT) != FORMAT)
        return "it does not start as an entry of format 1 does";
    const size_t name = get(header + AT_NAME_SIZE), symbol = get(header + AT_SYMBOL_SIZE);
    const size_t cubin = get(header + AT_CUBIN_SIZE), packed = get(header + AT_PACKED_SIZE);
    if (name > GEOK_ENTRY_MAX_NAME || symbol == 0 || symbol > GEOK_ENTRY_MAX_SYMBOL || cubin == 0 ||
        cubin > GEOK_ENTRY_MAX_CUBIN || packed > MAX_PACKED || cubin / MAX_DEFLATE_RATIO > packed)
        return "a size in its header is past the limits";
    if (size != GEOK_ENTRY_HEADER_BYTES + name + symbol + packed)
        return "its length is not the one in its header";
    if (header[AT_KIND - 1] != 0 || header[AT_MAJOR - 1] != 0 ||
        get(header + AT_MAJOR) > MAX_VERSION || get(header + AT_MINOR) > MAX_VERSION)
        return "its target or compiler is malformed";
    return NULL;
}

static const char *unpack(const uint8_t *packed, size_t packed_size, geok_binary *binary) {
    uLongf made = binary->size;
    uLong used = packed_size;
    const int result = binary->cubin && binary->symbol
                           ? uncompress2(binary->cubin, &made, packed, &used)
                           : Z_MEM_ERROR;
    if (result == Z_OK && made == binary->size && used == packed_size)
        return NULL;
    geok_binary_free(binary);
    return result == Z_MEM_ERROR ? geok_entry_no_memory : "its cubin does not unpack";
}

const char *geok_entry_decode(const uint8_t *bytes, size_t size, geok_entry *entry) {
    *entry = (geok_entry){0};
    const char *fault = geok_entry_check_header(bytes, size);
    if (fault)
        return fault;
    if (get(bytes + AT_CRC) != checksum(bytes, size))
        return "its checksum is wrong";
    const size_t name_size = get(bytes + AT_NAME_SIZE), symbol_size = get(bytes + AT_SYMBOL_SIZE);
    const uint8_t *name = bytes + GEOK_ENTRY_HEADER_BYTES, *symbol = name + name_size;
    if (memchr(name, 0, name_size + symbol_size))
        return "its name or symbol is malformed";

    geok_binary *binary = &entry->binary;
    memcpy(entry->key.bytes, bytes + AT_KEY, sizeof entry->key.bytes);
    memcpy(entry->target, bytes + AT_TARGET, sizeof entry->target);
    memcpy(entry->name, name, name_size);
    memcpy(binary->compiler.kind, bytes + AT_KIND, sizeof binary->compiler.kind);
    binary->compiler.major = (int)get(bytes + AT_MAJOR);
    binary->compiler.minor = (int)get(bytes + AT_MINOR);
    binary->symbol = strndup((const char *)symbol, symbol_size);
    binary->size = get(bytes + AT_CUBIN_SIZE);
    binary->cubin = malloc(binary->size);
    return unpack(symbol + symbol_size, get(bytes + AT_PACKED_SIZE), binary);
}
