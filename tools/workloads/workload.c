#include "workloads/workload.h"

#define WORKLOAD_ADDRESS(name) &workload_##name,
const workload *const workloads[] = {GEOK_OPS(WORKLOAD_ADDRESS) NULL};
