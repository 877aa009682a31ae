/* geok's declarations of NVRTC against the toolkit's nvrtc.h. Without a toolkit the suite is empty.
 */
#include "support/suite.h"

#if __has_include(<nvrtc.h>)
#include <nvrtc.h>

#include "compiler/nvrtc_api.h"

START_TEST(declarations_match) {
#define SAME_TYPE(result, name, ...)                                                   \
    ck_assert_msg(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), \
                  #name " has another type");
    GEOK_NVRTC_FUNCTIONS(SAME_TYPE)
    ck_assert_int_eq(NVRTC_SUCCESS, 0);
    ck_assert_int_eq(NVRTC_ERROR_OUT_OF_MEMORY, 1);
    ck_assert_uint_eq(sizeof(nvrtcResult), sizeof(int));
}
END_TEST
#endif

TEST_SUITE(compiler, abi) {
#if __has_include(<nvrtc.h>)
    ADD_TEST(declarations_match, ON_HOST);
#endif
}
