/* The fake driver's loaded kernels. A CUfunction is the CUkernel itself. */
#ifndef GEOK_TESTS_FAKE_KERNEL_H
#define GEOK_TESTS_FAKE_KERNEL_H

#include "support/fake_driver/cubin.h"
#include "support/fake_driver/internal.h"

struct CUkern_st {
    char symbol[128];
    int arch;
    cubin_kernel facts;
    atomic_int dynamic_shared_limit[FAKE_MAX_GPUS];
    atomic_bool large_clusters[FAKE_MAX_GPUS];
    CUkernel next;
};

/* Refuses a kernel that the current context's GPU cannot run. */
CUresult fake_check_arch(CUkernel kernel);

/* The most threads in a block, by its launch bounds and its registers. */
int fake_max_threads(CUkernel kernel);

/* How many of its warps a multiprocessor has registers for. */
int fake_warps_by_registers(CUkernel kernel);

#endif
