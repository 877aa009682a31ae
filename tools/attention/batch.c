#include "attention/batch.h"

#include <stdlib.h>

static int or_else(int value, int otherwise) {
    return value ? value : otherwise;
}

static int64_t total_in(lengths list, int64_t unit) {
    int64_t total = 0;
    for (int b = 0; b < list.count; b++)
        total += geok_ceil_div(list.of[b], unit);
    return total;
}

static double *new_numbers(int64_t count) {
    double *numbers = calloc((size_t)count + 1, sizeof *numbers);
    if (!numbers)
        abort();
    return numbers;
}

static void fill_and_free(trial *t, const geok_tensor *tensor, double *numbers) {
    trial_fill_cycle(t, tensor, numbers, geok_max(tensor->shape[0], 1));
    free(numbers);
}

static void fill_indptr(trial *t, const geok_tensor *indptr, lengths list, int64_t unit) {
    double *bounds = new_numbers(list.count + 1);
    for (int b = 0; b < list.count; b++)
        bounds[b + 1] = bounds[b] + (double)geok_ceil_div(list.of[b], unit);
    fill_and_free(t, indptr, bounds);
}

/* The first `listed` entries draw from a shuffled pack, and start it again if it runs out. */
static void fill_pages(trial *t, const geok_tensor *indices, int64_t listed, int64_t pages) {
    double *pack = new_numbers(pages);
    double *drawn = new_numbers(indices->shape[0]);
    for (int64_t i = 0; i < pages; i++) {
        const int64_t other = trial_pick(t, 0, i);
        pack[i] = pack[other];
        pack[other] = (double)i;
    }
    for (int64_t i = 0; i < indices->shape[0]; i++)
        drawn[i] = i < listed ? pack[i % geok_max(pages, 1)] : -1;
    free(pack);
    fill_and_free(t, indices, drawn);
}

void batch_set_lengths(trial *t, const geok_paged_attention_args *args, lengths q_lens,
                       lengths kv_lens) {
    const int64_t page_size = args->k_cache->shape[1];
    fill_indptr(t, args->qo_indptr, q_lens, 1);
    fill_indptr(t, args->kv_indptr, kv_lens, page_size);
    fill_pages(t, args->kv_indices, total_in(kv_lens, page_size), args->k_cache->shape[0]);
    if (!args->kv_last_page_len)
        return;
    double *last = new_numbers(kv_lens.count);
    for (int b = 0; b < kv_lens.count; b++)
        last[b] = kv_lens.of[b] > 0 ? (double)((kv_lens.of[b] - 1) % page_size + 1) : 0;
    fill_and_free(t, args->kv_last_page_len, last);
}

static geok_tensor *add(trial *t, const batch *shape, const char *name, unsigned role,
                        trial_layout layout) {
    const bool has_rows = layout.view.rank > 2;
    if (shape->scattered)
        layout = trial_scatter(t, layout, has_rows, has_rows ? 8 : 1);
    return trial_tensor(t, name, role, layout);
}

geok_paged_attention_args *batch_build(trial *t, batch shape) {
    geok_paged_attention_args *args = TRIAL_BIND(t, geok_paged_attention, geok_paged_attention_args,
                                                 GEOK_PAGED_ATTENTION_ARGS_INIT);
    const int32_t dtype = or_else(shape.dtype, GEOK_BF16);
    const int heads = or_else(shape.heads, 32);
    const int dim = or_else(shape.dim, 128);
    const int page_size = or_else(shape.page_size, 1);
    const int64_t tokens = total_in(shape.q_lens, 1) + shape.spare_tokens;
    const int64_t listed = total_in(shape.kv_lens, page_size);
    const trial_layout rows = LAYOUT(dtype, tokens, heads, dim);
    const trial_layout indptr = LAYOUT(GEOK_I32, shape.q_lens.count + 1);
    const trial_layout cache = LAYOUT(dtype, or_else(shape.pages, (int)listed), page_size,
                                      or_else(shape.kv_heads, 4), dim);
    args->q = add(t, &shape, "q", TRIAL_IN, rows);
    args->k_cache = add(t, &shape, "k_cache", TRIAL_IN, cache);
    args->v_cache = add(t, &shape, "v_cache", TRIAL_IN, cache);
    args->qo_indptr = add(t, &shape, "qo_indptr", TRIAL_IN, indptr);
    args->kv_indptr = add(t, &shape, "kv_indptr", TRIAL_IN, indptr);
    args->kv_indices =
        add(t, &shape, "kv_indices", TRIAL_IN, LAYOUT(GEOK_I32, listed + shape.spare_indices));
    if (page_size > 1)
        args->kv_last_page_len =
            add(t, &shape, "kv_last_page_len", TRIAL_IN, LAYOUT(GEOK_I32, shape.q_lens.count));
    args->out = add(t, &shape, "out", TRIAL_OUT, rows);
    args->lse = add(t, &shape, "lse", TRIAL_OUT, LAYOUT(GEOK_F32, tokens, heads));
    trial_fill_normal(t, args->q, 0, 1);
    trial_fill_normal(t, args->k_cache, 0, 1);
    trial_fill_normal(t, args->v_cache, 0, 1);
    batch_set_lengths(t, args, shape.q_lens, shape.kv_lens);
    return args;
}
