#include "jit/machine.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/memory.h"
#include "jit/state.h"

static geok_status open_gpus(const geok_driver *driver, geok_machine **opened) {
    geok_machine *machine =
        malloc(sizeof *machine + (size_t)driver->gpu_count * sizeof machine->gpus[0]);
    if (!machine)
        return GEOK_OUT_OF_MEMORY();
    machine->driver = *driver;
    for (int i = 0; i < driver->gpu_count; i++) {
        const geok_status status = geok_cuda_open(&machine->gpus[i], &machine->driver, i);
        if (status != GEOK_OK) {
            free(machine);
            return status;
        }
    }
    *opened = machine;
    return GEOK_OK;
}

/* Opening takes hold of nothing in the driver, so a thread that loses the race only frees. */
geok_status geok_machine_get(geok_machine **machine, int *driver_version) {
    geok_state *state = geok_state_peek();
    if (!state->machine) {
        geok_driver driver;
        const geok_status status = geok_driver_open(&driver);
        if (driver_version)
            *driver_version = driver.version;
        GEOK_TRY(status);
        geok_machine *opened = NULL;
        geok_machine *none = NULL;
        GEOK_TRY(open_gpus(&driver, &opened));
        if (!atomic_compare_exchange_strong(&state->machine, &none, opened))
            free(opened);
    }
    *machine = state->machine;
    if (driver_version)
        *driver_version = (*machine)->driver.version;
    return GEOK_OK;
}

geok_status geok_machine_gpu(int ordinal, geok_cuda_device **gpu) {
    geok_machine *machine = geok_state_peek()->machine;
    if (!machine)
        GEOK_TRY(geok_machine_get(&machine, NULL));
    const int count = machine->driver.gpu_count;
    if (ordinal < 0 || ordinal >= count)
        return GEOK_FAIL(GEOK_ERR_NO_GPU,
                         "there is no GPU %d: %d %s visible, numbered from 0 (see "
                         "CUDA_VISIBLE_DEVICES)",
                         ordinal, count, count == 1 ? "is" : "are");
    *gpu = &machine->gpus[ordinal];
    return GEOK_OK;
}

geok_status geok_machine_supports(const geok_cuda_device *gpu) {
    if (gpu->gpu.capability >= GEOK_OLDEST_CAPABILITY)
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_UNSUPPORTED_GPU,
                     "GPU %d (%s) is sm_%d, but geok needs sm_%d (Ampere) or later; use a newer "
                     "GPU, or host tensors",
                     gpu->gpu.ordinal, gpu->name, gpu->gpu.capability, GEOK_OLDEST_CAPABILITY);
}

void geok_machine_close(void) {
    geok_machine *machine = atomic_exchange(&geok_state_peek()->machine, NULL);
    for (int i = 0; machine && i < machine->driver.gpu_count; i++)
        geok_cuda_close(&machine->gpus[i]);
    free(machine);
}
