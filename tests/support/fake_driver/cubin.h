/* Reads a cubin, which is an ELF file. Like the driver, it trusts the file to be whole. */
#ifndef GEOK_TESTS_FAKE_CUBIN_H
#define GEOK_TESTS_FAKE_CUBIN_H

#include <stdbool.h>
#include <stddef.h>

#define CUBIN_MAX_PARAMETERS 64

typedef struct cubin_file {
    size_t size;
    int arch;       /* 90 for sm_90a */
    int cuda_major; /* of the compiler */
} cubin_file;

typedef struct cubin_kernel {
    int registers;
    int max_threads; /* its launch bounds, or 1024 */
    int static_shared;
    size_t parameter_count;
    size_t parameter_offsets[CUBIN_MAX_PARAMETERS];
    size_t parameter_sizes[CUBIN_MAX_PARAMETERS];
} cubin_kernel;

/* False if it is not a cubin. */
bool cubin_read(const void *image, cubin_file *file);

/* False if it has no __global__ function with that symbol. */
bool cubin_find(const void *image, const char *symbol, cubin_kernel *kernel);

#endif
