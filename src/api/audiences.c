#include "api/audiences.h"

#include "jit/machine.h"

static geok_status visible_targets(geok_targets *targets, int *driver_version) {
    geok_machine *machine = NULL;
    GEOK_TRY(geok_machine_get(&machine, driver_version));
    geok_status status = GEOK_OK;
    for (int i = 0; i < machine->driver.gpu_count; i++) {
        status = geok_machine_supports(&machine->gpus[i]);
        if (status == GEOK_OK)
            geok_targets_add(targets, machine->gpus[i].gpu.capability);
    }
    return targets->count > 0 ? GEOK_OK : status;
}

geok_status geok_audiences_find(const geok_targets *named, geok_audiences *audiences) {
    geok_targets targets = *named;
    int driver_version = 0;
    audiences->count = 0;
    if (targets.count == 0)
        GEOK_TRY(visible_targets(&targets, &driver_version));
    for (size_t i = 0; i < targets.count; i++)
        audiences->items[i] = geok_audience_of(targets.items[i].capability, driver_version);
    audiences->count = targets.count;
    return GEOK_OK;
}
