// Attention on mma.sync, for sm_80 and later. -DELEMENT is f16 or bf16, -DHEAD_DIM 64, 128 or 256.
//
// Four warps copy K and V through a ring of three slots, two tiles ahead of their use. In a wide
// tile each warp has its own rows. A narrow one, as in decoding, has rows for one warp alone, so
// there each warp takes its own 16 keys of every block, and their results are combined at the end.
#include "attention/gather.cuh"
#include "attention/mma.cuh"
#include "attention/store.cuh"

constexpr int ROWS = ATTENTION_PORTABLE_ROWS(HEAD_DIM), KEYS = ATTENTION_PORTABLE_KEYS(HEAD_DIM);
constexpr int WARP_ROWS = ROWS / GATHER_WARPS, STRIPS = WARP_ROWS / 16;
constexpr int SLOTS = ATTENTION_PORTABLE_SLOTS, SLOT_BYTES = KEYS * HEAD_DIM * 2;
constexpr int NARROW_WARPS = KEYS / 16;

struct shared_memory {
    union {
        char q[ROWS * HEAD_DIM * 2];
        struct {
            char narrow_rows[WARP_ROWS * PANEL_ROW_BYTES];
            float4 states[NARROW_WARPS - 1][STRIPS][32];
        } handed;
    };
    union {
        char ring[SLOTS][SLOT_BYTES];
        float outputs[NARROW_WARPS - 1][STRIPS][HEAD_DIM / 2][32];
    };
    attention_entry table[ATTENTION_DIRECT_ENTRIES];
    work_item item;
};
static_assert(sizeof(shared_memory) <=
                  ROWS * HEAD_DIM * 2 + SLOTS * SLOT_BYTES + ATTENTION_PORTABLE_CONTROL_BYTES,
              "the launcher reserves this much");

struct warp_result {
    running_softmax state[STRIPS];
    float output[STRIPS][HEAD_DIM / 2] = {};
};

// Returns once the group of copies before the latest has arrived for the whole block. By then every
// warp is also done with the slot that it read last.
DEVICE void await_tile() {
    wait_for_copies<1>();
    __syncthreads();
}

// From scores to output. `offset` is that of the scores' first key within the item's.
template <int N>
DEVICE void add_block(const attention_params &p, const work_item &item, int first_row, int offset,
                      float (&scores)[STRIPS][N], u32 v_tile, int first_key, warp_result &result) {
    const strip_keys keys = keys_of(item, offset, 2 * N);
    u32 weights[STRIPS][N / 8][4];
#pragma unroll
    for (int s = 0; s < STRIPS; s++)
        mask_scores<N>(p, item, first_row + 16 * s, keys, scores[s]);
#pragma unroll
    for (int s = 0; s < STRIPS; s++) {
        const correction fix = weigh_scores<N>(result.state[s], scores[s], p.scale, false);
        pack_weights<ELEMENT>(weights[s], scores[s]);
        correct_output(result.output[s], fix);
    }
    add_values<ELEMENT, KEYS>(result.output, weights, v_tile, first_key);
}

