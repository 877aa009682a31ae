/* Reverse KL on the host. */
#ifndef GEOK_HOST_REVERSE_KL_H
#define GEOK_HOST_REVERSE_KL_H

#include <geok/reverse_kl.h>

/* Takes checked arguments, whose grad may be NULL. */
void geok_host_reverse_kl(const geok_reverse_kl_args *args);

#endif
