/* What a kernel is made from, and what comes of it. The compiler and the cache meet here. */
#ifndef GEOK_CORE_RECIPE_H
#define GEOK_CORE_RECIPE_H

#include "core/program.h"

typedef struct geok_recipe {
    const geok_program *program;
    const char *entry;          /* as in C++: "scale", "ops::scale<float, 4>" */
    const char *const *options; /* one in each string */
    size_t option_count;
} geok_recipe;

typedef struct geok_compiler_id {
    char kind[8]; /* "nvrtc" or "nvcc" */
    int major;
    int minor;
} geok_compiler_id;

/* All zero is empty. */
typedef struct geok_binary {
    void *cubin;
    size_t size;
    char *symbol; /* the entry's name inside the cubin, mangled unless it is extern "C" */
    geok_compiler_id compiler;
} geok_binary;

/* Frees what it holds, and empties it. */
void geok_binary_free(geok_binary *binary);

#endif
