// The CUDA driver, loaded at run time so that everything else works on a machine without one.
#pragma once

#include <cuda.h>

#include "lib/error.h"

// Only functions that keep one signature from CUDA 12.0 on. <cuda.h> turns each name into its versioned
// symbol.
#define CUDA_FUNCTIONS(X)                                                                                    \
    X(cuInit)                                                                                                \
    X(cuDriverGetVersion)                                                                                    \
    X(cuGetErrorName)                                                                                        \
    X(cuDeviceGetCount)                                                                                      \
    X(cuDeviceGetName)                                                                                       \
    X(cuDeviceTotalMem)                                                                                      \
    X(cuDevicePrimaryCtxRetain)                                                                              \
    X(cuDevicePrimaryCtxRelease)                                                                             \
    X(cuCtxGetCurrent)                                                                                       \
    X(cuCtxSetCurrent)                                                                                       \
    X(cuCtxGetDevice)                                                                                        \
    X(cuCtxGetLimit)                                                                                         \
    X(cuThreadExchangeStreamCaptureMode)                                                                     \
    X(cuStreamCreate)                                                                                        \
    X(cuStreamSynchronize)                                                                                   \
    X(cuMemPoolCreate)                                                                                       \
    X(cuMemPoolSetAttribute)                                                                                 \
    X(cuMemPoolTrimTo)                                                                                       \
    X(cuMemAllocFromPoolAsync)                                                                               \
    X(cuMemFreeAsync)                                                                                        \
    X(cuModuleLoadData)                                                                                      \
    X(cuModuleGetFunction)                                                                                   \
    X(cuLaunchKernel)                                                                                        \
    X(cuStreamIsCapturing)                                                                                   \
    X(cuPointerGetAttribute)                                                                                 \
    X(cuMemGetInfo)                                                                                          \
    X(cuMemAlloc)                                                                                            \
    X(cuMemFree)                                                                                             \
    X(cuMemAddressReserve)                                                                                   \
    X(cuMemAddressFree)                                                                                      \
    X(cuMemCreate)                                                                                           \
    X(cuMemRelease)                                                                                          \
    X(cuMemMap)                                                                                              \
    X(cuMemUnmap)                                                                                            \
    X(cuMemSetAccess)                                                                                        \
    X(cuMemPoolGetAttribute)                                                                                 \
    X(cuDeviceGetUuid_v2)

struct cuda {
#define CUDA_MEMBER(name) __typeof__(name) *name;
    CUDA_FUNCTIONS(CUDA_MEMBER)
#undef CUDA_MEMBER
};

// Loads the library. It does not initialise the driver.
CHECKED bool cuda_load(struct cuda *cuda, struct error *error);

// True for CUDA_SUCCESS; else the error names the call and the status.
CHECKED bool cuda_check(const struct cuda *cuda, CUresult status, const char *call, struct error *error);

struct cuda_uuid {
    char text[48];
};

// "GPU-xxxxxxxx-..." or "MIG-xxxxxxxx-...", as nvidia-smi prints it; empty where the driver does not say.
struct cuda_uuid cuda_uuid(const struct cuda *cuda, CUdevice device);
