/* A CUDA source file with every header that it includes, all in memory. */
#ifndef GEOK_CORE_PROGRAM_H
#define GEOK_CORE_PROGRAM_H

#include <geok/kernel.h>

typedef struct geok_program {
    geok_source source;
    const geok_source *headers;
    size_t header_count;
} geok_program;

#endif
