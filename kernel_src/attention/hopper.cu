// Attention on wgmma, for head dim 128 on sm_90a. -DELEMENT is f16 or bf16.
//
// One warpgroup, the producer, takes items and gathers their tiles into a ring of slots, in the
// order q, K, V, K, V, ... Two consumers of 64 rows each keep q, the weights and the output in
// registers. In a step a consumer starts the scores of one block and the values of the block
// before, and works out the softmax while the latter run. The consumers take turns at starting, so
// that one's softmax also hides behind the other's products. Steps run on from one item into the
// next, so the tensor cores do not drain between tiles.
#define HAS_STMATRIX

#include "attention/gather.cuh"
#include "attention/store.cuh"
#include "attention/wgmma.cuh"
#include "common/mbarrier.cuh"

constexpr int SLOTS = ATTENTION_HOPPER_SLOTS, TILE_BYTES = TILE * TILE * 2;
constexpr int GROUP_THREADS = 128;
constexpr int PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232;
// An item takes three slots or more, so the producer writes at most three items ahead of the one
// that a consumer is storing.
constexpr int ITEMS = 8;

// Named barriers, after __syncthreads()'s.
constexpr int PRODUCER_BARRIER = 1, FIRST_TURN_BARRIER = 2;

struct shared_memory {
    char ring[SLOTS][TILE_BYTES];
    char staging[TILE_BYTES];
    work_item items[ITEMS];
    attention_entry table[ATTENTION_DIRECT_ENTRIES];
    u64 filled[SLOTS], emptied[SLOTS];
};
static_assert(sizeof(shared_memory) <= (SLOTS + 1) * TILE_BYTES + ATTENTION_HOPPER_CONTROL_BYTES,
              "the launcher reserves this much");

DEVICE shared_memory &block_memory() {
    extern __shared__ __align__(1024) char memory[];
    return *reinterpret_cast<shared_memory *>(memory);
}

