#include "ops/rows/plan.h"

#include <float.h>
#include <math.h>

#include "ops/common/params.h"

#define VECTOR_BYTES 16
#define LINE_VECTORS 8
#define RESERVED_SHARED 1024 /* bytes that the system takes for each block */

static int64_t inputs_of(const geok_row_work *work) {
    return work->beside ? 2 : 1;
}

static bool rows_are_aligned(const geok_tensor *tensor) {
    const strided_view view = geok_row_view(tensor);
    return geok_view_aligned(&view, VECTOR_BYTES);
}

static int64_t vectors_of(const geok_row_work *work) {
    return geok_tensor_width(work->logits) * (int64_t)geok_dtype_size(work->logits->dtype) /
           VECTOR_BYTES;
}

/* The least power of two from `least` to `most` that leaves each share at most `each`. */
static uint32_t shares_of(int64_t total, int64_t each, uint32_t least, uint32_t most) {
    uint32_t shares = least;
    while (shares < most && shares * each < total)
        shares *= 2;
    return shares;
}

static void divide(const geok_row_work *work, uint32_t blocks, geok_row_plan *plan) {
    plan->launch.grid[0] = blocks;
    plan->launch.cluster[0] = work->reduces && blocks > 1 ? blocks : 0;
}

static geok_status can_place(geok_call *call, const geok_row_plan *plan, bool *placed) {
    int resident = 1;
    if (plan->launch.cluster[0] > 1)
        GEOK_TRY(geok_jit_resident_blocks(&call->scope, plan->variant, &plan->launch, &resident));
    *placed = resident > 0;
    return GEOK_OK;
}

/* Three blocks to a multiprocessor let one load while the others reduce and write. */
static geok_status plan_on_chip(geok_call *call, const geok_row_work *work, geok_row_plan *plan,
                                bool *placed) {
    const geok_gpu *gpu = call->scope.gpu;
    const int64_t room = gpu->shared_per_sm / 3 - RESERVED_SHARED - ROW_STATIC_SHARED;
    const int64_t column_bytes = inputs_of(work) * VECTOR_BYTES;
    /* An input that is shifted against the output keeps one more vector. */
    const bool aligned = rows_are_aligned(work->logits) && rows_are_aligned(work->beside) &&
                         rows_are_aligned(work->output);
    const int spare = aligned ? 0 : LINE_VECTORS;
    const int64_t most = room / column_bytes / LINE_VECTORS * LINE_VECTORS - spare;
    const uint32_t blocks = shares_of(vectors_of(work), most, 1, ROW_MOST_BLOCKS);
    divide(work, blocks, plan);
    /* Slices are whole cache lines, in global and in shared memory. */
    plan->grid.slice = (int)geok_round_up(geok_ceil_div(vectors_of(work), blocks), LINE_VECTORS);
    plan->grid.pitch = plan->grid.slice + spare;
    const int64_t bytes = plan->grid.pitch * column_bytes;
    if (bytes + ROW_STATIC_SHARED > gpu->shared_per_block)
        return GEOK_OK;
    plan->variant = work->on_chip;
    plan->launch.block[0] = shares_of(bytes, 256, 32, ROW_CHIP_THREADS);
    plan->launch.shared_bytes = (uint32_t)bytes;
    return can_place(call, plan, placed);
}

/* Bytes of input for a block and for a thread: few enough that a small batch fills the GPU, and
 * enough to be worth their set-up. */
typedef struct stream_sizes {
    int64_t block_bytes, thread_bytes;
    uint32_t most_threads;
} stream_sizes;

static stream_sizes sizes_for(const geok_row_work *work) {
    if (!work->reduces)
        return (stream_sizes){32 << 10, 128, 256};
    if (!work->output)
        return (stream_sizes){256 << 10, 256, 256};
    /* Few, large blocks, so that the rows in flight are still in L2 when they are read again. */
    return (stream_sizes){80 << 10, 160, 1024};
}

static void plan_streamed(const geok_row_work *work, uint32_t most_blocks, geok_row_plan *plan) {
    const stream_sizes sizes = sizes_for(work);
    const int64_t bytes = vectors_of(work) * VECTOR_BYTES * inputs_of(work);
    const uint32_t blocks = shares_of(bytes, sizes.block_bytes, 1, most_blocks);
    divide(work, blocks, plan);
    plan->variant = work->streamed;
    plan->launch.block[0] = shares_of(bytes / blocks, sizes.thread_bytes, 32, sizes.most_threads);
    plan->launch.shared_bytes = 0;
}

static geok_status choose(geok_call *call, const geok_row_work *work, geok_row_plan *plan) {
    if (!work->reduces) {
        plan_streamed(work, 1 << 16, plan);
        return GEOK_OK;
    }
    bool placed = false;
    if (call->scope.hopper && work->output && work->on_chip)
        GEOK_TRY(plan_on_chip(call, work, plan, &placed));
    if (call->scope.hopper && !placed) {
        plan_streamed(work, 8, plan);
        GEOK_TRY(can_place(call, plan, &placed));
    }
    if (!placed)
        plan_streamed(work, 1, plan);
    return GEOK_OK;
}

geok_status geok_plan_rows(geok_call *call, const geok_row_work *work, geok_row_plan *plan) {
    const int64_t rows = geok_tensor_rows(work->logits);
    *plan = (geok_row_plan){.grid = {
                                .rows = rows,
                                .width = (int)geok_tensor_width(work->logits),
                                .inverse_temperature = (float)(1 / work->temperature),
                                .exponent_scale = (float)fmin(M_LOG2E / work->temperature, FLT_MAX),
                            }};
    GEOK_TRY(choose(call, work, plan));
    if (rows == 0) {
        plan->launch.grid[0] = 0;
    } else {
        plan->launch.grid[2] = (uint32_t)geok_ceil_div(rows, 65535);
        plan->launch.grid[1] = (uint32_t)geok_ceil_div(rows, plan->launch.grid[2]);
    }
    return geok_jit_load(&call->scope, plan->variant);
}
