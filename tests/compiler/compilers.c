#include "compiler/compilers.h"

#include <stdlib.h>

static const char *pin(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

static geok_status find(geok_compiler_mode kind, geok_compilers *compilers) {
    return geok_compilers_find(&(geok_compiler_settings){kind, pin("GEOK_NVRTC"), pin("GEOK_NVCC")},
                               compilers);
}

bool has_compiler(geok_compiler_mode kind) {
    geok_compilers compilers;
    const geok_compiler *chosen;
    const bool found =
        find(kind, &compilers) == GEOK_OK && compilers.count > 0 &&
        (kind == GEOK_COMPILER_NVRTC ||
         geok_compilers_choose(&compilers, (geok_compiler_need){0}, &chosen, NULL) == GEOK_OK);
    geok_compilers_free(&compilers);
    return found;
}

const geok_compiler *real_compiler(geok_compiler_mode kind) {
    static geok_compilers compilers;
    const geok_compiler *chosen = NULL;
    assert_ok(find(kind, &compilers));
    assert_ok(geok_compilers_choose(&compilers, (geok_compiler_need){0}, &chosen, NULL));
    return chosen;
}

geok_status compile_text(const geok_compiler *compiler, const char *text, const char *entry) {
    const geok_program program = {.source = {"test.cu", text}};
    const geok_target target = geok_target_of(90);
    geok_binary binary;
    const geok_status status = geok_compile(
        compiler, &(geok_recipe){.program = &program, .entry = entry}, &target, &binary, NULL);
    geok_binary_free(&binary);
    return status;
}
