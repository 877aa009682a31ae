/* Checking that an op gives the same bits however it is launched. */
#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#include "trial/driver.h"
#include "trial/state.h"

#define STREAM_ROUNDS 20

static int most_repeats = INT_MAX;

void trial_limit_repeats(int most) {
    most_repeats = most;
}

/* A checksum of all the trial's output buffers. */
static geok_status digest(trial *t, unsigned long *sum) {
    enum {
        PIECE = 1 << 22
    };
    unsigned char *piece = malloc(PIECE);
    if (!piece)
        return GEOK_FAIL(GEOK_ERR_MEMORY, "no host memory to read the outputs");
    *sum = 0;
    for (size_t i = 0; i < t->buffer_count; i++) {
        const trial_buffer *buffer = &t->buffers[i];
        for (size_t done = 0; !buffer->has_input && done < buffer->bytes; done += PIECE) {
            const size_t count = buffer->bytes - done < PIECE ? buffer->bytes - done : PIECE;
            trial_download(t, piece, buffer->base + done, count);
            *sum = crc32_z(*sum, piece, count);
        }
    }
    free(piece);
    return trial_status(t);
}

static geok_status run_plainly(trial *t, unsigned long *sum) {
    GEOK_TRY(trial_run(t));
    return digest(t, sum);
}

static geok_status expect_digest(trial *t, geok_stream stream, unsigned long want,
                                 const char *how) {
    unsigned long got = 0;
    GEOK_TRY(geok_synchronize(t->device, stream));
    GEOK_TRY(digest(t, &got));
    return got == want ? GEOK_OK : GEOK_FAIL(TRIAL_WRONG, "the outputs' bits differ %s", how);
}

geok_status trial_verify_repeats(trial *t, int runs) {
    unsigned long first = 0;
    GEOK_TRY(run_plainly(t, &first));
    for (int run = 1; run < geok_min(runs, most_repeats); run++) {
        if (run % 4 != 2) /* that one meets the workspace as the last run left it */
            trial_poison_outputs(t);
        GEOK_TRY(trial_queue(t, NULL, run % 4 != 3));
        GEOK_TRY(expect_digest(t, NULL, first, "from one run to the next"));
    }
    return GEOK_OK;
}

static geok_status race(trial *const trials[2], const geok_stream streams[2]) {
    unsigned long alone[2] = {0};
    for (int i = 0; i < 2; i++) {
        GEOK_TRY(run_plainly(trials[i], &alone[i]));
        trial_poison_outputs(trials[i]);
    }
    for (int launch = 0; launch < 2 * geok_min(STREAM_ROUNDS, most_repeats); launch++)
        GEOK_TRY(trial_queue(trials[launch % 2], streams[launch % 2], false));
    for (int i = 0; i < 2; i++)
        GEOK_TRY(expect_digest(trials[i], streams[i], alone[i], "beside another stream"));
    return GEOK_OK;
}

geok_status trial_verify_streams(trial *a, trial *b) {
    geok_stream streams[2] = {NULL, NULL};
    GEOK_TRY(geok_stream_create(a->device, &streams[0]));
    geok_status status = geok_stream_create(b->device, &streams[1]);
    if (status == GEOK_OK) {
        status = race((trial *const[]){a, b}, streams);
        geok_stream_destroy(b->device, streams[1]);
    }
    geok_stream_destroy(a->device, streams[0]);
    return status;
}

static geok_status capture(trial *t, geok_stream stream, bool own_workspace, void **executable) {
    enum {
        STRICTEST_MODE = 0
    };
    void *graph = NULL;
    GEOK_TRY(DRIVER(cuStreamBeginCapture_v2, stream, STRICTEST_MODE));
    geok_status status = trial_queue(t, stream, own_workspace);
    const int ended = tool_driver.cuStreamEndCapture(stream, &graph);
    if (status == GEOK_OK)
        status = tool_driver_status("cuStreamEndCapture", ended);
    if (status == GEOK_OK)
        status = DRIVER(cuGraphInstantiateWithFlags, executable, graph, 0);
    if (graph)
        tool_driver.cuGraphDestroy(graph);
    return status;
}

static geok_status replay(trial *t, geok_stream stream, void *executable,
                          void (*change)(trial *t, void *args)) {
    for (int round = 0; round < 2; round++) {
        unsigned long plain = 0;
        change(t, t->args);
        GEOK_TRY(run_plainly(t, &plain));
        trial_poison_outputs(t);
        GEOK_TRY(DRIVER(cuGraphLaunch, executable, stream));
        GEOK_TRY(expect_digest(t, stream, plain, "between a graph's replay and a plain call"));
    }
    return GEOK_OK;
}

geok_status trial_verify_graph(trial *t, void (*change)(trial *t, void *args)) {
    geok_stream stream = NULL;
    GEOK_TRY(trial_run(t));
    GEOK_TRY(tool_driver_open(t->device));
    GEOK_TRY(geok_stream_create(t->device, &stream));
    geok_status status = GEOK_OK;
    for (int own_workspace = 0; own_workspace < 2 && status == GEOK_OK; own_workspace++) {
        void *executable = NULL;
        status = capture(t, stream, own_workspace, &executable);
        if (status != GEOK_OK)
            break;
        status = replay(t, stream, executable, change);
        tool_driver.cuGraphExecDestroy(executable);
    }
    geok_stream_destroy(t->device, stream);
    return status;
}
