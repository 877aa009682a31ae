/* The rules that every op gets from src/ops/common, seen through RMSNorm. */
#include "ops/common/params.h"
#include "support/suite.h"
#include "trial/trial.h"

static float memory[256];
static geok_tensor x, out;
static geok_rmsnorm_args args;

static void set_up(void) {
    for (size_t i = 0; i < GEOK_COUNT(memory); i++)
        memory[i] = 2;
    x = geok_tensor_2d(memory, GEOK_F32, GEOK_HOST, 4, 8);
    out = geok_tensor_2d(memory + 128, GEOK_F32, GEOK_HOST, 4, 8);
    args = (geok_rmsnorm_args)GEOK_RMSNORM_ARGS_INIT;
    args.x = &x;
    args.out = &out;
    args.eps = 0;
}

#define REFUSES(change, status, message)                      \
    set_up();                                                 \
    (change);                                                 \
    assert_fails(geok_rmsnorm(&args, NULL), status, message); \
    ck_assert_float_eq(memory[128], 2)

START_TEST(refuses_malformed_tensors) {
    REFUSES(x.rank = 9, GEOK_ERR_SHAPE, "x has rank 9");
    REFUSES(x.rank = 0, GEOK_ERR_SHAPE, "at least one dimension");
    REFUSES(x = geok_tensor_nd(memory, GEOK_F32, GEOK_HOST, 2, NULL), GEOK_ERR_SHAPE, "rank -1");
    REFUSES(x.shape[0] = -4, GEOK_ERR_SHAPE, "(-4, 8), but sizes cannot be negative");
    REFUSES(x.shape[0] = INT64_MAX, GEOK_ERR_SHAPE, "limit of 2^56");
    REFUSES(x.strides[0] = INT64_MIN, GEOK_ERR_SHAPE, "limit of 2^56");
    REFUSES(x.dtype = 99, GEOK_ERR_DTYPE, "unknown dtype 99");
    REFUSES(x.dtype = -1, GEOK_ERR_DTYPE, "unknown dtype -1");
    REFUSES(x.data = NULL, GEOK_ERR_ARGUMENT, "x has a NULL data pointer");
    REFUSES(x.data = (char *)memory + 2, GEOK_ERR_ARGUMENT, "aligned to 4 bytes");
    REFUSES(x.strides[1] = 2, GEOK_ERR_UNSUPPORTED, "stride 2 in its last dimension");
    REFUSES(x.device = GEOK_CUDA(-1), GEOK_ERR_ARGUMENT, "use GEOK_HOST or GEOK_CUDA");
    REFUSES(out.device = GEOK_CUDA(1), GEOK_ERR_DEVICE_MISMATCH,
            "out is on GPU 1, but x is on the host");
}
END_TEST

START_TEST(refuses_outputs_that_overlap) {
    REFUSES(out.strides[0] = 0, GEOK_ERR_ARGUMENT, "must not overlap itself");
    REFUSES(out.strides[0] = 7, GEOK_ERR_ARGUMENT, "must not overlap itself");
    REFUSES(out.data = memory + 31, GEOK_ERR_ARGUMENT, "out overlaps x");
    REFUSES((out.data = memory, out.strides[0] = 16), GEOK_ERR_ARGUMENT, "the very same view");
    REFUSES(args.residual = &out, GEOK_ERR_ARGUMENT, "out overlaps residual");
}
END_TEST

START_TEST(takes_interleaved_slices_and_broadcast_inputs) {
    set_up();
    x.strides[0] = out.strides[0] = 16;
    out.data = memory + 8;
    assert_ok(geok_rmsnorm(&args, NULL));
    for (size_t i = 0; i < 64; i++)
        ck_assert_float_eq(memory[i], i % 16 < 8 ? 2 : 1);
    set_up();
    x.strides[0] = 0;
    assert_ok(geok_rmsnorm(&args, NULL));
    ck_assert_float_eq(memory[128 + 31], 1);
}
END_TEST

START_TEST(takes_structs_of_later_releases) {
    set_up();
    struct {
        geok_rmsnorm_args known;
        uint64_t later;
    } grown = {args, 1};
    grown.known.struct_size = sizeof grown;
    assert_fails(geok_rmsnorm(&grown.known, NULL), GEOK_ERR_UNSUPPORTED, "upgrade geok");
    grown.later = 0;
    assert_ok(geok_rmsnorm(&grown.known, NULL));
    ck_assert_float_eq(memory[128], 1);

    REFUSES(args.struct_size = 0, GEOK_ERR_ARGUMENT, "_INIT macro");
    REFUSES(args.struct_size = SIZE_MAX, GEOK_ERR_ARGUMENT, "_INIT macro");
    assert_fails(geok_rmsnorm(NULL, NULL), GEOK_ERR_ARGUMENT, "args is NULL");
}
END_TEST

START_TEST(prepare_validates_and_computes_nothing) {
    set_up();
    size_t size = 1;
    const geok_exec exec = {.prepare = &size};
    assert_ok(geok_rmsnorm(&args, &exec));
    ck_assert_uint_eq(size, 0);
    ck_assert_float_eq(memory[128], 2);
    x.data = out.data = NULL;
    assert_ok(geok_rmsnorm(&args, &exec));
    out.shape[1] = 9;
    assert_fails(geok_rmsnorm(&args, &exec), GEOK_ERR_SHAPE, "(4, 9)");
}
END_TEST

/* The sum that the kernels' offset_of() makes. */
static int64_t offset_in_view(const strided_view *view, int64_t index) {
    int64_t offset = 0;
    for (int d = 0; d < view->inner_count; index /= view->inner[d++].size)
        offset += index % view->inner[d].size * view->inner[d].stride;
    return offset + index * view->stride;
}

START_TEST(views_reach_the_same_elements_as_their_tensors) {
    trial *t = trial_new(GEOK_HOST, 1);
    for (int round = 0; round < 300; round++) {
        int64_t shape[GEOK_MAX_RANK];
        for (int d = 0; d < GEOK_MAX_RANK; d++)
            shape[d] = trial_pick(t, 1, 3);
        const trial_layout plain =
            trial_layout_of(GEOK_F16, trial_pick(t, 0, GEOK_MAX_RANK), shape);
        geok_tensor tensor = trial_scatter(t, plain, trial_pick(t, 0, 2), 1).view;
        tensor.strides[trial_pick(t, 0, GEOK_MAX_RANK - 1)] *= round % 2;
        const strided_view view = geok_element_view(&tensor);
        bool same = geok_element_view(&plain.view).inner_count == 0;
        for (int64_t i = 0; i < geok_tensor_numel(&tensor); i++)
            same &= offset_in_view(&view, i) == geok_element_offset(&tensor, i);
        ck_assert_msg(same, "in round %d", round);
    }
    trial_free(t);
}
END_TEST

TEST_SUITE(ops, common) {
    ADD_TEST(refuses_malformed_tensors, ON_HOST);
    ADD_TEST(refuses_outputs_that_overlap, ON_HOST);
    ADD_TEST(takes_interleaved_slices_and_broadcast_inputs, ON_HOST);
    ADD_TEST(takes_structs_of_later_releases, ON_HOST);
    ADD_TEST(prepare_validates_and_computes_nothing, ON_HOST);
    ADD_TEST(views_reach_the_same_elements_as_their_tensors, ON_HOST);
}
