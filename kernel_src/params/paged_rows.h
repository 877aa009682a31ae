/* Rows of heads, by token and in the pages of a KV cache. Strides are in bytes. */
#ifndef GEOK_PARAMS_PAGED_ROWS_H
#define GEOK_PARAMS_PAGED_ROWS_H

typedef struct token_rows {
    char *data;
    long long token_stride, head_stride;
} token_rows;

typedef struct cache_rows {
    char *data;
    long long page_stride, slot_stride, head_stride;
} cache_rows;

#endif
