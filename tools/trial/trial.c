/* A trial's life, its buffers and its tensors. */
#include <stdlib.h>
#include <string.h>

#include "trial/state.h"

#define GUARD_BYTES 1024

trial *trial_new(geok_device device, uint64_t seed) {
    trial *t = calloc(1, sizeof *t);
    if (!t)
        abort();
    const char *guards = getenv("TRIAL_GUARDS");
    t->device = device;
    t->random = seed;
    t->guard_bytes = guards && strcmp(guards, "0") == 0 ? 0 : GUARD_BYTES;
    return t;
}

void trial_free(trial *t) {
    for (size_t i = 0; i < t->buffer_count; i++)
        geok_free(t->device, t->buffers[i].base);
    geok_free(t->device, t->workspace.base);
    while (t->copies) {
        trial_copy *next = t->copies->next;
        free(t->copies);
        t->copies = next;
    }
    free(t->failure);
    free(t);
}

geok_device trial_device(const trial *t) {
    return t->device;
}

bool trial_note(trial *t, geok_status status) {
    if (t->status == GEOK_OK && status != GEOK_OK) {
        t->status = status;
        t->failure = strdup(geok_last_error());
    }
    return t->status == GEOK_OK;
}

geok_status trial_status(const trial *t) {
    if (t->status == GEOK_OK)
        return GEOK_OK;
    return GEOK_FAIL(t->status, "%s", t->failure ? t->failure : "out of memory");
}

void *trial_host_memory(trial *t, size_t bytes) {
    if (t->status != GEOK_OK)
        return NULL;
    trial_copy *copy = malloc(sizeof *copy + bytes);
    if (!copy) {
        trial_note(t, GEOK_FAIL(GEOK_ERR_MEMORY, "no host memory for a copy of %zu bytes", bytes));
        return NULL;
    }
    copy->next = t->copies;
    t->copies = copy;
    return copy->bytes;
}

void trial_buffer_create(trial *t, trial_buffer *buffer, size_t bytes) {
    void *base = NULL;
    bytes += 2 * t->guard_bytes;
    if (t->status != GEOK_OK || !trial_note(t, geok_malloc(t->device, bytes, &base)))
        bytes = 0;
    *buffer = (trial_buffer){.base = base, .bytes = bytes};
    trial_poison(t, buffer->base, buffer->bytes);
}

static bool has_room(trial *t) {
    if (t->slot_count < TRIAL_MAX_TENSORS - 1)
        return true;
    trial_note(t, GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "the trial has too many tensors"));
    return false;
}

geok_tensor *trial_view(trial *t, const char *name, unsigned role, geok_tensor view) {
    trial_slot *slot = &t->slots[has_room(t) ? t->slot_count++ : t->slot_count];
    *slot = (trial_slot){.tensor = view, .name = name, .role = role};
    for (size_t i = 0; i < t->buffer_count; i++) {
        trial_buffer *buffer = &t->buffers[i];
        if ((uintptr_t)view.data - (uintptr_t)buffer->base < buffer->bytes) {
            buffer->has_input |= (role & TRIAL_IN) != 0;
            slot->buffer = buffer;
        }
    }
    return &slot->tensor;
}

geok_tensor *trial_tensor(trial *t, const char *name, unsigned role, trial_layout layout) {
    const geok_span span = geok_tensor_span(&layout.view);
    const size_t skew = (size_t)layout.skew * geok_dtype_size(layout.view.dtype);
    const size_t start = (size_t)geok_round_up((int64_t)span.before, 256) + skew;
    layout.view.device = t->device;
    layout.view.data = NULL;
    if (has_room(t)) {
        trial_buffer *buffer = &t->buffers[t->buffer_count++];
        trial_buffer_create(t, buffer, start - span.before + span.bytes);
        if (buffer->base)
            layout.view.data = buffer->base + t->guard_bytes + start;
    }
    return trial_view(t, name, role, layout.view);
}

geok_tensor *trial_scalar(trial *t, geok_scalar *scalar, int32_t dtype, double value) {
    geok_tensor *tensor =
        trial_tensor(t, "a scalar", TRIAL_IN | TRIAL_WHOLE, trial_layout_of(dtype, 0, NULL));
    ((trial_slot *)tensor)->scalar = scalar;
    trial_fill(t, tensor, value);
    *scalar = geok_scalar_pointer(tensor->data, dtype);
    return tensor;
}

void trial_allow(trial *t, const geok_tensor *output, double slack) {
    for (size_t i = 0; i < t->slot_count; i++)
        if (&t->slots[i].tensor == output)
            t->slots[i].slack = slack;
}
