#include <stdlib.h>

#include "support/process.h"
#include "support/suite.h"

/* The number that ends the line of `step`, in the part of the output that starts with `title`. */
static double value_at(const char *out, const char *title, const char *step) {
    assert_contains(out, title);
    const char *line = strstr(strstr(out, title), step);
    ck_assert_ptr_nonnull(line);
    const char *number = strchr(line, '\n');
    while (*number != ' ')
        number--;
    return strtod(number, NULL);
}

START_TEST(every_model_learns) {
    const ran train = RUN_BUILT("examples/train");
    ck_assert_msg(train.status == 0, "%.2000s", train.err);
    const char *const titles[] = {"Smooth L1", "GRPO", "Reverse KL"};
    for (size_t i = 0; i < GEOK_COUNT(titles); i++)
        ck_assert_double_lt(value_at(train.out, titles[i], "step 100"),
                            value_at(train.out, titles[i], "step   0") / 5);
    assert_contains(train.out, "y = 3.0x -1.0");
    assert_contains(strstr(train.out, "Reverse KL"), "it spells \"geok\"");
}
END_TEST

TEST_SUITE(examples, train) {
    ADD_TEST(every_model_learns, ON_HOST);
}
