/* Memory and streams. On the host pass they run on the host and on the fake driver. */
#include "support/fake_gpu.h"

static void round_trip(geok_device device) {
    const char text[] = "there and back";
    char back[sizeof text] = "";
    void *first = NULL;
    void *second = NULL;
    geok_stream stream = NULL;
    assert_ok(geok_stream_create(device, &stream));
    assert_ok(geok_malloc(device, sizeof text, &first));
    assert_ok(geok_malloc(device, sizeof text, &second));
    ck_assert_uint_eq((uintptr_t)first % GEOK_WORKSPACE_ALIGNMENT, 0);
    assert_ok(geok_copy(first, device, text, GEOK_HOST, sizeof text, stream));
    assert_ok(geok_copy(second, device, first, device, sizeof text, stream));
    assert_ok(geok_copy(back, GEOK_HOST, second, device, sizeof text, stream));
    ck_assert_str_eq(back, text);
    assert_ok(geok_synchronize(device, stream));
    assert_ok(geok_stream_destroy(device, stream));
    assert_ok(geok_free(device, first));
    assert_ok(geok_free(device, second));
}

START_TEST(copies_there_and_back) {
    round_trip(test_device());
}
END_TEST

/* They need no kernel, so they serve a GPU that is too old for the ops. */
START_TEST(works_on_the_gpu_that_is_named) {
    const fake_driver *fake = use_fake_gpus("90,70");
    int count = 0;
    assert_ok(geok_gpu_count(&count));
    ck_assert_int_eq(count, 2);
    ck_assert_int_eq(fake->retained_contexts, 0);
    void *mine = fake->push_new_context(0);
    round_trip(GEOK_CUDA(1));
    ck_assert_ptr_eq(fake->current_context(), mine);
    ck_assert_int_eq(fake->retained_contexts, 1);
    ck_assert_int_eq(fake->allocations, 0);
    ck_assert_int_eq(fake->synchronizations, 3);
}
END_TEST

START_TEST(nothing_is_null_and_too_much_is_refused) {
    void *memory = &memory;
    assert_ok(geok_malloc(test_device(), 0, &memory));
    ck_assert_ptr_null(memory);
    assert_ok(geok_free(test_device(), NULL));
    assert_ok(geok_copy(NULL, test_device(), NULL, GEOK_HOST, 0, NULL));
    assert_ok(geok_stream_destroy(test_device(), NULL));
    assert_fails(geok_malloc(GEOK_HOST, SIZE_MAX, &memory), GEOK_ERR_MEMORY, "bytes");
}
END_TEST

START_TEST(refuses_bad_arguments) {
    use_fake_gpus("90");
    void *memory = NULL;
    assert_fails(geok_malloc(GEOK_CUDA(0), 1ULL << 40, &memory), GEOK_ERR_MEMORY,
                 "1099511627776 bytes on GPU 0");
    assert_fails(geok_malloc(1, 8, &memory), GEOK_ERR_ARGUMENT, "geok_malloc: device is 1");
    assert_fails(geok_malloc(GEOK_CUDA(1), 8, &memory), GEOK_ERR_NO_GPU, "no GPU 1");
    assert_fails(geok_malloc(GEOK_HOST, 8, NULL), GEOK_ERR_ARGUMENT, "memory is NULL");
    assert_fails(geok_copy(&memory, GEOK_HOST, NULL, GEOK_HOST, 1, NULL), GEOK_ERR_ARGUMENT,
                 "from is NULL");
    assert_fails(geok_copy(&memory, GEOK_HOST, "", -1, 1, NULL), GEOK_ERR_ARGUMENT, "from_device");
    assert_fails(geok_stream_create(GEOK_HOST, NULL), GEOK_ERR_ARGUMENT, "stream is NULL");
    assert_fails(geok_gpu_count(NULL), GEOK_ERR_ARGUMENT, "count is NULL");
}
END_TEST

TEST_SUITE(api, device) {
    ADD_TEST(copies_there_and_back, ON_BOTH);
    ADD_TEST(works_on_the_gpu_that_is_named, ON_HOST);
    ADD_TEST(nothing_is_null_and_too_much_is_refused, ON_BOTH);
    ADD_TEST(refuses_bad_arguments, ON_HOST);
}
