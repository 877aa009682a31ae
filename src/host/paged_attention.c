#include "host/paged_attention.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "core/element.h"
#include "core/error.h"
#include "core/tensor.h"

/* Rows that read one KV head are taken this many at a time, so that they share the work of turning
 * each key and value into doubles. */
#define ROWS_AT_ONCE 8

typedef geok_paged_attention_args attention_args;

typedef struct request {
    int64_t first_token, tokens;
    int64_t first_page, keys;
} request;

/* One query head of one token. Its weights are exp(score - top). */
typedef struct row {
    int64_t token, head;
    int64_t first_key, end_key;
    double top, sum;
    double q[GEOK_ATTENTION_MAX_DIM], out[GEOK_ATTENTION_MAX_DIM];
} row;

static int64_t index_at(const geok_tensor *list, int64_t i) {
    return ((const int32_t *)list->data)[i * list->strides[0]];
}

static int64_t last_page_len(const attention_args *args, int64_t b) {
    return args->kv_last_page_len ? index_at(args->kv_last_page_len, b) : args->k_cache->shape[1];
}

static request request_at(const attention_args *args, int64_t b) {
    request r = {index_at(args->qo_indptr, b), 0, index_at(args->kv_indptr, b), 0};
    const int64_t pages = index_at(args->kv_indptr, b + 1) - r.first_page;
    r.tokens = index_at(args->qo_indptr, b + 1) - r.first_token;
    r.keys = pages > 0 ? (pages - 1) * args->k_cache->shape[1] + last_page_len(args, b) : 0;
    return r;
}

static int64_t first_key_seen(const attention_args *args, const request *r, int64_t query) {
    return geok_max(query + r->keys - r->tokens - (int64_t)args->window_left.value, 0);
}

static geok_status check_indptr(const char *name, const geok_tensor *indptr, int64_t end,
                                const char *of) {
    for (int64_t i = 0; i < indptr->shape[0]; i++) {
        const int64_t bound = index_at(indptr, i);
        if (bound < 0 || bound > end)
            return GEOK_FAIL(GEOK_ERR_INDEX,
                             "%s[%" PRId64 "] is %" PRId64 ", but must be from 0 to %" PRId64
                             ", the length of %s",
                             name, i, bound, end, of);
        if (i > 0 && bound < index_at(indptr, i - 1))
            return GEOK_FAIL(GEOK_ERR_INDEX,
                             "%s[%" PRId64 "] is %" PRId64 " after %" PRId64
                             ", but an indptr must not decrease",
                             name, i, bound, index_at(indptr, i - 1));
    }
    return GEOK_OK;
}

/* Pages that lie wholly before the window do not count, so an engine may have given them away. */
static geok_status check_request(const attention_args *args, int64_t b) {
    const request r = request_at(args, b);
    const int64_t page_size = args->k_cache->shape[1];
    const int64_t end_page = index_at(args->kv_indptr, b + 1);
    if (r.tokens == 0 || end_page == r.first_page)
        return GEOK_OK;
    if (last_page_len(args, b) < 1 || last_page_len(args, b) > page_size)
        return GEOK_FAIL(GEOK_ERR_INDEX,
                         "kv_last_page_len[%" PRId64 "] is %" PRId64
                         ", but must be from 1 to the page size, %" PRId64,
                         b, last_page_len(args, b), page_size);
    if (r.keys >= ATTENTION_LIMIT)
        return GEOK_FAIL(GEOK_ERR_INDEX,
                         "kv_indptr gives request %" PRId64 " %" PRId64
                         " keys, but it must have fewer than 2^30",
                         b, r.keys);
    for (int64_t i = r.first_page + first_key_seen(args, &r, 0) / page_size; i < end_page; i++) {
        const int64_t page = index_at(args->kv_indices, i);
        if (page < 0 || page >= args->k_cache->shape[0])
            return GEOK_FAIL(GEOK_ERR_INDEX,
                             "kv_indices[%" PRId64 "] is %" PRId64 ", but the caches have %" PRId64
                             " pages",
                             i, page, args->k_cache->shape[0]);
    }
    return GEOK_OK;
}

geok_status geok_host_attention_check(const attention_args *args) {
    GEOK_TRY(check_indptr("qo_indptr", args->qo_indptr, args->q->shape[0], "q"));
    GEOK_TRY(check_indptr("kv_indptr", args->kv_indptr, args->kv_indices->shape[0], "kv_indices"));
    for (int64_t b = 0; b + 1 < args->qo_indptr->shape[0]; b++)
        GEOK_TRY(check_request(args, b));
    return GEOK_OK;
}

