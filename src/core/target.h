/* What a cubin is built for. Each compute capability has one target: sm_90a for 9.0, whose kernels
 * use its own instructions, and the plain one for the others. */
#ifndef GEOK_CORE_TARGET_H
#define GEOK_CORE_TARGET_H

#include <geok/base.h>

#define GEOK_OLDEST_CAPABILITY 80
#define GEOK_HOPPER_CAPABILITY 90
#define GEOK_MAX_TARGETS 32

typedef struct geok_target {
    int capability; /* 90 for 9.0 */
    char name[16];  /* "sm_90a" */
} geok_target;

/* All zero is empty. No target is in it twice. */
typedef struct geok_targets {
    size_t count;
    geok_target items[GEOK_MAX_TARGETS];
} geok_targets;

/* The target that a GPU of this capability asks for. */
geok_target geok_target_of(int capability);

bool geok_targets_has(const geok_targets *targets, int capability);

/* Appends that target unless it is there. False if the list is full. */
bool geok_targets_add(geok_targets *targets, int capability);

/* The targets whose cubins run on that GPU, best first: for 8.9, sm_89, sm_86 and sm_80. */
void geok_targets_runnable(int capability, geok_targets *targets);

/* Reads "sm_90a", "SM90", "90", "9.0", "hopper", "all", or a list such as "8.0;8.6 9.0+PTX". Fails
 * with GEOK_ERR_CONFIG, also for an empty list and for a target older than sm_80; the message
 * quotes the item, and the caller adds where it came from. */
geok_status geok_targets_parse(const char *text, geok_targets *targets);

#endif
