/* Smooth L1 on the host. */
#ifndef GEOK_HOST_SMOOTH_L1_LOSS_H
#define GEOK_HOST_SMOOTH_L1_LOSS_H

#include <geok/smooth_l1_loss.h>

/* Takes checked arguments whose inputs are expanded to one shape. Any output may be NULL. */
void geok_host_smooth_l1_loss(const geok_smooth_l1_loss_args *args);

#endif
