/* Reading the public structs that begin with struct_size, from programs built against any release.
 */
#ifndef GEOK_CORE_ARGS_H
#define GEOK_CORE_ARGS_H

#include <geok/exec.h>

/* The size of a struct in the first release that had it, given what was then its last field. */
#define GEOK_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Copies `given` into `copy`, of `size` bytes. Fields that the caller's release lacked become zero.
 * It refuses NULL, less than `oldest_size`, and a larger struct whose unknown bytes are not zero.
 * `name` is what messages call it. */
geok_status geok_read_args(const char *name, void *copy, size_t size, size_t oldest_size,
                           const void *given);

/* The same for geok_exec, which may be NULL or leave struct_size at 0. */
geok_status geok_read_exec(geok_exec *copy, const geok_exec *given);

#endif
