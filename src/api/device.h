#ifndef GEOK_API_DEVICE_H
#define GEOK_API_DEVICE_H

#include <geok/tensor.h>

/* Refuses what is neither GEOK_HOST nor GEOK_CUDA(i). `name` is the argument's. */
geok_status geok_api_check_device(const char *name, geok_device device);

/* The same, but it refuses the host too. */
geok_status geok_api_check_gpu(const char *name, geok_device device);

#endif
