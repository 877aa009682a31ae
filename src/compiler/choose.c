/* Which candidate builds a kernel, and what to say when none can. */
#include <stdlib.h>

#include "compiler/backend.h"

#define OLDEST_MAJOR 12
#define OLDEST_MINOR 4

/* The release that first builds a capability, where that is later than the oldest supported. */
static const struct {
    int capability, major, minor;
} introduced[] = {{88, 13, 0},  {100, 12, 8}, {101, 12, 8}, {103, 12, 9},
                  {110, 13, 0}, {120, 12, 8}, {121, 12, 9}};

static geok_status check_age(const geok_compiler *compiler) {
    const geok_compiler_id *id = &compiler->id;
    if (id->major > OLDEST_MAJOR || (id->major == OLDEST_MAJOR && id->minor >= OLDEST_MINOR))
        return GEOK_OK;
    return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "it is version %d.%d, and geok needs %d.%d or later",
                     id->major, id->minor, OLDEST_MAJOR, OLDEST_MINOR);
}

static void probe(geok_compiler *compiler) {
    compiler->probed = true;
    const geok_status status =
        geok_is_nvrtc(compiler) ? geok_nvrtc_probe(compiler) : geok_nvcc_probe(compiler);
    if ((compiler->id.major > 0 && check_age(compiler) != GEOK_OK) || status != GEOK_OK) {
        compiler->problem = strdup(geok_last_error());
        compiler->targets.count = 0;
    }
}

static const geok_target *best_target(const geok_compiler *compiler, const geok_targets *wanted) {
    for (size_t i = 0; i < wanted->count; i++)
        if (geok_targets_has(&compiler->targets, wanted->items[i].capability))
            return &wanted->items[i];
    return NULL;
}

static geok_status lacks_target(const geok_compiler *compiler, const geok_target *target) {
    const geok_compiler_id *id = &compiler->id;
    for (size_t i = 0; i < GEOK_COUNT(introduced); i++)
        if (introduced[i].capability == target->capability &&
            introduced[i].major * 100 + introduced[i].minor > id->major * 100 + id->minor)
            return GEOK_FAIL(GEOK_ERR_NO_COMPILER,
                             "it is version %d.%d, and %s needs %d.%d or later", id->major,
                             id->minor, target->name, introduced[i].major, introduced[i].minor);
    geok_text known = {0};
    for (size_t i = 0; i < compiler->targets.count; i++)
        geok_text_printf(&known, " %s", compiler->targets.items[i].name);
    char *list = geok_text_take(&known);
    geok_set_error("it is version %d.%d, which does not know %s, only%s", id->major, id->minor,
                   target->name, list ? list : " others");
    free(list);
    return GEOK_ERR_NO_COMPILER;
}

geok_status geok_compiler_judge(geok_compiler *compiler, geok_compiler_need need) {
    /* A library whose name rules it out is not loaded, since it could never be unloaded. */
    const geok_compiler_id *id = &compiler->id;
    if (!compiler->probed && id->major > 0 && id->major < OLDEST_MAJOR)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "it is of CUDA %d, and geok needs %d.%d or later",
                         id->major, OLDEST_MAJOR, OLDEST_MINOR);
    if (!compiler->probed && (need.max_major == 0 || id->major <= need.max_major))
        probe(compiler);
    if (compiler->probed && compiler->targets.count == 0)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "%s",
                         compiler->problem ? compiler->problem
                                           : "it builds no target from sm_80 on");
    if (need.max_major > 0 && id->major > need.max_major)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER,
                         "it is of CUDA %d, and its cubins do not load on a CUDA %d driver",
                         id->major, need.max_major);
    if (need.targets && !best_target(compiler, need.targets))
        return lacks_target(compiler, &need.targets->items[0]);
    return GEOK_OK;
}

static const char *remedy(const geok_compilers *compilers, geok_compiler_need need) {
    if (compilers->pinned)
        return "Correct the pin, or unset it so that geok searches";
    if (need.max_major > 0 && need.max_major < OLDEST_MAJOR)
        return "geok needs a driver for CUDA 12 or later";
    if (compilers->mode == GEOK_COMPILER_NVCC)
        return "Install a CUDA toolkit that suits and set CUDA_HOME or GEOK_NVCC, or unset "
               "GEOK_COMPILER to allow NVRTC";
    if (need.max_major == 12)
        return "Install NVRTC 12.9 (`pip install nvidia-cuda-nvrtc-cu12`, or a CUDA 12 toolkit); "
               "if it is not found, give "
               "its path in GEOK_NVRTC";
    return "Install a recent NVRTC (`pip install nvidia-cuda-nvrtc`, or nvidia-cuda-nvrtc-cu12 for "
           "a CUDA 12 driver, or a "
           "CUDA toolkit); if it is not found, give its path in GEOK_NVRTC";
}

static geok_status refuse(geok_compilers *compilers, geok_compiler_need need) {
    if (compilers->mode == GEOK_COMPILER_NONE)
        return GEOK_FAIL(GEOK_ERR_NO_COMPILER, "GEOK_COMPILER=none forbids compiling; fill the "
                                               "cache with geok_precompile, or unset it");
    geok_text text = {0};
    if (compilers->count == 0)
        geok_text_printf(&text, "no %s was found. ",
                         compilers->mode == GEOK_COMPILER_AUTO    ? "NVRTC or nvcc"
                         : compilers->mode == GEOK_COMPILER_NVRTC ? "NVRTC"
                                                                  : "nvcc");
    else
        geok_text_printf(&text, "no compiler can build %s:\n",
                         need.targets ? need.targets->items[0].name : "kernels");
    for (size_t i = 0; i < compilers->count; i++) {
        geok_compiler *compiler = &compilers->items[i];
        geok_compiler_judge(compiler, need);
        geok_text_printf(&text, "  %s (from %s): %s\n", compiler->path, compiler->origin,
                         geok_last_error());
    }
    char *reasons = geok_text_take(&text);
    geok_set_error("%s%s", reasons ? reasons : "no compiler suits. ", remedy(compilers, need));
    free(reasons);
    return GEOK_ERR_NO_COMPILER;
}

geok_status geok_compilers_choose(geok_compilers *compilers, geok_compiler_need need,
                                  const geok_compiler **chosen, geok_target *target) {
    for (size_t i = 0; i < compilers->count; i++) {
        geok_compiler *compiler = &compilers->items[i];
        if (geok_compiler_judge(compiler, need) != GEOK_OK)
            continue;
        *chosen = compiler;
        if (target)
            *target = *best_target(compiler, need.targets ? need.targets : &compiler->targets);
        return GEOK_OK;
    }
    return refuse(compilers, need);
}
