/* RMSNorm on host tensors, in double. The arguments have been validated. */
#ifndef GEOK_HOST_RMSNORM_H
#define GEOK_HOST_RMSNORM_H

#include <geok/rmsnorm.h>

/* residual_out is set whenever residual is. */
void geok_host_rmsnorm(const geok_rmsnorm_args *args);

geok_status geok_host_rmsnorm_backward(const geok_rmsnorm_backward_args *args);

#endif
