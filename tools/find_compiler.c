/* For `make setup`: exits with 0 if geok finds a compiler that really builds a kernel for the
 * visible GPUs, or for sm_90a where there is none. */
#include <stdio.h>

#include "api/audiences.h"
#include "jit/setup.h"

static geok_status try_compiler(geok_setup *setup, const geok_audience *audience) {
    static const geok_program program = {.source = {"probe.cu", "__global__ void probe() {}"}};
    const geok_compiler *compiler;
    geok_target target;
    GEOK_TRY(geok_setup_choose(setup, geok_audience_need(audience), &compiler, &target));
    geok_binary binary;
    GEOK_TRY(geok_compile(compiler, &(geok_recipe){.program = &program, .entry = "probe"}, &target,
                          &binary, NULL));
    geok_binary_free(&binary);
    printf("setup: %s compiles for %s\n", compiler->path, target.name);
    return GEOK_OK;
}

int main(void) {
    geok_audiences audiences;
    if (geok_audiences_find(&(geok_targets){0}, &audiences) != GEOK_OK) {
        audiences.count = 1;
        audiences.items[0] = geok_audience_of(GEOK_HOPPER_CAPABILITY, 0);
    }
    geok_setup *setup = NULL;
    geok_status status = geok_setup_acquire(&setup);
    for (size_t i = 0; status == GEOK_OK && i < audiences.count; i++)
        status = try_compiler(setup, &audiences.items[i]);
    if (status != GEOK_OK)
        fprintf(stderr, "setup: %s\n", geok_last_error());
    geok_setup_release(setup);
    return status != GEOK_OK;
}
