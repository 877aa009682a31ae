/* What the host decides of attention's schedule, from shapes alone. The lengths are the device's.
 */
#ifndef GEOK_OPS_ATTENTION_SCHEDULE_H
#define GEOK_OPS_ATTENTION_SCHEDULE_H

#include <stddef.h>
#include <stdint.h>

#include "params/paged_attention.h"

/* Each function reads the shapes, the tile sizes and `workers`. */

/* The value of direct_splits: 0 where the planner is worth its launch. */
int geok_attention_direct_splits(const attention_params *p);

/* How many of the first items have their keys prefetched while the planner works. */
int geok_attention_prefetched_items(const attention_params *p, int sm_count);

/* About how many items there can be before any split. */
int64_t geok_attention_tiles(const attention_params *p);

/* Sets partial_capacity and returns the size of the workspace. Neither depends on the keys. */
size_t geok_attention_size_workspace(attention_params *p, int sm_count);

void geok_attention_place_workspace(attention_params *p, char *workspace);

#endif
