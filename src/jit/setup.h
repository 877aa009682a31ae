/* The settings in force, with the cache and the compilers that they name. geok_configure() starts a
 * new setup, and work that is under way finishes with the one that it acquired. */
#ifndef GEOK_JIT_SETUP_H
#define GEOK_JIT_SETUP_H

#include "cache/cache.h"
#include "compiler/compiler.h"
#include "jit/state.h"

typedef struct geok_setup {
    geok_config config;
    geok_cache cache;
    _Atomic bool warned; /* of a cache that cannot be used */

    /* The rest is setup.c's own. */
    size_t users;
    geok_compilers compilers;
    bool compilers_whole; /* false while a thread works on them */
} geok_setup;

/* Fails if a setting is bad; there is then nothing to release. */
geok_status geok_setup_acquire(geok_setup **setup);
void geok_setup_release(geok_setup *setup);

geok_status geok_setup_override(const char *name, const char *value);
/* Forgets the overrides and the settings read. */
void geok_setup_reset(void);

/* Runs `work` on the candidate compilers, which no other thread uses meanwhile. */
geok_status geok_setup_with_compilers(geok_setup *setup,
                                      geok_status (*work)(geok_compilers *compilers, void *user),
                                      void *user);

/* geok_compilers_choose(), for any thread. The compiler lives as long as the setup. */
geok_status geok_setup_choose(geok_setup *setup, geok_compiler_need need,
                              const geok_compiler **compiler, geok_target *target);

#endif
