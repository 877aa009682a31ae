#include "support/suite.h"

/* DLPack's structs, whose layout its ABI fixes. */
typedef struct DLDataType {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;

typedef struct DLTensor {
    void *data;
    struct {
        int32_t device_type, device_id;
    } device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

#include <geok/dlpack.h>

static char memory[64];

START_TEST(converts_a_tensor) {
    DLTensor from = {memory, {2, 1}, 2, {4, 16, 1}, (int64_t[]){3, 5}, NULL, 6};
    geok_tensor to;
    ck_assert(geok_tensor_from_dlpack(&from, &to));
    const geok_tensor want = geok_tensor_2d(memory + 6, GEOK_BF16, GEOK_CUDA(1), 3, 5);
    ck_assert_mem_eq(&to, &want, sizeof want);

    from.strides = (int64_t[]){1, 3};
    from.dtype = (DLDataType){6, 8, 1};
    from.device.device_type = 1;
    ck_assert(geok_tensor_from_dlpack(&from, &to));
    ck_assert(to.strides[1] == 3 && to.dtype == GEOK_BOOL && to.device == GEOK_HOST);
}
END_TEST

START_TEST(what_cannot_be_converted_is_refused_by_an_op) {
    int64_t shape[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
    const struct {
        DLTensor from;
        geok_status status;
    } cases[] = {
        {{memory, {1, 0}, 1, {5, 64, 1}, shape, NULL, 0}, GEOK_ERR_DTYPE},
        {{memory, {1, 0}, 1, {2, 32, 4}, shape, NULL, 0}, GEOK_ERR_DTYPE},
        {{memory, {10, 0}, 1, {2, 32, 1}, shape, NULL, 0}, GEOK_ERR_ARGUMENT},
        {{memory, {1, 0}, 9, {2, 32, 1}, shape, shape, 0}, GEOK_ERR_SHAPE},
    };
    geok_tensor to;
    geok_rmsnorm_args args = GEOK_RMSNORM_ARGS_INIT;
    args.x = args.out = &to;
    ck_assert(!geok_tensor_from_dlpack(&cases[_i].from, &to));
    ck_assert_int_eq(geok_rmsnorm(&args, NULL), cases[_i].status);
}
END_TEST

TEST_SUITE(core, dlpack) {
    ADD_TEST(converts_a_tensor, ON_HOST);
    ADD_LOOP(what_cannot_be_converted_is_refused_by_an_op, ON_HOST, 4);
}
