/* The KV append on host tensors. The arguments have been validated. */
#ifndef GEOK_HOST_KV_APPEND_H
#define GEOK_HOST_KV_APPEND_H

#include <geok/kv_append.h>

/* Checks that each of `slots`, a host tensor, is -1 or a slot of `cache`. */
geok_status geok_host_check_slots(const geok_tensor *slots, const geok_tensor *cache);

geok_status geok_host_kv_append(const geok_kv_append_args *args);

#endif
