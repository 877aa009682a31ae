/* How the threads that count a mask share it out. */
#ifndef GEOK_OPS_TOKENS_PIECES_H
#define GEOK_OPS_TOKENS_PIECES_H

#include <geok/tensor.h>

#include "params/token_loss.h"

/* The longest piece, so that kernels can index one with an int. */
#define GEOK_LONGEST_PIECE ((int64_t)1 << 30)

/* The least power of two that is `n` or more, but at most `most`. */
static inline int geok_power_of_two(int64_t n, int most) {
    int power = 1;
    while (power < n && power < most)
        power *= 2;
    return power;
}

/* How to read the elements of a mask, which may be NULL. Nothing is to be counted yet. */
mask_pieces geok_mask_format(const geok_tensor *mask);

/* Asks for the counts of a (batch, tokens) mask that is not empty, of each row or of all. A row is
 * cut into at most `blocks` / batch pieces, unless it is too long for that. */
void geok_cut_mask(mask_pieces *pieces, const geok_tensor *mask, bool by_row, int64_t blocks,
                   int threads);

#endif
