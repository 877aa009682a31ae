/* Byte counts as people write and read them. K, M, G and T are powers of 1024 in every spelling. */
#ifndef GEOK_CORE_SIZE_H
#define GEOK_CORE_SIZE_H

#include <geok/base.h>

/* Reads "4096", "500M", "2g", "1.5 GiB" or "10 MB", in any locale. Fails with GEOK_ERR_CONFIG; the
 * message quotes the text, and the caller adds where it came from. */
geok_status geok_size_parse(const char *text, uint64_t *bytes);

typedef struct geok_size_text {
    char text[24];
} geok_size_text;

/* "812 B" or "1.5 MiB":  printf("%s", geok_size_format(bytes).text) */
geok_size_text geok_size_format(uint64_t bytes);

#endif
