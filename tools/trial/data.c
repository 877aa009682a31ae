/* Writing and reading a trial's tensors, wherever they are. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/element.h"
#include "trial/state.h"

/* A prime, so that the rows of a large tensor differ although its values repeat. */
#define RANDOM_PERIOD 1048573

static void copy(trial *t, void *to, geok_device to_device, const void *from,
                 geok_device from_device, size_t bytes) {
    if (t->status == GEOK_OK && bytes > 0)
        trial_note(t, geok_copy(to, to_device, from, from_device, bytes, NULL));
}

void trial_download(trial *t, void *host, const void *device, size_t bytes) {
    copy(t, host, GEOK_HOST, device, t->device, bytes);
}

void trial_repeat(trial *t, char *to, size_t bytes, const void *pattern, size_t pattern_bytes) {
    size_t done = pattern_bytes < bytes ? pattern_bytes : bytes;
    copy(t, to, t->device, pattern, GEOK_HOST, done);
    if (done == bytes || t->status != GEOK_OK)
        return;
    for (; done < bytes; done *= 2)
        copy(t, to + done, t->device, to, t->device, done < bytes - done ? done : bytes - done);
    trial_note(t, geok_synchronize(t->device, NULL));
}

void trial_poison(trial *t, char *to, size_t bytes) {
    char poison[1 << 16];
    memset(poison, TRIAL_POISON, bytes < sizeof poison ? bytes : sizeof poison);
    trial_repeat(t, to, bytes, poison, sizeof poison);
}

geok_tensor trial_fetch(trial *t, const geok_tensor *tensor) {
    const geok_span span = geok_tensor_span(tensor);
    char *memory = trial_host_memory(t, span.bytes);
    if (memory && span.bytes > 0)
        trial_download(t, memory, (char *)tensor->data - span.before, span.bytes);
    if (t->status != GEOK_OK) { /* NaN everywhere, which no check passes */
        static const double unknown = NAN;
        geok_tensor failed =
            geok_tensor_nd(&unknown, GEOK_F64, GEOK_HOST, tensor->rank, tensor->shape);
        memset(failed.strides, 0, sizeof failed.strides);
        return failed;
    }
    geok_tensor fetched = *tensor;
    fetched.device = GEOK_HOST;
    fetched.data = memory + span.before;
    return fetched;
}

static char *address_of(const geok_tensor *tensor, int64_t index) {
    return (char *)tensor->data +
           geok_element_offset(tensor, index) * (int64_t)geok_dtype_size(tensor->dtype);
}

double trial_get(trial *t, const geok_tensor *tensor, int64_t index) {
    _Alignas(8) char element[8] = {0};
    if (t->status == GEOK_OK)
        trial_download(t, element, address_of(tensor, index), geok_dtype_size(tensor->dtype));
    return t->status == GEOK_OK ? geok_element_get(element, tensor->dtype, 0) : NAN;
}

void trial_put(trial *t, const geok_tensor *tensor, int64_t index, double value) {
    _Alignas(8) char element[8];
    geok_element_set(element, tensor->dtype, 0, value);
    if (t->status == GEOK_OK)
        copy(t, address_of(tensor, index), t->device, element, GEOK_HOST,
             geok_dtype_size(tensor->dtype));
}

/* Where values come from: `next` makes the one at an index, and they may repeat after `period`. */
typedef struct source {
    double (*next)(trial *t, const double *numbers, int64_t index);
    const double *numbers;
    int64_t period;
} source;

static bool is_contiguous(const geok_tensor *tensor) {
    int64_t stride = 1;
    for (int64_t d = tensor->rank - 1; d >= 0; stride *= tensor->shape[d--])
        if (tensor->shape[d] > 1 && tensor->strides[d] != stride)
            return false;
    return true;
}

static void fill(trial *t, const geok_tensor *tensor, source from) {
    const int64_t count = geok_tensor_numel(tensor);
    const geok_span span = geok_tensor_span(tensor);
    if (t->status != GEOK_OK || count == 0)
        return;
    const bool contiguous = is_contiguous(tensor);
    const int64_t made = contiguous ? geok_min(count, geok_round_up(4096, from.period)) : count;
    const size_t bytes = contiguous ? (size_t)made * geok_dtype_size(tensor->dtype) : span.bytes;
    char *image = malloc(bytes);
    if (!image) {
        trial_note(t, GEOK_FAIL(GEOK_ERR_MEMORY, "no host memory for %zu bytes of data", bytes));
        return;
    }
    char *begin = (char *)tensor->data - span.before;
    if (!contiguous) /* what lies between the elements stays */
        trial_download(t, image, begin, bytes);
    for (int64_t i = 0; i < made; i++)
        geok_element_set(image + span.before, tensor->dtype,
                         contiguous ? i : geok_element_offset(tensor, i),
                         from.next(t, from.numbers, i % from.period));
    trial_repeat(t, begin, span.bytes, image, bytes);
    free(image);
}

static double next_listed(trial *t, const double *values, int64_t index) {
    (void)t;
    return values[index];
}

static double next_normal(trial *t, const double *mean_deviation, int64_t index) {
    (void)index;
    return mean_deviation[0] + mean_deviation[1] * trial_normal(t);
}

static double next_integer(trial *t, const double *least_most, int64_t index) {
    (void)index;
    return (double)trial_pick(t, (int64_t)least_most[0], (int64_t)least_most[1]);
}

static double next_mask(trial *t, const double *share, int64_t index) {
    (void)index;
    return trial_uniform(t) < *share;
}

void trial_fill(trial *t, const geok_tensor *tensor, double value) {
    trial_fill_cycle(t, tensor, &value, 1);
}

void trial_fill_cycle(trial *t, const geok_tensor *tensor, const double *values, int64_t count) {
    fill(t, tensor, (source){next_listed, values, count});
}

void trial_fill_normal(trial *t, const geok_tensor *tensor, double mean, double deviation) {
    fill(t, tensor, (source){next_normal, (const double[]){mean, deviation}, RANDOM_PERIOD});
}

void trial_fill_integers(trial *t, const geok_tensor *tensor, int64_t least, int64_t most) {
    fill(t, tensor,
         (source){next_integer, (const double[]){(double)least, (double)most}, RANDOM_PERIOD});
}

void trial_fill_mask(trial *t, const geok_tensor *tensor, double share_counted) {
    fill(t, tensor, (source){next_mask, &share_counted, RANDOM_PERIOD});
}
