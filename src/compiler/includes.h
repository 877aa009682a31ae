/* A program's #include lines. NVRTC finds a header only by its exact name and nvcc also relative to
 * the file that includes it, so geok resolves the names itself, in one way for both. */
#ifndef GEOK_COMPILER_INCLUDES_H
#define GEOK_COMPILER_INCLUDES_H

#include "core/program.h"
#include "core/text.h"

typedef struct geok_include {
    const char *name; /* after its " or <. NULL: a macro gives it */
    size_t length;
    size_t line;
    const char *rest; /* the text that is yet to be read */
} geok_include;

/* for (geok_include at = geok_includes_of(file); geok_include_next(&at);) passes over comments. */
geok_include geok_includes_of(const geok_source *file);
bool geok_include_next(geok_include *at);

/* The header that it names, or NULL. A quoted name in a header is first tried beside that header.
 * The source's own name plays no part, as it plays none in the cache's key. */
const geok_source *geok_include_resolve(const geok_program *program, const geok_source *file,
                                        const geok_include *at);

/* Appends a file's text as a compiler gets it: with no byte order mark, which NVRTC takes for a
 * token, and with each header included by its exact name. */
void geok_append_resolved(geok_text *text, const geok_program *program, const geok_source *file);

#endif
