/* For ON_HOST tests of the runtime: fake GPUs, a small kernel, and the messages that geok logs. */
#ifndef GEOK_TESTS_FAKE_GPU_H
#define GEOK_TESTS_FAKE_GPU_H

#include "support/fake_driver/fake_driver.h"
#include "support/suite.h"

/* Clears geok's variables, so that the test sees the defaults, and starts recording the log. The
 * cache is then test_cache(), which is empty. Compiler pins stay. */
void use_fresh_settings(void);
const char *test_cache(void);

/* That, and loads the fake driver with GPUs of these capabilities, such as "90,80". Programs that
 * the test starts get the same. */
fake_driver *use_fake_gpus(const char *capabilities);

/* How many messages of that level have held `part`, in this process and those that it forked. */
int logged(geok_log_level level, const char *part);

/* Those of first uses. */
static inline int compiles(void) {
    return logged(GEOK_LOG_INFO, " for GPU ");
}

static inline int warnings(void) {
    return logged(GEOK_LOG_WARNING, "");
}

/* A kernel with no parameters that compiles at once. Each number gives another. */
geok_kernel *tiny_kernel(int number);

/* Launches one thread of it. */
geok_status launch_on(geok_kernel *kernel, int gpu);

/* Precompiles the test's own kernels. `targets` and `result` may be NULL. */
geok_status precompile_own(const char *targets, geok_precompile_result *result);

#endif