static int64_t row_offset(const geok_tensor *tensor, const row *at) {
    return at->token * tensor->strides[0] + at->head * tensor->strides[1];
}

/* The request's rows for one KV head are numbered query * group + head % group. */
static void open_row(const attention_args *args, const request *r, int64_t kv_head, int64_t number,
                     row *to) {
    const int64_t group = args->q->shape[1] / args->k_cache->shape[2];
    const int64_t query = number / group;
    const bool causal = !(args->flags & GEOK_ATTENTION_NOT_CAUSAL);
    to->token = r->first_token + query;
    to->head = kv_head * group + number % group;
    to->first_key = first_key_seen(args, r, query);
    to->end_key = causal ? query + r->keys - r->tokens + 1 : r->keys;
    to->top = -DBL_MAX;
    to->sum = 0;
    for (int64_t d = 0; d < args->q->shape[2]; d++) {
        to->q[d] = args->sm_scale.value * geok_get(args->q, row_offset(args->q, to) + d);
        to->out[d] = 0;
    }
}

static void read_slot(const geok_tensor *cache, int64_t page, int64_t slot, int64_t kv_head,
                      double *to) {
    const int64_t offset =
        page * cache->strides[0] + slot * cache->strides[1] + kv_head * cache->strides[2];
    for (int64_t d = 0; d < cache->shape[3]; d++)
        to[d] = geok_get(cache, offset + d);
}

static void add_key(row *to, const double *k, const double *v, int64_t dim) {
    double score = 0;
    for (int64_t d = 0; d < dim; d++)
        score += to->q[d] * k[d];
    const double top = fmax(to->top, score);
    const double kept = exp(to->top - top);
    const double weight = exp(score - top);
    to->top = top;
    to->sum = to->sum * kept + weight;
    for (int64_t d = 0; d < dim; d++)
        to->out[d] = to->out[d] * kept + weight * v[d];
}

static void store_row(const attention_args *args, const row *from) {
    for (int64_t d = 0; d < args->q->shape[2]; d++)
        geok_set(args->out, row_offset(args->out, from) + d,
                 from->sum == 0 ? 0 : from->out[d] / from->sum);
    const double lse = from->top + log(from->sum);
    if (args->lse)
        geok_set(args->lse, row_offset(args->lse, from),
                 args->flags & GEOK_ATTENTION_NATURAL_LSE ? lse : lse * M_LOG2E);
}

static void attend_rows(const attention_args *args, const request *r, int64_t kv_head,
                        int64_t first, int64_t count) {
    row rows[ROWS_AT_ONCE] = {0};
    double k[GEOK_ATTENTION_MAX_DIM] = {0};
    double v[GEOK_ATTENTION_MAX_DIM] = {0};
    const int64_t page_size = args->k_cache->shape[1];
    for (int64_t i = 0; i < count; i++)
        open_row(args, r, kv_head, first + i, &rows[i]);
    for (int64_t key = rows[0].first_key; key < rows[count - 1].end_key; key++) {
        const int64_t page = index_at(args->kv_indices, r->first_page + key / page_size);
        read_slot(args->k_cache, page, key % page_size, kv_head, k);
        read_slot(args->v_cache, page, key % page_size, kv_head, v);
        for (int64_t i = 0; i < count; i++)
            if (key >= rows[i].first_key && key < rows[i].end_key)
                add_key(&rows[i], k, v, args->q->shape[2]);
    }
    for (int64_t i = 0; i < count; i++)
        store_row(args, &rows[i]);
}

static void attend(const attention_args *args, request r) {
    const int64_t kv_heads = args->k_cache->shape[2];
    const int64_t rows = r.tokens * (args->q->shape[1] / kv_heads);
    for (int64_t kv_head = 0; kv_head < kv_heads; kv_head++)
        for (int64_t first = 0; first < rows; first += ROWS_AT_ONCE)
            attend_rows(args, &r, kv_head, first, geok_min(rows - first, ROWS_AT_ONCE));
}

geok_status geok_host_paged_attention(const attention_args *args) {
    GEOK_TRY(geok_host_attention_check(args));
    const int64_t batch = args->qo_indptr->shape[0] - 1;
    const int64_t end = index_at(args->qo_indptr, batch);
    /* The padding on either side is a request with no keys. */
    attend(args, (request){.tokens = index_at(args->qo_indptr, 0)});
    for (int64_t b = 0; b < batch; b++)
        attend(args, request_at(args, b));
    attend(args, (request){.first_token = end, .tokens = args->q->shape[0] - end});
    return GEOK_OK;
}
