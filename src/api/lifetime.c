/* Settings and shutdown. */
#include <geok/runtime.h>

#include "jit/kernel.h"
#include "jit/machine.h"
#include "jit/setup.h"

geok_status geok_configure(const char *name, const char *value) {
    return geok_blame(__func__, name ? geok_setup_override(name, value)
                                     : GEOK_FAIL(GEOK_ERR_ARGUMENT, "name is NULL"));
}

void geok_shutdown(void) {
    geok_kernels_unload();
    geok_machine_close();
    geok_setup_reset();
}
