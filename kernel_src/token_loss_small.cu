// BNPO and GRPO as one block or one cluster, with a thread for each quad. Memory is read once, and
// the slopes wait in registers for their token count. Sums go from lanes to warps to blocks; since
// a sequence has a power of two of threads, its count is complete at one of those levels.
//
// Options: T and PACKED choose a kind of quad; without them it is any_quad.
#include "common/cluster.cuh"
#include "common/mbarrier.cuh"
#include "rows/send.cuh"
#include "tokens/stages.cuh"

// Lane i holds the sums of unit i of `level`. If counts are complete there, this sets `share` to
// that of unit `own`, and weighs GRPO's losses.
DEVICE void settle_share(const small_loss_params &s, int level, u32 own, sums &value,
                         float &share) {
    if (s.level != level)
        return;
    const float of_unit = share_of(warp_reduce(value.at[SUM_COUNT], add(), s.group));
    if (s.loss.by_row)
        value.at[SUM_LOSS] *= of_unit;
    share = __shfl_sync(0xffffffffu, of_unit, own);
}

#if __CUDA_ARCH__ >= 900
__shared__ u64 mailbox;
__shared__ sums of_block[SMALL_BLOCKS];

DEVICE void open_mailbox() {
    if (threadIdx.x == 0) {
        barrier_init(shared_address(&mailbox), 1);
        publish_barriers();
    }
    __syncwarp();
    cluster_arrive_relaxed();
}

// Turns the warps' sums into the blocks': in every warp if their counts are needed, else only in
// the cluster's first.
DEVICE void gather_blocks(const small_loss_params &s, sums &value) {
    const bool to_all = s.level == COUNT_BLOCKS;
    const u32 lane = threadIdx.x % 32;
    cluster_wait();
    if (threadIdx.x < 32) {
        if (lane == 0)
            barrier_arrive_expecting(shared_address(&mailbox), gridDim.x * sizeof(sums));
        warp_sum(s.loss, value);
        if (lane < (to_all ? gridDim.x : 1))
            send_to_block(lane, &of_block[blockIdx.x], value, &mailbox);
    }
    if (to_all || (blockIdx.x == 0 && threadIdx.x < 32)) {
        wait_for_messages(&mailbox);
        value = lane < gridDim.x ? of_block[lane] : sums{};
    }
}
#else
DEVICE void open_mailbox() {
}
DEVICE void gather_blocks(const small_loss_params &, sums &) {
}
#endif

KERNEL void __launch_bounds__(SMALL_THREADS, 1) token_loss_small(PARAMS(small_loss_params) s) {
    const token_loss_params &p = s.loss;
    const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
    tokens own;
    own.sequence = thread >> s.log2_team;
    own.step = thread & ((1 << s.log2_team) - 1);
    const bool active = own.sequence < u32(s.batch) && own.step < u32(p.steps);
    if (gridDim.x > 1)
        open_mailbox();
    wait_for_previous_kernel();

    sums total = {};
    quad_result result = {};
    if (active) {
        own.start(p);
        result = evaluate(p, own, total);
        total.at[SUM_LOSS] = result.loss;
    }
    const float divisor = p.by_count ? 1.0f : load_scalar(p.divisor);
    const float scale = load_scalar(p.grad_scale) / divisor;

    float share = 1.0f;
    settle_share(s, COUNT_LANES, threadIdx.x % 32, total, share);
    gather_warps(p, total);
    settle_share(s, COUNT_WARPS, threadIdx.x / 32, total, share);
    if (gridDim.x > 1)
        gather_blocks(s, total);
    settle_share(s, COUNT_BLOCKS, blockIdx.x, total, share);

    if (active)
        store_gradient(p, own, result, scale * share, divisor != 0.0f);
    if (thread < 32) {
        warp_sum(p, total);
        if (thread == 0)
            store_results(p, total, divisor);
    }
}
