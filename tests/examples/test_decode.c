#include "support/process.h"
#include "support/suite.h"

/* The example uses a GPU if there is one, and checks each step's output itself. */
START_TEST(decodes_across_page_boundaries) {
    const ran decode = RUN_BUILT("examples/decode");
    ck_assert_msg(decode.status == 0, "%s", decode.err);
    assert_contains(decode.out, "prefill   request 0: 30 keys, mean 14.5");
    assert_contains(decode.out, "request 0: 35 keys, mean 17.0  request 1: 18 keys, mean  8.5");
}
END_TEST

TEST_SUITE(examples, decode) {
    ADD_TEST(decodes_across_page_boundaries, ON_HOST);
}
