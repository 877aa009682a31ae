/* A second opinion on the GPU that shares no code with the op: one warp to a row, one key at a
 * time. */
#include <inttypes.h>

#include "attention/batch.h"

static const char source[] =
    "__device__ float4 load(const uint2 *rows, long long row) {\n"
    "    const uint2 v = rows[row * 32 + threadIdx.x];\n"
    "    return {__uint_as_float(v.x << 16), __uint_as_float(v.x >> 16 << 16),\n"
    "            __uint_as_float(v.y << 16), __uint_as_float(v.y >> 16 << 16)};\n"
    "}\n"
    "__device__ float dot(float4 a, float4 b) {\n"
    "    float sum = a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;\n"
    "    for (int lanes = 16; lanes > 0; lanes /= 2)\n"
    "        sum += __shfl_xor_sync(~0u, sum, lanes);\n"
    "    return sum;\n"
    "}\n"
    "__device__ float4 mix(float4 a, float x, float4 b, float y) {\n"
    "    return {a.x * x + b.x * y, a.y * x + b.y * y, a.z * x + b.z * y, a.w * x + b.w * y};\n"
    "}\n"
    "__device__ bool near(float got, float want) {\n"
    "    return got == want || (isfinite(want) && fabsf(got - want) <= 0.01f * fmaxf(1, "
    "fabsf(want)));\n"
    "}\n"
    "extern \"C\" __global__ void referee(const uint2 *q, const uint2 *k, const uint2 *v,\n"
    "        const int *qo_indptr, const int *kv_indptr, const int *pages, const uint2 *out,\n"
    "        const float *lse, unsigned *verdict, int batch) {\n"
    "    const int token = gridDim.x - 1 - blockIdx.x, kv_head = blockIdx.y;\n"
    "    const int row = (token * gridDim.y + kv_head) * blockDim.y + threadIdx.y;\n"
    "    int b = 0;\n"
    "    while (b < batch && token >= qo_indptr[b + 1])\n"
    "        b++;\n"
    "    const int end = b < batch ? kv_indptr[b + 1] + token + 1 - qo_indptr[b + 1] : 0;\n"
    "    const float4 query = load(q, row);\n"
    "    float4 want = {};\n"
    "    float top = -1e30f, sum = 0;\n"
    "    for (int i = kv_indptr[b]; i < end; i++) {\n"
    "        const long long slot = (long long)pages[i] * gridDim.y + kv_head;\n"
    "        const float score = dot(query, load(k, slot)) * rsqrtf(128), next = fmaxf(top, "
    "score);\n"
    "        const float kept = __expf(top - next), weight = __expf(score - next);\n"
    "        want = mix(want, kept, load(v, slot), weight);\n"
    "        sum = sum * kept + weight;\n"
    "        top = next;\n"
    "    }\n"
    "    want = mix(want, sum > 0 ? 1 / sum : 0, want, 0);\n"
    "    const float4 got = load(out, row), error = mix(got, 1, want, -1);\n"
    "    const bool close = dot(error, error) <= 6e-3f * 6e-3f * dot(want, want);\n"
    "    const bool right = close && near(got.x, want.x) && near(got.y, want.y) &&\n"
    "        near(got.z, want.z) && near(got.w, want.w) &&\n"
    "        near(lse[row], top / logf(2) + log2f(sum));\n"
    "    if (!__all_sync(~0u, right) && threadIdx.x == 0)\n"
    "        atomicMin(&verdict[1], row);\n"
    "    else if (threadIdx.x == 0)\n"
    "        atomicAdd(&verdict[0], 1);\n"
    "}\n";

/* What the kernel reports. */
enum {
    RIGHT_ROWS,
    FIRST_WRONG_ROW
};

geok_status batch_referee_kernel(geok_kernel **kernel) {
    geok_kernel_args recipe = GEOK_KERNEL_ARGS_INIT;
    recipe.source = (geok_source){"referee.cu", source};
    recipe.entry = "referee";
    return geok_kernel_create(&recipe, kernel);
}

static geok_status launch(geok_kernel *kernel, const geok_paged_attention_args *args,
                          const geok_tensor *verdict) {
    int requests = (int)args->qo_indptr->shape[0] - 1;
    const void *params[] = {&args->q->data,         &args->k_cache->data,
                            &args->v_cache->data,   &args->qo_indptr->data,
                            &args->kv_indptr->data, &args->kv_indices->data,
                            &args->out->data,       &args->lse->data,
                            &verdict->data,         &requests};
    geok_launch_args shape = GEOK_LAUNCH_ARGS_INIT;
    shape.device = args->q->device;
    shape.grid[0] = (uint32_t)args->q->shape[0];
    shape.grid[1] = (uint32_t)args->k_cache->shape[2];
    shape.block[0] = 32;
    shape.block[1] = (uint32_t)args->q->shape[1] / shape.grid[1];
    shape.params = (void **)params;
    GEOK_TRY(geok_kernel_launch(kernel, &shape, NULL));
    return geok_synchronize(shape.device, NULL);
}

geok_status batch_referee(trial *t, const geok_paged_attention_args *args) {
    const geok_tensor *verdict = trial_tensor(t, "a verdict", TRIAL_IN, LAYOUT(GEOK_U32, 2));
    trial_fill_cycle(t, verdict, TRIAL_VALUES(0, UINT32_MAX));
    GEOK_TRY(trial_expect(t, verdict, 0, TRIAL_VALUES(0, UINT32_MAX)));
    geok_kernel *kernel = NULL;
    GEOK_TRY(batch_referee_kernel(&kernel));
    const geok_status status = launch(kernel, args, verdict);
    geok_kernel_destroy(kernel);
    GEOK_TRY(status);

    const int64_t rows = geok_tensor_rows(args->q);
    const double right = trial_get(t, verdict, RIGHT_ROWS);
    if (right == (double)rows)
        return GEOK_OK;
    const int64_t first = (int64_t)trial_get(t, verdict, FIRST_WRONG_ROW);
    return GEOK_FAIL(TRIAL_WRONG,
                     "%.0f of %" PRId64 " rows differ from the fp32 reference, the first at token "
                     "%" PRId64 ", head %" PRId64,
                     (double)rows - right, rows, first / args->q->shape[1],
                     first % args->q->shape[1]);
}
