/* Smooth L1 on a GPU. */
#ifndef GEOK_OPS_ELEMENTWISE_SMOOTH_L1_LAUNCH_H
#define GEOK_OPS_ELEMENTWISE_SMOOTH_L1_LAUNCH_H

#include <geok/smooth_l1_loss.h>

#include "ops/common/call.h"

extern geok_variant geok_smooth_l1_variants[9];

/* Takes checked arguments whose inputs are expanded to one shape. Any output may be NULL. */
geok_status geok_smooth_l1_launch(geok_call *call, const geok_smooth_l1_loss_args *args);

#endif
