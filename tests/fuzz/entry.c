/* Whatever decodes as an entry survives being stored and read again. */
#include <zlib.h>

#include "cache/entry.h"
#include "fuzz/fuzz.h"

static void decode(const uint8_t *bytes, size_t size) {
    geok_entry entry, again;
    if (geok_entry_decode(bytes, size, &entry)) {
        require(!entry.binary.cubin && !entry.binary.symbol);
        return;
    }
    uint8_t *stored;
    size_t stored_size;
    require(geok_entry_encode(&entry, &stored, &stored_size) == GEOK_OK);
    require(!geok_entry_decode(stored, stored_size, &again));
    require(again.binary.size == entry.binary.size &&
            memcmp(again.binary.cubin, entry.binary.cubin, entry.binary.size) == 0);
    require(strcmp(again.binary.symbol, entry.binary.symbol) == 0);
    require(strcmp(again.name, entry.name) == 0 && strcmp(again.target, entry.target) == 0);
    geok_binary_free(&again.binary);
    geok_binary_free(&entry.binary);
    free(stored);
}

/* Once as it is, and once with its checksum put right, which no mutation would manage. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    decode(data, size);
    uint8_t *mended = size >= GEOK_ENTRY_HEADER_BYTES ? malloc(size) : NULL;
    if (!mended)
        return 0;
    memcpy(mended, data, size);
    const uLong crc = crc32(0, mended + 16, (uInt)size - 16);
    for (int i = 0; i < 4; i++)
        mended[12 + i] = (uint8_t)(crc >> 8 * i);
    decode(mended, size);
    free(mended);
    return 0;
}
