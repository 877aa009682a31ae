/* The ops of the C API. A new one is a list of its args struct's fields and a line in OPS. */
#include "binding.h"

#define FIELD(op, name) \
    {#name, offsetof(geok_##op##_args, name),                                           \
     _Generic(((geok_##op##_args *)NULL)->name, const geok_tensor *: GEOK_PY_TENSOR,    \
              double: GEOK_PY_NUMBER, int64_t: GEOK_PY_INTEGER,                         \
              uint64_t: GEOK_PY_INTEGER, geok_scalar: GEOK_PY_SCALAR), NULL},

/* clang-format off */
#define RMSNORM(F, s) \
    F(s, x) F(s, weight) F(s, out) F(s, residual) F(s, residual_out) F(s, rstd) F(s, eps) \
    F(s, weight_offset) F(s, flags)
#define RMSNORM_BACKWARD(F, s) \
    F(s, x) F(s, weight) F(s, rstd) F(s, grad_out) F(s, grad_residual) F(s, grad_x) \
    F(s, grad_weight) F(s, weight_offset) F(s, flags)
#define TOKEN_LOSS(F, s) \
    F(s, logprobs) F(s, old_logprobs) F(s, ref_logprobs) F(s, advantages) F(s, mask) F(s, weights) \
    F(s, loss) F(s, grad) F(s, metrics) F(s, epsilon) F(s, epsilon_high) F(s, beta) \
    F(s, denominator) F(s, grad_scale)
#define POLICY_LOSS(F, s) \
    TOKEN_LOSS(F, s) F(s, logits) F(s, token_ids) F(s, entropy) F(s, loss_type) F(s, temperature)
#define REVERSE_KL(F, s) \
    F(s, student) F(s, teacher) F(s, mask) F(s, loss) F(s, token_kl) F(s, grad) F(s, temperature) \
    F(s, denominator) F(s, grad_scale)
#define SMOOTH_L1_LOSS(F, s) \
    F(s, input) F(s, target) F(s, loss) F(s, grad) F(s, grad_target) F(s, upstream) \
    F(s, reduction) F(s, beta) F(s, grad_scale)
#define TOKEN_LOGPROBS(F, s) \
    F(s, logits) F(s, token_ids) F(s, mask) F(s, logprobs) F(s, entropy) F(s, lse) F(s, stats) \
    F(s, temperature)
#define TOKEN_LOGPROBS_BACKWARD(F, s) \
    F(s, logits) F(s, token_ids) F(s, mask) F(s, stats) F(s, grad_logprobs) F(s, grad_entropy) \
    F(s, grad_logits) F(s, temperature) F(s, first_column)
#define PAGED_ATTENTION(F, s) \
    F(s, q) F(s, k_cache) F(s, v_cache) F(s, qo_indptr) F(s, kv_indptr) F(s, kv_indices) \
    F(s, kv_last_page_len) F(s, out) F(s, lse) F(s, sm_scale) F(s, window_left) F(s, flags)
#define KV_APPEND(F, s) \
    F(s, k) F(s, v) F(s, slots) F(s, k_cache) F(s, v_cache)

/*    function                 args struct              its fields and _INIT */
#define OPS(X) \
    X(rmsnorm,                 rmsnorm,                 RMSNORM) \
    X(rmsnorm_backward,        rmsnorm_backward,        RMSNORM_BACKWARD) \
    X(bnpo_loss,               token_loss,              TOKEN_LOSS) \
    X(bnpo_loss_fwd,           token_loss,              TOKEN_LOSS) \
    X(grpo_loss,               token_loss,              TOKEN_LOSS) \
    X(grpo_loss_fwd,           token_loss,              TOKEN_LOSS) \
    X(policy_loss,             policy_loss,             POLICY_LOSS) \
    X(policy_loss_fwd,         policy_loss,             POLICY_LOSS) \
    X(reverse_kl,              reverse_kl,              REVERSE_KL) \
    X(reverse_kl_fwd,          reverse_kl,              REVERSE_KL) \
    X(smooth_l1_loss,          smooth_l1_loss,          SMOOTH_L1_LOSS) \
    X(smooth_l1_loss_fwd,      smooth_l1_loss,          SMOOTH_L1_LOSS) \
    X(token_logprobs,          token_logprobs,          TOKEN_LOGPROBS) \
    X(token_logprobs_backward, token_logprobs_backward, TOKEN_LOGPROBS_BACKWARD) \
    X(paged_attention,         paged_attention,         PAGED_ATTENTION) \
    X(kv_append,               kv_append,               KV_APPEND)
/* clang-format on */

#define DEFINE(function, args, ARGS)                                                             \
    static geok_py_field function##_fields[] = {ARGS(FIELD, args){NULL, 0, 0, NULL}};            \
    _Static_assert(sizeof function##_fields <= GEOK_PY_MAX_FIELDS * sizeof(geok_py_field) &&     \
                       sizeof(geok_##args##_args) <= GEOK_PY_MAX_ARGS_SIZE,                      \
                   "raise the limits in binding.h");                                             \
    static geok_status run_##function(const void *arguments, const geok_exec *exec) {            \
        return geok_##function(arguments, exec);                                                 \
    }                                                                                            \
    static PyObject *call_##function(PyObject *module, PyObject *const *values,                  \
                                     Py_ssize_t positional, PyObject *keywords) {                \
        static const geok_##args##_args defaults = GEOK_##ARGS##_ARGS_INIT;                      \
        static geok_py_op op = {#function, run_##function, &defaults, function##_fields, false}; \
        (void)module;                                                                            \
        return geok_py_call(&op, values, positional, keywords);                                  \
    }
OPS(DEFINE)

#define METHOD(function, ...) \
    {#function, (PyCFunction)(void (*)(void))call_##function, METH_FASTCALL | METH_KEYWORDS, NULL},
#define FIELDS(function, ...) function##_fields,

bool geok_py_add_ops(PyObject *module) {
    static PyMethodDef methods[] = {OPS(METHOD){NULL, NULL, 0, NULL}};
    geok_py_field *const lists[] = {OPS(FIELDS) NULL};
    for (geok_py_field *const *list = lists; *list; list++) {
        for (geok_py_field *field = *list; field->name; field++) {
            field->keyword = PyUnicode_InternFromString(field->name);
            if (!field->keyword)
                return false;
        }
    }
    return PyModule_AddFunctions(module, methods) == 0;
}
