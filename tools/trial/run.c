/* Running a trial's op. */
#include <string.h>

#include "trial/state.h"

void *trial_bind(trial *t, trial_op op, const void *args, size_t size) {
    t->op = op;
    if (size > sizeof t->args)
        trial_note(t, GEOK_FAIL(GEOK_ERR_UNSUPPORTED, "the args struct is too large for a trial"));
    else if (args)
        memcpy(t->args, args, size);
    return t->args;
}

size_t trial_workspace_size(const trial *t) {
    return t->workspace_size;
}

void trial_poison_outputs(trial *t) {
    for (size_t i = 0; i < t->buffer_count; i++)
        if (!t->buffers[i].has_input)
            trial_poison(t, t->buffers[i].base, t->buffers[i].bytes);
    trial_poison(t, t->workspace.base, t->workspace.bytes);
}

geok_status trial_queue(trial *t, geok_stream stream, bool own_workspace) {
    geok_exec exec = GEOK_EXEC_INIT;
    exec.stream = stream;
    if (own_workspace && t->workspace.base) {
        exec.workspace = t->workspace.base + t->guard_bytes;
        exec.workspace_size = t->workspace_size;
    }
    return t->op(t->args, &exec);
}

geok_status trial_launch(trial *t, geok_stream stream) {
    return trial_queue(t, stream, true);
}

static bool is_poison(trial *t, const char *memory, size_t bytes) {
    unsigned char piece[1 << 16];
    for (size_t done = 0; done < bytes && t->status == GEOK_OK; done += sizeof piece) {
        const size_t count = bytes - done < sizeof piece ? bytes - done : sizeof piece;
        piece[0] = 0;
        trial_download(t, piece, memory + done, count);
        if (piece[0] != TRIAL_POISON || memcmp(piece, piece + 1, count - 1) != 0)
            return false;
    }
    return true;
}

/* Checks the guards, and after a refused call all of an output. */
static geok_status check_buffer(trial *t, const trial_buffer *buffer, const char *name,
                                bool refused) {
    if (!buffer || !buffer->base)
        return GEOK_OK;
    const size_t guard = t->guard_bytes;
    const bool guarded = is_poison(t, buffer->base, guard) &&
                         is_poison(t, buffer->base + buffer->bytes - guard, guard);
    const bool untouched =
        !refused || buffer->has_input || is_poison(t, buffer->base, buffer->bytes);
    GEOK_TRY(trial_status(t));
    if (!guarded)
        return GEOK_FAIL(TRIAL_WRONG, "the op wrote outside %s", name);
    if (!untouched)
        return GEOK_FAIL(TRIAL_WRONG, "a refused call wrote to %s: %s", name, geok_last_error());
    return GEOK_OK;
}

/* A call that cannot be prepared is still made, since it is the call whose refusal counts. */
static void prepare_workspace(trial *t) {
    size_t size = 0;
    geok_exec exec = GEOK_EXEC_INIT;
    exec.prepare = &size;
    if (t->op(t->args, &exec) != GEOK_OK || size == t->workspace_size)
        return;
    geok_free(t->device, t->workspace.base);
    trial_buffer_create(t, &t->workspace, size);
    t->workspace_size = size;
}

geok_status trial_run(trial *t) {
    GEOK_TRY(trial_status(t));
    prepare_workspace(t);
    trial_poison_outputs(t);
    GEOK_TRY(trial_status(t));
    const geok_status status = trial_launch(t, NULL);
    GEOK_TRY(geok_synchronize(t->device, NULL));
    for (size_t i = 0; i < t->slot_count; i++)
        GEOK_TRY(check_buffer(t, t->slots[i].buffer, t->slots[i].name, status != GEOK_OK));
    GEOK_TRY(check_buffer(t, &t->workspace, "the workspace", false));
    return status;
}
