/* Every op's launcher against the fake driver, which holds it to the real cubin's entry point,
 * parameter size and launch bounds, and to each GPU's limits. */
#include "api/selection.h"
#include "support/fake_gpu.h"
#include "workloads/workload.h"

#define OP_ENUMERATOR(name) OP_##name,
enum {
    GEOK_OPS(OP_ENUMERATOR) OP_COUNT
};

static void launch_workload(const workload *load, fake_driver *fake, int gpu) {
    trial *t = trial_new(GEOK_CUDA(gpu), 1);
    load->build_self_test(t);
    const int launches = fake->launches;
    ck_assert_msg(trial_run(t) == GEOK_OK, "%s on sm_%d: %.2000s", load->op,
                  fake->capabilities[gpu], geok_last_error());
    ck_assert_int_gt(fake->launches, launches);
    ck_assert_int_eq(fake->last.gpu, gpu);
    trial_free(t);
}

/* The modules loaded for kernels in the op's tables. Any other would escape a precompile. */
static int listed_modules(const char *op) {
    geok_selection selection;
    int count = 0;
    assert_ok(geok_select(op, &selection));
    for (size_t i = 0; i < selection.count; i++)
        for (const geok_placement *at = selection.kernels[i]->placements; at; at = at->next)
            count += at->owns_module;
    geok_selection_free(&selection);
    return count;
}

/* sm_89 takes sm_80's cubins from the cache, and has the least shared memory of any GPU. */
START_TEST(launches_within_the_limits_of_each_gpu) {
    fake_driver *fake = use_fake_gpus("90,80,89,120");
    tiny_kernel(1);
    const int gpus = precompile_own("120", NULL) == GEOK_OK ? 4 : 3; /* it needs CUDA 12.8 */
    for (int gpu = 0; gpu < gpus; gpu++)
        launch_workload(workloads[_i], fake, gpu);
    assert_ok(geok_configure("GEOK_KERNELS", "portable"));
    launch_workload(workloads[_i], fake, 0);

    ck_assert_int_eq(listed_modules(workloads[_i]->op), fake->libraries);
    ck_assert_ptr_null(fake->current_context());
    geok_shutdown();
    ck_assert_int_eq(fake->libraries + fake->pools + fake->allocations + fake->retained_contexts,
                     0);
}
END_TEST

TEST_SUITE(jit, launchers) {
    ADD_LOOP(launches_within_the_limits_of_each_gpu, ON_HOST | SLOW, OP_COUNT);
}
