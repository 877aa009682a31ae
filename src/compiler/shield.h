/* Shields the host process from NVRTC, which replaces signal handlers, overflows small stacks, and
 * leaves its locks held in a child that is forked while it runs. */
#ifndef GEOK_COMPILER_SHIELD_H
#define GEOK_COMPILER_SHIELD_H

/* Between these two fork() waits, and afterwards the host's signal handlers are as they were. */
void geok_shield_enter(void);
void geok_shield_leave(void);

/* Runs `work` between them on a large stack, or on this thread's if no thread can be started. */
void geok_shielded(void (*work)(void *), void *argument);

#endif
