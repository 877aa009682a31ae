/* All that the process shares, and the lock that guards it. The lock is held only for moments, and
 * never across a call of the driver, a compiler, the cache or the log. Slow work takes a claim. */
#ifndef GEOK_JIT_STATE_H
#define GEOK_JIT_STATE_H

#include <geok/kernel.h>

#include "core/config.h"

/* What a warm call needs of the settings. 0: they have yet to be read. */
enum geok_switch {
    GEOK_SWITCHES_READ = 1,
    GEOK_SWITCH_PORTABLE = 2,
    GEOK_SWITCH_CHECK = 4
};

typedef struct geok_state {
    /* A warm call reads these two without the lock. */
    _Atomic unsigned switches;
    struct geok_machine *_Atomic machine;

    char *overrides[GEOK_SETTING_COUNT];
    struct geok_setup *setup;
    geok_kernel *kernels;
} geok_state;

geok_state *geok_state_peek(void);
geok_state *geok_state_lock(void);
void geok_state_unlock(void);

/* The right to work on `subject`, which one thread has at a time. It lives on that thread's stack.
 * A forked child starts with none taken, so publish the work in one step at its end. */
typedef struct geok_claim {
    const void *subject;
    struct geok_claim *next;
} geok_claim;

void geok_claim_take(geok_claim *claim, const void *subject);
void geok_claim_drop(geok_claim *claim);

#endif
