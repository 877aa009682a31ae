/* What the files of this folder share. */
#ifndef GEOK_TOOLS_TRIAL_STATE_H
#define GEOK_TOOLS_TRIAL_STATE_H

#include "trial/trial.h"

#define TRIAL_MAX_TENSORS 64
#define TRIAL_POISON 0xff

typedef struct trial_buffer {
    char *base;
    size_t bytes; /* with both guards */
    bool has_input;
} trial_buffer;

typedef struct trial_slot {
    geok_tensor tensor;
    const char *name;
    unsigned role;
    double slack;
    const trial_buffer *buffer; /* NULL for a view that has no element */
    geok_scalar *scalar;        /* the scalar that points to it, if any */
} trial_slot;

/* Host memory that lives as long as the trial. */
typedef struct trial_copy {
    struct trial_copy *next;
    _Alignas(16) char bytes[];
} trial_copy;

struct trial {
    geok_device device;
    uint64_t random;
    size_t guard_bytes;
    geok_status status; /* of the first step that failed */
    char *failure;

    trial_buffer buffers[TRIAL_MAX_TENSORS];
    trial_slot slots[TRIAL_MAX_TENSORS];
    size_t buffer_count, slot_count;
    trial_copy *copies;

    trial_op op;
    _Alignas(16) char args[1024];
    trial_buffer workspace;
    size_t workspace_size;
};

/* Remembers a failure. Tells whether the trial is still sound. */
bool trial_note(trial *t, geok_status status);

/* The remembered failure, with its message. */
geok_status trial_status(const trial *t);

/* NULL once the trial has failed. */
void *trial_host_memory(trial *t, size_t bytes);

/* A new poisoned buffer with room for `bytes` between its guards. */
void trial_buffer_create(trial *t, trial_buffer *buffer, size_t bytes);

/* Fills device memory with a host pattern, repeated. */
void trial_repeat(trial *t, char *to, size_t bytes, const void *pattern, size_t pattern_bytes);
void trial_poison(trial *t, char *to, size_t bytes);

/* Poisons every buffer that holds no input, and the workspace. */
void trial_poison_outputs(trial *t);

void trial_download(trial *t, void *host, const void *device, size_t bytes);

/* Queues the op with the trial's workspace, or else with geok's own. */
geok_status trial_queue(trial *t, geok_stream stream, bool own_workspace);

#endif
