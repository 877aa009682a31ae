#ifndef GEOK_CORE_MEMORY_H
#define GEOK_CORE_MEMORY_H

#include "core/error.h"

/* The failure of a small allocation, about which there is no more to say. */
#define GEOK_OUT_OF_MEMORY() GEOK_FAIL(GEOK_ERR_MEMORY, "the host is out of memory")

#endif
