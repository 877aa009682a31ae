#include "core/args.h"

#include <string.h>

#include "core/error.h"

/* No struct will be this large, so a larger struct_size is uninitialised memory. */
#define LARGEST_STRUCT 4096

geok_status geok_read_args(const char *name, void *copy, size_t size, size_t oldest_size,
                           const void *given) {
    if (!given)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT, "%s is NULL", name);
    const size_t given_size = *(const size_t *)given;
    if (given_size < oldest_size || given_size > LARGEST_STRUCT)
        return GEOK_FAIL(GEOK_ERR_ARGUMENT,
                         "%s->struct_size is %zu, not %zu; start from the struct's _INIT macro",
                         name, given_size, size);
    for (size_t at = size; at < given_size; at++)
        if (((const unsigned char *)given)[at] != 0)
            return GEOK_FAIL(GEOK_ERR_UNSUPPORTED,
                             "%s sets a field at byte %zu that geok %s does not have; upgrade geok",
                             name, at, geok_version());
    const size_t known = given_size < size ? given_size : size;
    memcpy(copy, given, known);
    memset((char *)copy + known, 0, size - known);
    return GEOK_OK;
}

geok_status geok_read_exec(geok_exec *copy, const geok_exec *given) {
    const size_t oldest_size = GEOK_SIZE_THROUGH(geok_exec, prepare);
    if (given && given->struct_size != 0)
        return geok_read_args("exec", copy, sizeof *copy, oldest_size, given);
    memset(copy, 0, sizeof *copy);
    if (given)
        memcpy(copy, given, oldest_size);
    return GEOK_OK;
}
