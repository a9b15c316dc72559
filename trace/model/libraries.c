#include "trace/model/libraries.h"

#include <string.h>

#include "lib/text.h"

#define SIMPLE(symbol)                                                                                       \
    {                                                                                                        \
        symbol, .simple = true                                                                               \
    }
#define STATUS(prefix, name, number)                                                                         \
    {                                                                                                        \
        number, #prefix "_" #name                                                                            \
    }

// clang-format off
const struct library libraries[] = {
    {"cuBLASLt", "libcublasLt.", "cublasLt", {SIMPLE("cublasLtCreate")}, {"cublasLtDestroy"},
     {"libcublasLt.so.13", "libcublasLt.so.12"},
     .statuses = {STATUS(CUBLAS_STATUS, NOT_INITIALIZED, 1), STATUS(CUBLAS_STATUS, ALLOC_FAILED, 3),
                  STATUS(CUBLAS_STATUS, EXECUTION_FAILED, 13), STATUS(CUBLAS_STATUS, INTERNAL_ERROR, 14)}},
    {"cuBLAS", "libcublas.", "cublas", {SIMPLE("cublasCreate_v2"), {"cublasXtCreate"}}, {"cublasDestroy_v2", "cublasXtDestroy"},
     {"libcublas.so.13", "libcublas.so.12"},
     .statuses = {STATUS(CUBLAS_STATUS, NOT_INITIALIZED, 1), STATUS(CUBLAS_STATUS, ALLOC_FAILED, 3),
                  STATUS(CUBLAS_STATUS, EXECUTION_FAILED, 13), STATUS(CUBLAS_STATUS, INTERNAL_ERROR, 14),
                  STATUS(CUBLAS_STATUS, NOT_SUPPORTED, 15)}},
    {"cuSOLVER", "libcusolver", "cusolver",
     {SIMPLE("cusolverDnCreate"), SIMPLE("cusolverSpCreate"), SIMPLE("cusolverRfCreate"), {"cusolverMgCreate"}},
     {"cusolverDnDestroy", "cusolverSpDestroy", "cusolverRfDestroy", "cusolverMgDestroy"},
     {"libcusolver.so.12", "libcusolver.so.11"},
     .statuses = {STATUS(CUSOLVER_STATUS, NOT_INITIALIZED, 1), STATUS(CUSOLVER_STATUS, ALLOC_FAILED, 2),
                  STATUS(CUSOLVER_STATUS, EXECUTION_FAILED, 6), STATUS(CUSOLVER_STATUS, INTERNAL_ERROR, 7)}},
    {"cuSPARSE", "libcusparse.", "cusparse", {SIMPLE("cusparseCreate")}, {"cusparseDestroy"},
     {"libcusparse.so.12"},
     .statuses = {STATUS(CUSPARSE_STATUS, NOT_INITIALIZED, 1), STATUS(CUSPARSE_STATUS, ALLOC_FAILED, 2),
                  STATUS(CUSPARSE_STATUS, EXECUTION_FAILED, 6), STATUS(CUSPARSE_STATUS, INTERNAL_ERROR, 7),
                  STATUS(CUSPARSE_STATUS, INSUFFICIENT_RESOURCES, 11)}},
    {"cuDNN", "libcudnn", "cudnn", {SIMPLE("cudnnCreate")}, {"cudnnDestroy"},
     {"libcudnn.so.9", "libcudnn.so.8"},
     .statuses = {STATUS(CUDNN_STATUS, NOT_INITIALIZED, 1001), STATUS(CUDNN_STATUS, INTERNAL_ERROR, 4000),
                  STATUS(CUDNN_STATUS, INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004),
                  STATUS(CUDNN_STATUS, EXECUTION_FAILED, 5000), STATUS(CUDNN_STATUS, EXECUTION_FAILED_CUDART, 5003)}},
    {"cuRAND", "libcurand.", "curand", {{"curandCreateGenerator"}, {"curandCreateGeneratorHost"}}, {"curandDestroyGenerator"},
     .statuses = {STATUS(CURAND_STATUS, ALLOCATION_FAILED, 102), STATUS(CURAND_STATUS, LAUNCH_FAILURE, 201),
                  STATUS(CURAND_STATUS, INITIALIZATION_FAILED, 203), STATUS(CURAND_STATUS, INTERNAL_ERROR, 999)}},
    {"cuFFT", "libcufft.", "cufft",
     {{"cufftCreate"}, {"cufftPlan1d"}, {"cufftPlan2d"}, {"cufftPlan3d"}, {"cufftPlanMany"}}, {"cufftDestroy"},
     .narrow_handles = true,
     .statuses = {STATUS(CUFFT, ALLOC_FAILED, 2), STATUS(CUFFT, INTERNAL_ERROR, 5), STATUS(CUFFT, EXEC_FAILED, 6),
                  STATUS(CUFFT, SETUP_FAILED, 7)}},
    {"NCCL", "libnccl.", "nccl",
     {{"ncclCommInitRank"}, {"ncclCommInitRankConfig"}, {"ncclCommInitRankScalable"}, {"ncclCommInitAll", .count = 1},
      {"ncclCommSplit", .result = 3}, {"ncclCommShrink", .result = 3}, {"ncclCommGrow", .result = 4}},
     {"ncclCommDestroy", "ncclCommAbort"},
     .pending_status = 7,
     .statuses = {{1, "ncclUnhandledCudaError"}, {2, "ncclSystemError"}, {3, "ncclInternalError"}}},
    {0},
};
// clang-format on

const struct library *library_named(const char *name)
{
    const struct library *library = libraries;
    while (library->name && !text_equal(name, library->name))
        library++;
    return library->name ? library : NULL;
}

const struct library *library_of_file(const char *path)
{
    const struct library *library = libraries;
    while (library->name && !text_starts(path_name(path), library->file))
        library++;
    return library->name ? library : NULL;
}

const struct library *library_of_symbol(const char *symbol)
{
    for (const struct library *library = libraries; library->name; library++) {
        size_t length = strlen(library->prefix);
        if (text_starts(symbol, library->prefix) && symbol[length] >= 'A' && symbol[length] <= 'Z')
            return library;
    }
    return NULL;
}

bool symbol_is(const char *symbol, const char *name)
{
    size_t length = strcspn(symbol, "_");
    return name && strcspn(name, "_") == length && !strncmp(symbol, name, length);
}

const struct creator *library_creator(const struct library *library, const char *symbol)
{
    const struct creator *creator = library->creators;
    while (creator->symbol && !symbol_is(creator->symbol, symbol))
        creator++;
    return creator->symbol ? creator : NULL;
}

bool library_destroys(const struct library *library, const char *symbol)
{
    const char *const *destroyer = library->destroyers;
    while (*destroyer && !symbol_is(*destroyer, symbol))
        destroyer++;
    return *destroyer;
}

const char *library_status_name(const struct library *library, int status)
{
    const struct status_name *known = library->statuses;
    while (known->name && known->status != status)
        known++;
    return known->name;
}

bool kernel_is_well_tried(const char *kernel)
{
    static const char *const prefixes[] = {
        "at::", "at_cuda", "c10::", "cub::", "thrust::", "cutlass", "cublas",        "cudnn", "cupy_",
        "nccl", "nvjet",   "sm8",   "sm9",   "sm1",      "ampere_", "pytorch_flash", "fmha_", NULL};
    return text_starts_any(kernel, prefixes);
}
