/* Checking a trial against the host path. */
#include <string.h>

#include "trial/state.h"

/* Runs the op on `host`, which stands in for each of the trial's tensors. */
static geok_status run_on_host(trial *t, const geok_tensor *host, const void *args) {
    geok_tensor own[TRIAL_MAX_TENSORS];
    const size_t count = t->slot_count;
    for (size_t i = 0; i < count; i++) {
        trial_slot *slot = &t->slots[i];
        own[i] = slot->tensor;
        slot->tensor = host[i];
        if (slot->scalar && slot->scalar->pointer == own[i].data)
            slot->scalar->pointer = host[i].data;
    }
    const geok_status status = t->op(args, NULL);
    for (size_t i = 0; i < count; i++) {
        trial_slot *slot = &t->slots[i];
        slot->tensor = own[i];
        if (slot->scalar && slot->scalar->pointer == host[i].data)
            slot->scalar->pointer = own[i].data;
    }
    return geok_blame("on the host", status);
}

/* Every buffer of a trial at one moment, in host memory. */
typedef struct snapshot {
    char *images[TRIAL_MAX_TENSORS];
    geok_tensor tensors[TRIAL_MAX_TENSORS];
} snapshot;

static geok_status take_snapshot(trial *t, snapshot *shot) {
    memset(shot, 0, sizeof *shot);
    for (size_t i = 0; i < t->buffer_count; i++) {
        shot->images[i] = trial_host_memory(t, t->buffers[i].bytes);
        trial_download(t, shot->images[i], t->buffers[i].base, t->buffers[i].bytes);
    }
    GEOK_TRY(trial_status(t));
    for (size_t i = 0; i < t->slot_count; i++) {
        const trial_slot *slot = &t->slots[i];
        shot->tensors[i] = slot->tensor;
        shot->tensors[i].device = GEOK_HOST;
        if (slot->buffer)
            shot->tensors[i].data = shot->images[slot->buffer - t->buffers] +
                                    ((char *)slot->tensor.data - slot->buffer->base);
    }
    return GEOK_OK;
}

/* Puts the outputs' old bytes back into `after`, which must then be the same as `before`. */
static geok_status check_only_outputs_changed(trial *t, const snapshot *before, snapshot *after) {
    for (size_t i = 0; i < t->slot_count; i++) {
        const geok_tensor *tensor = &after->tensors[i];
        const int64_t size = (int64_t)geok_dtype_size(tensor->dtype);
        const bool written = before->tensors[i].data && (t->slots[i].role & TRIAL_OUT);
        const int64_t count = written ? geok_tensor_numel(tensor) : 0;
        for (int64_t index = 0; index < count; index++) {
            const int64_t at = geok_element_offset(tensor, index) * size;
            memcpy((char *)tensor->data + at, (char *)before->tensors[i].data + at, (size_t)size);
        }
    }
    for (size_t i = 0; i < t->slot_count; i++) {
        const trial_buffer *buffer = t->slots[i].buffer;
        if (buffer && memcmp(before->images[buffer - t->buffers],
                             after->images[buffer - t->buffers], buffer->bytes) != 0)
            return GEOK_FAIL(TRIAL_WRONG, "the op changed bytes in or around %s that are no output",
                             t->slots[i].name);
    }
    return GEOK_OK;
}

geok_status trial_verify(trial *t) {
    snapshot before;
    snapshot after;
    trial_poison_outputs(t);
    GEOK_TRY(take_snapshot(t, &before));
    GEOK_TRY(trial_run(t));
    GEOK_TRY(take_snapshot(t, &after));
    GEOK_TRY(check_only_outputs_changed(t, &before, &after));
    if (t->device == GEOK_HOST)
        return GEOK_OK;

    GEOK_TRY(run_on_host(t, before.tensors, t->args));
    for (size_t i = 0; i < t->slot_count; i++) {
        const trial_slot *slot = &t->slots[i];
        if (!(slot->role & TRIAL_OUT))
            continue;
        const geok_tensor got = trial_fetch(t, &slot->tensor);
        GEOK_TRY(trial_status(t));
        GEOK_TRY(trial_compare(slot->name, &got, &before.tensors[i], slot->slack));
    }
    return GEOK_OK;
}

static bool is_batched(const trial_slot *slot) {
    return !(slot->role & TRIAL_WHOLE) && slot->tensor.rank > 0;
}

static geok_tensor fetch_rows(trial *t, const trial_slot *slot, int64_t first, int64_t count) {
    const geok_tensor rows =
        is_batched(slot) ? trial_narrow(&slot->tensor, 0, first, count) : slot->tensor;
    return trial_fetch(t, &rows);
}

geok_status trial_verify_rows(trial *t, int64_t first, int64_t count, const void *host_args) {
    geok_tensor host[TRIAL_MAX_TENSORS] = {0};
    for (size_t i = 0; i < t->slot_count; i++) {
        host[i] = fetch_rows(t, &t->slots[i], first, count);
        GEOK_TRY(trial_status(t));
        if (t->slots[i].role & TRIAL_OUT) { /* or an output that no one writes would match */
            const geok_span span = geok_tensor_span(&host[i]);
            memset((char *)host[i].data - span.before, TRIAL_POISON, span.bytes);
        }
    }
    GEOK_TRY(run_on_host(t, host, host_args ? host_args : t->args));
    for (size_t i = 0; i < t->slot_count; i++) {
        const trial_slot *slot = &t->slots[i];
        if (!(slot->role & TRIAL_OUT) || !is_batched(slot))
            continue;
        const geok_tensor got = fetch_rows(t, slot, first, count);
        GEOK_TRY(trial_status(t));
        GEOK_TRY(trial_compare(slot->name, &got, &host[i], slot->slack));
    }
    return GEOK_OK;
}
