/* The attention of one layer for two requests: a prefill, then decode steps that all replay one
 * CUDA graph of geok_kv_append() and geok_paged_attention(). Between steps only device memory
 * changes.
 *
 * A model would make q, k and v with its own GEMMs and RoPE. Here q and k are 0 and a token's v is
 * its position, so the output is the mean of the positions so far, which the program checks.
 *
 * Without a GPU it makes the same calls on the host, with no graph. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <geok/geok.h>

enum {
    BATCH = 2,
    HEADS = 8,
    KV_HEADS = 2,
    DIM = 128,
    PAGE_SIZE = 16,
    PAGES = 16,
    MOST_TOKENS = 64,
    STEPS = 5
};

static geok_device device = GEOK_HOST;
static geok_stream stream;

static void check(geok_status status) {
    if (status != GEOK_OK) {
        fprintf(stderr, "%s\n", geok_last_error());
        exit(1);
    }
}

/* All that a step reads and writes, in one allocation, so that one copy updates it. */
typedef struct step_data {
    uint16_t q[MOST_TOKENS][HEADS][DIM], out[MOST_TOKENS][HEADS][DIM];
    uint16_t k[MOST_TOKENS][KV_HEADS][DIM], v[MOST_TOKENS][KV_HEADS][DIM];
    int32_t slots[MOST_TOKENS];
    int32_t qo_indptr[BATCH + 1], kv_indptr[BATCH + 1], kv_indices[PAGES], last_page_len[BATCH];
} step_data;

typedef struct layer {
    step_data *step;
    void *k_cache, *v_cache;
    geok_exec exec;
} layer;

/* Appends the step's keys and values, then attends. It depends on `tokens`, but on no length. */
static void queue_step(const layer *l, int tokens) {
    const step_data *s = l->step;
    const geok_tensor q = geok_tensor_3d(s->q, GEOK_BF16, device, tokens, HEADS, DIM);
    const geok_tensor out = geok_tensor_3d(s->out, GEOK_BF16, device, tokens, HEADS, DIM);
    const geok_tensor k = geok_tensor_3d(s->k, GEOK_BF16, device, tokens, KV_HEADS, DIM);
    const geok_tensor v = geok_tensor_3d(s->v, GEOK_BF16, device, tokens, KV_HEADS, DIM);
    const geok_tensor slots = geok_tensor_1d(s->slots, GEOK_I32, device, tokens);
    const geok_tensor qo_indptr = geok_tensor_1d(s->qo_indptr, GEOK_I32, device, BATCH + 1);
    const geok_tensor kv_indptr = geok_tensor_1d(s->kv_indptr, GEOK_I32, device, BATCH + 1);
    const geok_tensor kv_indices = geok_tensor_1d(s->kv_indices, GEOK_I32, device, PAGES);
    const geok_tensor last_page_len = geok_tensor_1d(s->last_page_len, GEOK_I32, device, BATCH);
    const geok_tensor k_cache =
        geok_tensor_4d(l->k_cache, GEOK_BF16, device, PAGES, PAGE_SIZE, KV_HEADS, DIM);
    const geok_tensor v_cache =
        geok_tensor_4d(l->v_cache, GEOK_BF16, device, PAGES, PAGE_SIZE, KV_HEADS, DIM);

    geok_kv_append_args append = GEOK_KV_APPEND_ARGS_INIT;
    append.k = &k;
    append.v = &v;
    append.slots = &slots;
    append.k_cache = &k_cache;
    append.v_cache = &v_cache;
    check(geok_kv_append(&append, &l->exec));

    geok_paged_attention_args attention = GEOK_PAGED_ATTENTION_ARGS_INIT;
    attention.q = &q;
    attention.k_cache = &k_cache;
    attention.v_cache = &v_cache;
    attention.qo_indptr = &qo_indptr;
    attention.kv_indptr = &kv_indptr;
    attention.kv_indices = &kv_indices;
    attention.kv_last_page_len = &last_page_len;
    attention.out = &out;
    check(geok_paged_attention(&attention, &l->exec));
}

/* With a workspace of its own, the graph holds nothing but kernels. */
static void add_workspace(layer *l, int tokens) {
    size_t size = 0;
    l->exec.prepare = &size;
    queue_step(l, tokens); /* attention comes last, and the append needs none */
    l->exec.prepare = NULL;
    check(geok_malloc(device, size, &l->exec.workspace));
    l->exec.workspace_size = size;
}

static uint16_t to_bf16(float exact) {
    uint32_t bits = 0;
    memcpy(&bits, &exact, sizeof bits);
    return (uint16_t)(bits >> 16);
}

