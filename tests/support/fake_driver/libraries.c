/* Loading cubins, and their kernels' attributes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/fake_driver/kernel.h"

#define REGISTERS_PER_SM 65536

struct CUlib_st {
    cubin_file file;
    CUkernel kernels;
    max_align_t image[];
};

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *options,
                           void **values, unsigned int count, CUlibraryOption *library_options,
                           void **library_values, unsigned int library_count) {
    (void)options, (void)values, (void)library_options, (void)library_values;
    fake_cuda.loads++;
    FAKE_ENTER(FAKE_NO_CAPTURE);
    cubin_file file;
    if (count != 0 || library_count != 0 || !cubin_read(image, &file))
        return fake_refuse(CUDA_ERROR_INVALID_IMAGE, "that is not a cubin");
    if (file.cuda_major > fake_cuda.version / 1000)
        return fake_refuse(CUDA_ERROR_INVALID_IMAGE, "the cubin is of CUDA %d", file.cuda_major);
    *library = malloc(sizeof **library + file.size);
    if (!*library)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*library)->file = file;
    (*library)->kernels = NULL;
    memcpy((*library)->image, image, file.size);
    fake_cuda.libraries++;
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    while (library->kernels) {
        CUkernel next = library->kernels->next;
        free(library->kernels);
        library->kernels = next;
    }
    free(library);
    fake_cuda.libraries--;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *symbol) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    cubin_kernel facts;
    if (!cubin_find(library->image, symbol, &facts))
        return fake_refuse(CUDA_ERROR_NOT_FOUND, "the cubin has no entry point %s", symbol);
    CUkernel found = calloc(1, sizeof *found);
    if (!found)
        return CUDA_ERROR_OUT_OF_MEMORY;
    snprintf(found->symbol, sizeof found->symbol, "%s", symbol);
    found->arch = library->file.arch;
    found->facts = facts;
    for (int gpu = 0; gpu < FAKE_MAX_GPUS; gpu++)
        found->dynamic_shared_limit[gpu] = (48 << 10) - facts.static_shared;
    found->next = library->kernels;
    *kernel = library->kernels = found;
    return CUDA_SUCCESS;
}

CUresult fake_check_arch(CUkernel kernel) {
    const int capability = fake_cuda.capabilities[fake_context()->gpu];
    if (kernel->arch / 10 != capability / 10 || kernel->arch > capability)
        return fake_refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is for sm_%d, the GPU is sm_%d",
                           kernel->arch, capability);
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    FAKE_ENTER(FAKE_CONTEXT | FAKE_NO_CAPTURE);
    *function = (CUfunction)kernel;
    return fake_check_arch(kernel);
}

/* Each quarter of a multiprocessor has its own registers, which a warp takes in units of 256. */
int fake_warps_by_registers(CUkernel kernel) {
    const int units = (kernel->facts.registers + 7) / 8;
    return 4 * (REGISTERS_PER_SM / 4 / (256 * (units > 0 ? units : 1)));
}

int fake_max_threads(CUkernel kernel) {
    const int by_registers = 32 * fake_warps_by_registers(kernel);
    return by_registers < kernel->facts.max_threads ? by_registers : kernel->facts.max_threads;
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice device) {
    (void)device;
    FAKE_ENTER(FAKE_NO_CAPTURE);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *value = fake_max_threads(kernel);
    else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *value = kernel->facts.static_shared;
    else
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "unknown attribute");
    return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice device) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    const int most = fake_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
        value + kernel->facts.static_shared <= most)
        kernel->dynamic_shared_limit[device] = value;
    else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
        kernel->large_clusters[device] = value != 0;
    else
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "attribute %u cannot be %d", attribute, value);
    fake_cuda.attributes_set++;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size) {
    FAKE_ENTER(FAKE_NO_CAPTURE);
    if (index >= kernel->facts.parameter_count)
        return fake_refuse(CUDA_ERROR_INVALID_VALUE, "there is no parameter %zu", index);
    *offset = kernel->facts.parameter_offsets[index];
    *size = kernel->facts.parameter_sizes[index];
    return CUDA_SUCCESS;
}
