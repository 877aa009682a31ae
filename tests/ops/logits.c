#include "ops/logits.h"

#include "core/element.h"

static const int64_t widths[LOGIT_CASES / 3] = {
    1,   2,   3,    7,    8,    13,   16,    17,    24,    31,    32,    33,     47,
    100, 257, 1000, 2056, 4099, 9500, 19008, 32000, 38017, 50257, 76041, 151936, 262144};

trial_layout logit_case(trial *t, int i) {
    const int64_t width = widths[i / 3];
    const int64_t most = width < 5000 ? 6 : width < 60000 ? 2 : 1;
    return LAYOUT(GEOK_F32 + i % 3, trial_pick(t, 1, most), trial_pick(t, 2, most + 1), width);
}

trial_layout any_rows(trial *t, trial_layout layout) {
    const int64_t kind = trial_pick(t, 0, 3);
    return kind == 0 ? layout : trial_scatter(t, layout, 1, kind == 1 ? 8 : 1);
}

geok_tensor *per_row(trial *t, const char *name, unsigned role, int32_t dtype,
                     const geok_tensor *logits) {
    const trial_layout layout = trial_layout_of(dtype, logits->rank - 1, logits->shape);
    return trial_tensor(t, name, role, trial_scatter(t, layout, 0, 1));
}

void fill_logits(trial *t, const geok_tensor *logits) {
    const int64_t width = geok_tensor_width(logits);
    trial_fill_normal(t, logits, (double)trial_pick(t, -5, 5), 2);
    if (width < 4 || trial_pick(t, 0, 2) != 0)
        return;
    const geok_tensor run =
        trial_narrow(logits, logits->rank - 1, trial_pick(t, 0, 1) * (width / 2), width / 2);
    trial_fill(t, &run, -INFINITY);
}

const geok_tensor *random_mask(trial *t, const geok_tensor *logits) {
    const geok_tensor *mask =
        per_row(t, "mask", TRIAL_IN, (int32_t)trial_pick(t, GEOK_F32, GEOK_U64), logits);
    trial_fill_mask(t, mask, 0.75);
    const geok_tensor counted = trial_fetch(t, mask);
    for (int64_t row = 0; row < geok_tensor_numel(&counted); row++) {
        const geok_tensor sequence = trial_narrow(logits, 0, row / logits->shape[1], 1);
        const geok_tensor skipped = trial_narrow(&sequence, 1, row % logits->shape[1], 1);
        if (geok_get(&counted, geok_element_offset(&counted, row)) == 0)
            trial_fill(t, &skipped, NAN);
    }
    return mask;
}

const geok_tensor *random_ids(trial *t, const geok_tensor *logits) {
    const geok_tensor *ids =
        per_row(t, "token_ids", TRIAL_IN, trial_pick(t, 0, 1) ? GEOK_I32 : GEOK_I64, logits);
    const int64_t width = geok_tensor_width(logits);
    for (int64_t row = 0; row < geok_tensor_rows(logits); row++) {
        const int64_t near = trial_pick(t, 0, geok_min(width - 1, 24));
        const int64_t kind = trial_pick(t, 0, 7);
        const int64_t id = kind == 0   ? near
                           : kind == 1 ? width - 1 - near
                                       : trial_pick(t, 0, width - 1);
        trial_put(t, ids, row, kind == 7 ? GEOK_IGNORE_TOKEN : (double)id);
        if (isinf(trial_get(t, logits, row * width + id)))
            trial_put(t, logits, row * width + id, 0);
    }
    return ids;
}

void random_scalar(trial *t, geok_scalar *scalar, double value) {
    static const int32_t dtypes[] = {GEOK_F32, GEOK_BF16, GEOK_F64, GEOK_I64};
    const int64_t kind = trial_pick(t, 0, 3);
    if (kind == 0)
        *scalar = geok_scalar_value(value);
    else if (kind == 1)
        trial_scalar(t, scalar, dtypes[trial_pick(t, 0, 3)], value);
}

void assert_refuses_id(trial *t, const char *message) {
    assert_ok(geok_configure("GEOK_CHECK", test_device() == GEOK_HOST ? "0" : "1"));
    const geok_status status = trial_run(t);
    const bool named = strstr(geok_last_error(), message) != NULL;
    assert_ok(geok_configure("GEOK_CHECK", NULL));
    ck_assert_int_eq(status, GEOK_ERR_INDEX);
    ck_assert_msg(named, "the message lacks \"%s\"", message);
}

void assert_is_gradient(trial *t, const geok_tensor *logits, const geok_tensor *grad,
                        double (*loss)(trial *t, const void *args), const void *args) {
    const double step = 0x1p-6;
    const geok_tensor gradient = trial_fetch(t, grad);
    double largest = 0;
    for (int64_t i = 0; i < geok_tensor_numel(logits); i++) {
        const double logit = trial_get(t, logits, i);
        trial_put(t, logits, i, logit + step);
        const double above = loss(t, args);
        trial_put(t, logits, i, logit - step);
        const double below = loss(t, args);
        trial_put(t, logits, i, logit);
        const double slope = (above - below) / (2 * step);
        const double got = geok_get(&gradient, geok_element_offset(&gradient, i));
        ck_assert_msg(fabs(got - slope) <= 1e-3 * fabs(slope) + 1e-4,
                      "element %d has gradient %g, but differences give %g", (int)i, got, slope);
        largest = fmax(largest, fabs(slope));
    }
    ck_assert_double_gt(largest, 0.02);
}

void assert_same_bits_and_free(trial *a, trial *b, void (*change)(trial *t, void *args)) {
    assert_ok(trial_verify_repeats(a, 100));
    assert_ok(trial_verify_streams(a, b));
    assert_ok(trial_verify_graph(a, change));
    trial_free(a);
    trial_free(b);
}