static step_data staged;

/* Gives each request `added` more tokens. Its n-th page is page n * BATCH + b. */
static void upload_step(const layer *l, int lengths[BATCH], const int added[BATCH]) {
    int token = 0;
    int listed = 0;
    for (int b = 0; b < BATCH; b++) {
        for (int i = 0; i < added[b]; i++, token++, lengths[b]++) {
            const int page = lengths[b] / PAGE_SIZE * BATCH + b;
            staged.slots[token] = page * PAGE_SIZE + lengths[b] % PAGE_SIZE;
            for (int e = 0; e < KV_HEADS * DIM; e++)
                staged.v[token][e / DIM][e % DIM] = to_bf16((float)lengths[b]);
        }
        for (int n = 0; n * PAGE_SIZE < lengths[b]; n++)
            staged.kv_indices[listed++] = n * BATCH + b;
        staged.qo_indptr[b + 1] = token;
        staged.kv_indptr[b + 1] = listed;
        staged.last_page_len[b] = (lengths[b] - 1) % PAGE_SIZE + 1;
    }
    check(geok_copy(l->step, device, &staged, GEOK_HOST, sizeof staged, stream));
}

static void report(const layer *l, const char *name, const int lengths[BATCH]) {
    check(geok_copy(staged.out, GEOK_HOST, l->step->out, device, sizeof staged.out, stream));
    printf("%-8s", name);
    for (int b = 0; b < BATCH; b++) {
        const float mean = (float)(lengths[b] - 1) / 2;
        if (staged.out[staged.qo_indptr[b + 1] - 1][HEADS - 1][DIM - 1] != to_bf16(mean)) {
            fprintf(stderr, "request %d does not give the mean %g\n", b, mean);
            exit(1);
        }
        printf("  request %d: %2d keys, mean %4.1f", b, lengths[b], mean);
    }
    printf("\n");
}

/* An application with CUDA's headers calls these directly, or their runtime API twins. */
#define CU(name, types, ...) check_cuda(#name, ((int(*) types)driver_function(#name))(__VA_ARGS__))

static void check_cuda(const char *name, int result) {
    if (result != 0) {
        fprintf(stderr, "%s failed with error %d\n", name, result);
        exit(1);
    }
}

static void *driver_function(const char *name) {
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    check_cuda(name, !function);
    return function;
}

static void *capture_step(const layer *l, int tokens) {
    void *context = NULL;
    void *graph = NULL;
    void *executable = NULL;
    CU(cuStreamGetCtx, (void *, void **), stream, &context);
    CU(cuCtxSetCurrent, (void *), context);
    CU(cuStreamBeginCapture_v2, (void *, int), stream, 0);
    queue_step(l, tokens);
    CU(cuStreamEndCapture, (void *, void **), stream, &graph);
    CU(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long), &executable, graph, 0);
    CU(cuGraphDestroy, (void *), graph);
    return executable;
}

int main(void) {
    int gpus = 0;
    if (geok_gpu_count(&gpus) == GEOK_OK)
        device = GEOK_CUDA(0);
    printf("on %s\n", device == GEOK_HOST ? "the host" : "GPU 0");
    check(geok_stream_create(device, &stream));
    const size_t cache_bytes = sizeof(uint16_t[PAGES][PAGE_SIZE][KV_HEADS][DIM]);
    layer l = {.exec = GEOK_EXEC_INIT};
    l.exec.stream = stream;
    check(geok_malloc(device, sizeof *l.step, (void **)&l.step));
    check(geok_malloc(device, cache_bytes, &l.k_cache));
    check(geok_malloc(device, cache_bytes, &l.v_cache));

    int lengths[BATCH] = {0};
    const int prompts[BATCH] = {30, 13};
    upload_step(&l, lengths, prompts);
    queue_step(&l, prompts[0] + prompts[1]);
    report(&l, "prefill", lengths);

    add_workspace(&l, BATCH);
    void *graph = device == GEOK_HOST ? NULL : capture_step(&l, BATCH);
    for (int step = 0; step < STEPS; step++) {
        upload_step(&l, lengths, (const int[BATCH]){1, 1});
        if (graph)
            CU(cuGraphLaunch, (void *, void *), graph, stream);
        else
            queue_step(&l, BATCH);
        report(&l, "decode", lengths);
    }

    if (graph)
        CU(cuGraphExecDestroy, (void *), graph);
    void *const owned[] = {l.step, l.k_cache, l.v_cache, l.exec.workspace};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        check(geok_free(device, owned[i]));
    check(geok_stream_destroy(device, stream));
    return 0;
}