// Takes rows from `first_row` over keys `first_key` to `first_key + WARP_KEYS` of each block, from
// the last block to the first.
template <int WARP_KEYS>
DEVICE void attend(const attention_params &p, shared_memory &shared, int first_row, int first_key,
                   warp_result &result) {
    const work_item &item = shared.item;
    const u32 q_tile = shared_address(shared.q);
    u32 k_tile = shared_address(shared.ring[0]), v_tile = k_tile + SLOT_BYTES;
    u32 spare = v_tile + SLOT_BYTES;

    key_place key = locate_key<KEYS>(p, item, item.steps - 1);
    key_place next = locate_key<KEYS>(p, item, item.steps - 2);
    gather_queries<ELEMENT, ROWS, HEAD_DIM>(p, item, q_tile);
    gather_keys<KEYS, HEAD_DIM>(p, key, item.kv_head, k_tile);
    commit_copies();
    gather_values<KEYS, HEAD_DIM>(p, key, item.kv_head, v_tile);
    commit_copies();

    for (int step = item.steps - 1; step >= 0; step--) {
        await_tile();
        if (step > 0)
            gather_keys<KEYS, HEAD_DIM>(p, next, item.kv_head, spare);
        commit_copies();
        float scores[STRIPS][WARP_KEYS / 2];
        find_scores<ELEMENT, ROWS, KEYS, HEAD_DIM>(scores, q_tile, first_row, k_tile, first_key);

        await_tile();
        if (step > 0)
            gather_values<KEYS, HEAD_DIM>(p, next, item.kv_head, k_tile);
        commit_copies();
        next = locate_key<KEYS>(p, item, step - 2);
        add_block(p, item, first_row, step * KEYS + first_key, scores, v_tile, first_key, result);
        const u32 used = v_tile;
        v_tile = k_tile, k_tile = spare, spare = used;
    }
}

// Adds the other warps' results for a narrow tile to warp 0's, lane by lane.
DEVICE void combine_warps(shared_memory &shared, int warp, warp_result &result) {
    __syncthreads();
    if (warp > 0 && warp < NARROW_WARPS) {
#pragma unroll
        for (int s = 0; s < STRIPS; s++) {
            const running_softmax &own = result.state[s];
            shared.handed.states[warp - 1][s][lane_id()] = {own.top[0], own.top[1], own.sum[0],
                                                            own.sum[1]};
#pragma unroll
            for (int i = 0; i < HEAD_DIM / 2; i++)
                shared.outputs[warp - 1][s][i][lane_id()] = result.output[s][i];
        }
    }
    __syncthreads();
#pragma unroll 1
    for (int other = 0; warp == 0 && other < NARROW_WARPS - 1; other++) {
#pragma unroll
        for (int s = 0; s < STRIPS; s++) {
            running_softmax &own = result.state[s];
            const float4 state = shared.handed.states[other][s][lane_id()];
            float kept[2], added[2];
#pragma unroll
            for (int h = 0; h < 2; h++) {
                const float other_top = h ? state.y : state.x, top = fmaxf(own.top[h], other_top);
                kept[h] = fast_exp2(own.top[h] - top);
                added[h] = fast_exp2(other_top - top);
                own.sum[h] = own.sum[h] * kept[h] + (h ? state.w : state.z) * added[h];
                own.top[h] = top;
            }
#pragma unroll
            for (int i = 0; i < HEAD_DIM / 2; i++)
                result.output[s][i] = result.output[s][i] * kept[half_of(i)] +
                                      shared.outputs[other][s][i][lane_id()] * added[half_of(i)];
        }
    }
}

KERNEL void __launch_bounds__(ATTENTION_PORTABLE_THREADS, ATTENTION_PORTABLE_BLOCKS_PER_SM)
    attention_portable(PARAMS(attention_params) p) {
    extern __shared__ __align__(1024) char memory[];
    shared_memory &shared = *reinterpret_cast<shared_memory *>(memory);
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (warp == 0)
        build_direct_table(p, shared.table);

    for (int round = 0;; round++) {
        if (warp == 0)
            publish_item(p, table_of(p, shared.table), draw_ticket(p, round), shared.item);
        __syncthreads();
        if (shared.item.steps == 0)
            return;
        warp_result result;
        if (shared.item.rows > WARP_ROWS) {
            attend<KEYS>(p, shared, warp * WARP_ROWS, 0, result);
        } else {
            attend<16>(p, shared, 0, warp % NARROW_WARPS * 16, result);
            combine_warps(shared, warp, result);
        }
#pragma unroll
        for (int s = 0; s < STRIPS; s++)
            store_strip<ELEMENT, ROWS>(p, shared.item, warp * WARP_ROWS + 16 * s, result.state[s],
                                       result.output[s], shared_address(shared.q));
        __syncthreads();
    }
}
