#include "jit/kernel.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/compiler.h"
#include "core/memory.h"
#include "jit/state.h"

/* A kernel is one allocation: the struct, its arrays of pointers, then its strings. */
static char *pack(char **end, const char *string) {
    char *copy = *end;
    *end = stpcpy(copy, string) + 1;
    return copy;
}

static geok_kernel *new_from_variant(geok_variant *variant) {
    const char *text = variant->options ? variant->options : "";
    const size_t most_options = strlen(text) / 2 + 1;
    geok_kernel *kernel =
        calloc(1, sizeof *kernel + most_options * sizeof(char *) + strlen(text) + 1);
    if (!kernel)
        return NULL;
    const char **options = (const char **)(kernel + 1);
    char *end = (char *)(options + most_options);
    char *rest = pack(&end, text);
    size_t count = 0;
    for (const char *word = strsep(&rest, " "); word; word = strsep(&rest, " "))
        if (*word)
            options[count++] = word;
    kernel->name = variant->name;
    kernel->recipe = (geok_recipe){variant->program, variant->entry, options, count};
    kernel->hopper = variant->hopper;
    kernel->variant = variant;
    return kernel;
}

geok_status geok_kernel_of(geok_variant *variant, geok_kernel **kernel) {
    geok_state *state = geok_state_lock();
    *kernel = variant->kernel;
    if (!*kernel && (*kernel = new_from_variant(variant)) != NULL) {
        (*kernel)->next = state->kernels;
        state->kernels = *kernel;
        variant->kernel = *kernel;
    }
    geok_state_unlock();
    return *kernel ? GEOK_OK : GEOK_OUT_OF_MEMORY();
}

static size_t source_size(const geok_source *source) {
    return strlen(source->name) + strlen(source->text) + 2;
}

static geok_source pack_source(char **end, const geok_source *source) {
    const char *name = pack(end, source->name);
    return (geok_source){name, pack(end, source->text)};
}

static geok_kernel *new_from_recipe(const geok_recipe *recipe) {
    const geok_program *program = recipe->program;
    size_t size = sizeof(geok_kernel) + source_size(&program->source) + strlen(recipe->entry) + 1;
    for (size_t i = 0; i < program->header_count; i++)
        size += sizeof(geok_source) + source_size(&program->headers[i]);
    for (size_t i = 0; i < recipe->option_count; i++)
        size += sizeof(char *) + strlen(recipe->options[i]) + 1;
    geok_kernel *kernel = calloc(1, size);
    if (!kernel)
        return NULL;

    geok_source *headers = (geok_source *)(kernel + 1);
    const char **options = (const char **)(headers + program->header_count);
    char *end = (char *)(options + recipe->option_count);
    for (size_t i = 0; i < program->header_count; i++)
        headers[i] = pack_source(&end, &program->headers[i]);
    for (size_t i = 0; i < recipe->option_count; i++)
        options[i] = pack(&end, recipe->options[i]);
    kernel->name = pack(&end, recipe->entry);
    kernel->program =
        (geok_program){pack_source(&end, &program->source), headers, program->header_count};
    kernel->recipe = (geok_recipe){&kernel->program, kernel->name, options, recipe->option_count};

    /* The file's name stands where a target would, since compile errors must quote the right one.
     */
    const geok_sha256 seed = geok_cache_seed(recipe);
    kernel->identity = geok_cache_key_for(&seed, program->source.name);
    return kernel;
}

geok_status geok_kernel_open(const geok_recipe *recipe, geok_kernel **kernel) {
    GEOK_TRY(geok_recipe_check(recipe));
    geok_kernel *fresh = new_from_recipe(recipe);
    if (!fresh)
        return GEOK_OUT_OF_MEMORY();
    geok_kernel **link = &geok_state_lock()->kernels;
    while (*link && memcmp(&(*link)->identity, &fresh->identity, sizeof fresh->identity) != 0)
        link = &(*link)->next;
    if (*link)
        free(fresh);
    else
        *link = fresh;
    *kernel = *link;
    (*kernel)->handles++;
    geok_state_unlock();
    return GEOK_OK;
}

/* One that is loaded stays, since queued work or a graph may still need it. */
static void free_if_unused(geok_state *state, geok_kernel *kernel) {
    if (kernel->handles > 0 || kernel->holds > 0 || kernel->placements)
        return;
    geok_kernel **link = &state->kernels;
    while (*link != kernel)
        link = &(*link)->next;
    *link = kernel->next;
    if (kernel->variant)
        kernel->variant->kernel = NULL;
    free(kernel);
}

void geok_kernel_close(geok_kernel *kernel) {
    geok_state *state = geok_state_lock();
    kernel->handles--;
    free_if_unused(state, kernel);
    geok_state_unlock();
}

geok_status geok_kernels_hold(geok_kernel ***kernels, size_t *count) {
    const geok_state *state = geok_state_lock();
    size_t open = 0;
    for (const geok_kernel *kernel = state->kernels; kernel; kernel = kernel->next)
        open += kernel->handles > 0;
    *kernels = calloc(open + 1, sizeof(geok_kernel *));
    *count = 0;
    for (geok_kernel *kernel = state->kernels; kernel && *kernels; kernel = kernel->next) {
        if (kernel->handles == 0)
            continue;
        kernel->holds++;
        (*kernels)[(*count)++] = kernel;
    }
    geok_state_unlock();
    return *kernels ? GEOK_OK : GEOK_OUT_OF_MEMORY();
}

void geok_kernels_let_go(geok_kernel **kernels, size_t count) {
    geok_state *state = geok_state_lock();
    for (size_t i = 0; i < count; i++) {
        kernels[i]->holds--;
        free_if_unused(state, kernels[i]);
    }
    geok_state_unlock();
    free(kernels);
}

static void unload(geok_kernel *kernel) {
    geok_placement *placement = atomic_exchange(&kernel->placements, NULL);
    while (placement) {
        geok_placement *next = placement->next;
        if (placement->owns_module)
            geok_cuda_unload(placement->function.device->driver, &placement->module);
        free(placement);
        placement = next;
    }
}

/* No other geok call is running, so the table needs no lock. */
void geok_kernels_unload(void) {
    geok_state *state = geok_state_peek();
    geok_kernel *kernel = state->kernels;
    while (kernel) {
        geok_kernel *next = kernel->next;
        unload(kernel);
        free_if_unused(state, kernel);
        kernel = next;
    }
}