DEVICE void named_barrier_sync(int barrier, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

DEVICE void named_barrier_arrive(int barrier, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// A place in the ring, and the parity of the lap.
struct ring_slot {
    u32 index = 0, lap = 0;

    __device__ __forceinline__ ring_slot take() {
        const ring_slot taken = *this;
        lap ^= index == SLOTS - 1;
        index = index == SLOTS - 1 ? 0 : index + 1;
        return taken;
    }
    __device__ __forceinline__ u32 tile() const {
        return shared_address(block_memory().ring) + index * TILE_BYTES;
    }
    __device__ __forceinline__ u32 filled() const {
        return shared_address(block_memory().filled) + index * 8;
    }
    __device__ __forceinline__ u32 emptied() const {
        return shared_address(block_memory().emptied) + index * 8;
    }
};

// ---- The producer ----

// Waits for the next slot to be free and has gather(tile) start filling it.
template <class Gather> DEVICE void fill(ring_slot &ring, Gather gather) {
    const ring_slot slot = ring.take();
    barrier_wait(slot.emptied(), slot.lap ^ 1);
    gather(slot.tile());
    barrier_arrive_after_copies(slot.filled());
}

DEVICE void produce(const attention_params &p, bool leader) {
    shared_memory &shared = block_memory();
    ring_slot ring;
    if (leader)
        build_direct_table(p, shared.table);
    int ticket = draw_ticket(p, 0);
    for (int round = 0;; round++) {
        work_item &item = shared.items[round % ITEMS];
        if (leader)
            publish_item(p, table_of(p, shared.table), ticket, item);
        named_barrier_sync(PRODUCER_BARRIER, GROUP_THREADS);
        if (item.steps == 0)
            break;
        key_place key = locate_key<TILE>(p, item, item.steps - 1);
        fill(ring, [&](u32 tile) { gather_queries<ELEMENT, TILE, TILE>(p, item, tile); });
        for (int step = item.steps - 1; step >= 0; step--) {
            const key_place next = locate_key<TILE>(p, item, step - 1);
            fill(ring, [&](u32 tile) { gather_keys<TILE, TILE>(p, key, item.kv_head, tile); });
            if (step == 0 && leader)
                ticket = draw_ticket(p, round + 1);
            fill(ring, [&](u32 tile) { gather_values<TILE, TILE>(p, key, item.kv_head, tile); });
            key = next;
        }
    }
    // An empty q tells the consumers to look at the last item, which has no steps.
    fill(ring, [](u32) {});
    commit_copies();
    wait_for_copies<0>();
}

// ---- The consumers ----

// cp.async writes through the generic proxy and wgmma reads through the async one, so a product may
// use a tile only after a fence_async_shared() that follows this wait.
DEVICE ring_slot await_tile(ring_slot &ring) {
    const ring_slot slot = ring.take();
    barrier_wait(slot.filled(), slot.lap);
    return slot;
}

// Frees a tile that only products have read. One lane arrives for its warp.
DEVICE void release(ring_slot slot) {
    if (lane_id() == 0)
        barrier_arrive(slot.emptied(), 32);
}

// Loads the item's q, unless it is the last item.
DEVICE bool open_item(ring_slot &ring, const work_item &item, int first_row, left_operand &q) {
    const ring_slot slot = await_tile(ring);
    if (__shfl_sync(ALL_LANES, item.steps, 0) == 0)
        return false;
    const u32 corner = square_address(slot.tile(), first_row);
#pragma unroll
    for (int i = 0; i < TILE / 16; i++)
        load_matrices(q[i], moved<TILE>(corner, 0, 2 * i));
    // Each lane arrives for its own loads. A __syncwarp() before release() would be as right, but
    // it compiles to nothing here, and racecheck then reports a hazard.
    barrier_arrive(slot.emptied(), 1);
    return true;
}

DEVICE void await_turn(int consumer) {
    named_barrier_sync(FIRST_TURN_BARRIER + consumer, 2 * GROUP_THREADS);
}

DEVICE void pass_turn(int consumer) {
    named_barrier_arrive(FIRST_TURN_BARRIER + 1 - consumer, 2 * GROUP_THREADS);
}

// What a step has to do. A block's upper half is often past the last key, and a warp past the last
// row.
struct step_shape {
    strip_keys keys;
    bool whole, has_rows;
};

DEVICE step_shape shape_of(const work_item &item, int step, int first_row) {
    const strip_keys keys = keys_of(item, step * TILE, TILE);
    return {keys, item.keys.end - keys.first > TILE / 2, first_row < item.rows};
}

DEVICE correction weigh_block(const attention_params &p, const work_item &item, int first_row,
                              step_shape shape, bool first, running_softmax &state,
                              accumulator &scores) {
    if (!shape.has_rows)
        return {};
    if (shape.whole) {
        mask_scores<TILE / 2>(p, item, first_row, shape.keys, scores);
        return weigh_scores<TILE / 2>(state, scores, p.scale, first);
    }
    mask_scores<TILE / 4>(p, item, first_row, shape.keys, scores);
    const correction fix = weigh_scores<TILE / 4>(state, scores, p.scale, first);
#pragma unroll
    for (int i = TILE / 4; i < TILE / 2; i++)
        scores[i] = 0;
    return fix;
}

// The block's very first step has no values to go with it.
DEVICE void take_first_step(const attention_params &p, ring_slot &ring, const work_item &item,
                            int step, int warp, left_operand &q, running_softmax &state,
                            left_operand &weights) {
    const int consumer = warp / 4, first_row = 16 * warp;
    if (consumer == 1) // the other starts
        pass_turn(consumer);
    accumulator scores;
    const step_shape shape = shape_of(item, step, first_row);
    const ring_slot k = await_tile(ring);
    fence_async_shared();
    await_turn(consumer);
    start_scores<ELEMENT>(scores, q, k.tile());
    pass_turn(consumer);
    await_products<0>(scores);
    release(k);
    weigh_block(p, item, first_row, shape, true, state, scores);
    pack_weights<ELEMENT>(weights, scores);
}

// At the top of the loop, `weights` and `v` belong to the step before, and `keep` says whether its
// item already has an output. A step that opens an item ends by storing the one before.
DEVICE void consume(const attention_params &p, int warp) {
    shared_memory &shared = block_memory();
    const int consumer = warp / 4, first_row = 16 * warp;
    ring_slot ring;
    left_operand q, weights;
    accumulator output = {};
    running_softmax state;
    int round = 0;
    const work_item *item = shared.items;
    if (!open_item(ring, *item, first_row, q))
        return;
    int step = __shfl_sync(ALL_LANES, item->steps, 0) - 1;
    take_first_step(p, ring, *item, step, warp, q, state, weights);
    bool keep = false;
    ring_slot v = await_tile(ring);
    for (;;) {
        const bool opens = step == 0;
        const work_item *closed = item;
        if (opens) {
            const work_item *next = &shared.items[++round % ITEMS];
            if (!open_item(ring, *next, first_row, q))
                break;
            item = next;
            step = __shfl_sync(ALL_LANES, item->steps, 0);
        }
        step--;
        accumulator scores;
        const step_shape shape = shape_of(*item, step, first_row);
        const ring_slot k = await_tile(ring);
        fence_async_shared(); // for v too, and while the other consumer has the tensor cores
        await_turn(consumer);
        start_scores<ELEMENT>(scores, q, k.tile());
        start_values<ELEMENT>(output, weights, v.tile(), keep);
        pass_turn(consumer);
        await_products<1>(scores);
        release(k);
        const running_softmax last = state;
        if (opens)
            state = {};
        const correction fix = weigh_block(p, *item, first_row, shape, opens, state, scores);
        pin(scores);
        // This wait also ends a basic block, or ptxas would lift the next above the softmax.
        const ring_slot next_v = await_tile(ring);
        await_products<0>(output);
        release(v);
        v = next_v;
        pack_weights<ELEMENT>(weights, scores);
        if (opens)
            store_strip<ELEMENT, TILE>(p, *closed, first_row, last, output,
                                       shared_address(shared.staging));
        else
            correct_output(output, fix);
        keep = !opens;
    }
    fence_async_shared();
    start_values<ELEMENT>(output, weights, v.tile(), keep);
    await_products<0>(output);
    store_strip<ELEMENT, TILE>(p, *item, first_row, state, output, shared_address(shared.staging));
}

KERNEL void __launch_bounds__(ATTENTION_HOPPER_THREADS, 1)
    attention_hopper(PARAMS(attention_params) p) {
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
    for (u32 i = 0; threadIdx.x == 0 && i < SLOTS; i++) {
        const ring_slot slot = {i, 0};
        barrier_init(slot.filled(), GROUP_THREADS);
        barrier_init(slot.emptied(), 2 * GROUP_THREADS);
    }
    __syncthreads();
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (warp < GATHER_WARPS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
        produce(p, warp == 0);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS));
        consume(p, warp - GATHER_WARPS);
    }
}
