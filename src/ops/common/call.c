#include "ops/common/call.h"

#include <stdlib.h>

static geok_status run_on_gpu(const geok_op_entry *entry, geok_call *call, const void *args) {
    GEOK_TRY(geok_jit_enter(&call->scope, geok_device_ordinal(call->device), call->exec.stream));
    geok_status status = entry->gpu(call, args);
    if (call->pooled) {
        const geok_status returned = geok_jit_scratch_return(&call->scope, call->pooled);
        status = status == GEOK_OK ? returned : status;
    }
    if (status == GEOK_OK && geok_call_checks_indices(call))
        status = geok_jit_synchronize(&call->scope);
    geok_jit_leave(&call->scope);
    return status;
}

static geok_status run(const geok_op_entry *entry, void *copy, const void *args,
                       const geok_exec *exec) {
    geok_call call = {0};
    GEOK_TRY(geok_read_args("args", copy, entry->args_size, entry->oldest_args_size, args));
    GEOK_TRY(geok_read_exec(&call.exec, exec));
    GEOK_TRY(entry->validate(&call, copy));
    if (call.device != GEOK_HOST)
        GEOK_TRY(run_on_gpu(entry, &call, copy));
    else if (!call.exec.prepare)
        GEOK_TRY(entry->host(copy));
    if (call.exec.prepare)
        *call.exec.prepare = call.workspace_size;
    return GEOK_OK;
}

geok_status geok_call_op(const geok_op_entry *entry, void *copy, const void *args,
                         const geok_exec *exec) {
    return geok_blame(entry->name, run(entry, copy, args, exec));
}

geok_status geok_call_workspace(geok_call *call, size_t bytes, void **workspace) {
    const geok_exec *exec = &call->exec;
    call->workspace_size = bytes;
    *workspace = NULL;
    if (exec->prepare || bytes == 0)
        return GEOK_OK;
    if (!exec->workspace) {
        GEOK_TRY(geok_jit_scratch_take(&call->scope, bytes, &call->pooled));
        *workspace = call->pooled;
        return GEOK_OK;
    }
    if ((uintptr_t)exec->workspace % GEOK_WORKSPACE_ALIGNMENT != 0)
        return GEOK_FAIL(GEOK_ERR_WORKSPACE, "the workspace at %p must be aligned to %d bytes",
                         exec->workspace, GEOK_WORKSPACE_ALIGNMENT);
    if (exec->workspace_size < bytes)
        return GEOK_FAIL(GEOK_ERR_WORKSPACE,
                         "the workspace has %zu bytes, but this call needs %zu; a call with "
                         "exec->prepare set tells the size",
                         exec->workspace_size, bytes);
    *workspace = exec->workspace;
    return GEOK_OK;
}

geok_status geok_call_launch(geok_call *call, geok_variant *variant, const geok_launch *launch,
                             const void *params, size_t size) {
    if (call->exec.prepare)
        return geok_jit_load(&call->scope, variant);
    return geok_jit_launch(&call->scope, variant, launch, params, size);
}

geok_status geok_call_download(geok_call *call, const geok_tensor *tensor, geok_tensor *copy,
                               void **memory) {
    const geok_span span = geok_tensor_span(tensor);
    *copy = *tensor;
    copy->device = GEOK_HOST;
    *memory = NULL;
    if (span.bytes == 0)
        return GEOK_OK;
    *memory = malloc(span.bytes);
    if (!*memory)
        return GEOK_FAIL(GEOK_ERR_MEMORY, "no host memory for GEOK_CHECK's copy of %zu bytes",
                         span.bytes);
    copy->data = (char *)*memory + span.before;
    return geok_jit_download(&call->scope, *memory, (char *)tensor->data - span.before, span.bytes);
}
