#include "ops/tokens/pieces.h"

#include "ops/tokens/options.h"

/* The loss kernel adds up the counts of a sequence's pieces again for each quad. */
#define MOST_PARTS_BY_ROW 8
#define LOADS_IN_FLIGHT 4

mask_pieces geok_mask_format(const geok_tensor *mask) {
    static const uint64_t top_bits[] = {0x8080808080808080, 0x8000800080008000, 0x8000000080000000,
                                        0x8000000000000000};
    if (!mask)
        return (mask_pieces){0};
    const int log2_size = __builtin_ctzl(geok_dtype_size(mask->dtype));
    return (mask_pieces){
        .mask = geok_matrix_view(mask),
        /* A float's sign is left out, so -0 does not count. */
        .value_bits = mask->dtype <= GEOK_F64 ? ~top_bits[log2_size] : UINT64_MAX,
        .top_bits = (uint32_t)(top_bits[log2_size] >> 32),
        .log2_size = log2_size,
    };
}

/* The loads that it takes to read `length` elements of a row. */
static int64_t loads_for(const mask_pieces *pieces, int64_t length) {
    return pieces->mask.column_stride == 1 ? geok_ceil_div(length, 16 >> pieces->log2_size)
                                           : length;
}

void geok_cut_mask(mask_pieces *pieces, const geok_tensor *mask, bool by_row, int64_t blocks,
                   int threads) {
    pieces->by_row = by_row;
    pieces->rows = mask->shape[0];
    pieces->width = mask->shape[1];
    if (!by_row && pieces->mask.row_stride == pieces->width * pieces->mask.column_stride) {
        pieces->width *= pieces->rows;
        pieces->rows = 1;
    }

    int64_t parts = geok_min(blocks / pieces->rows, loads_for(pieces, pieces->width) / threads);
    if (by_row)
        parts = geok_min(parts, MOST_PARTS_BY_ROW);
    parts = geok_max(parts, geok_ceil_div(pieces->width, GEOK_LONGEST_PIECE));
    pieces->length = (int)geok_round_up(geok_ceil_div(pieces->width, parts), 16);
    pieces->parts = (int)geok_ceil_div(pieces->width, pieces->length);

    /* A team grows while there are threads to spare, down to one load each. */
    const int64_t loads = loads_for(pieces, pieces->length);
    const int64_t spare = blocks * threads / (pieces->rows * pieces->parts);
    pieces->lanes = geok_power_of_two(
        geok_max(geok_ceil_div(loads, LOADS_IN_FLIGHT), geok_min(loads, spare / 2 + 1)), threads);
}
