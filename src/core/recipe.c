#include "core/recipe.h"

#include <stdlib.h>

void geok_binary_free(geok_binary *binary) {
    free(binary->cubin);
    free(binary->symbol);
    *binary = (geok_binary){0};
}
