// Devices, contexts, streams and graphs.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "standin.h"

struct CUctx_st {
    atomic_int references;
};

static struct CUctx_st contexts[STANDIN_MOST_GPUS];
static _Thread_local CUcontext current;
static _Atomic(CUstream) capturing;
static size_t stack_limit = 1024;
static CUresult fault;

int standin_gpu_of(CUcontext context)
{
    return context ? (int)(context - contexts) : -1;
}

int standin_gpu(void)
{
    return standin_gpu_of(current);
}

CUresult cuInit(unsigned Flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, standin_inject);
    return standin_setting("STANDIN_GPUS", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
#define NAMED(status)                                                                                        \
    {                                                                                                        \
        status, #status                                                                                      \
    }
    static const struct {
        int status;
        const char *name;
    } names[] = {NAMED(CUDA_ERROR_OUT_OF_MEMORY),
                 NAMED(CUDA_ERROR_INVALID_VALUE),
                 NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
                 NAMED(CUDA_ERROR_MISALIGNED_ADDRESS),
                 NAMED(CUDA_ERROR_ASSERT),
                 NAMED(CUDA_ERROR_NO_DEVICE),
                 NAMED(CUDA_ERROR_ECC_UNCORRECTABLE),
                 NAMED(CUDA_ERROR_MPS_CLIENT_TERMINATED),
                 NAMED(CUDA_ERROR_EXTERNAL_DEVICE),
                 {226, "CUDA_ERROR_CONTAINED"},
                 {721, "CUDA_ERROR_TENSOR_MEMORY_LEAK"}};
    *pStr = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].status == (int)error)
            *pStr = names[i].name;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = (int)standin_setting("STANDIN_GPUS", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, (size_t)len, "Stand-in GPU%s", standin_setting("STANDIN_MIG", 0) ? " MIG 1g.16gb" : "");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
    memset(uuid, dev, sizeof *uuid);
    uint64_t machine = standin_machine_id();
    if (machine)
        memcpy(uuid, &machine, sizeof machine);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    *bytes = standin_capacity();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    *pctx = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    current = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = standin_gpu();
    return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

static CUresult retain(CUcontext *context, CUdevice device)
{
    CUcontext before = current;
    *context = current = &contexts[device];
    CUresult status = contexts[device].references ? CUDA_SUCCESS : standin_charge(CONTEXT_BYTES);
    current = before;
    if (status == CUDA_SUCCESS && !contexts[device].references++)
        standin_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, *context);
    return status;
}

static CUresult release(CUdevice device)
{
    if (--contexts[device].references == 0) {
        standin_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &contexts[device]);
        standin_reset(device);
    }
    return CUDA_SUCCESS;
}

static CUresult set_capture(CUstream stream, CUgraph *graph)
{
    capturing = stream;
    return graph ? standin_take(graph, 0, 0) : CUDA_SUCCESS;
}

// For the ways to begin one that the stand-in lacks.
void standin_capture(CUstream stream)
{
    capturing = stream;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    *captureStatus = hStream == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *pvalue, CUlimit limit)
{
    *pvalue = stack_limit;
    return CUDA_SUCCESS;
}

// The only code that is ever loaded is the replay's probe.
static struct CUfunc_st probe = {"probe"};

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    *hfunc = &probe;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset, size_t *paramSize)
{
    *paramOffset = 0;
    *paramSize = func->parameter_size;
    return fault ? fault : !paramIndex && *paramSize ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// As on a real GPU, code that once found no room is never loaded.
#define SPOILT_CODE UINT64_MAX

static CUresult launch(CUfunction kernel, void *const *parameters)
{
    if (kernel == &probe && parameters && !standin_is_mapped(*(const uint64_t *)*parameters))
        fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (kernel->code == SPOILT_CODE)
        return CUDA_ERROR_UNKNOWN;
    size_t limit = kernel->stack > stack_limit ? kernel->stack : stack_limit;
    CUresult status = standin_charge((int64_t)((limit - stack_limit) * 100000 + kernel->code));
    if (status == CUDA_SUCCESS) {
        stack_limit = limit;
        kernel->code = 0;
        fault = fault ? fault : (CUresult)kernel->fault;
    } else if (kernel->code && limit == stack_limit) {
        kernel->code = SPOILT_CODE;
    }
    return status;
}

CUresult standin_launch(CUfunction kernel)
{
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

#define GIVE(handle) standin_give((uintptr_t)(handle))

// clang-format off
TRACED(cuDevicePrimaryCtxRetain, (CUcontext *pctx, CUdevice dev), retain(pctx, dev), pctx, dev)
TRACED(cuDevicePrimaryCtxRelease_v2, (CUdevice dev), release(dev), dev)
TRACED(cuStreamCreate, (CUstream *phStream, unsigned Flags), standin_take(phStream, 0, STREAM_BYTES), phStream, Flags)
TRACED(cuStreamDestroy_v2, (CUstream hStream), GIVE(hStream), hStream)
TRACED(cuStreamSynchronize, (CUstream hStream), standin_kill(fault), hStream)
TRACED(cuStreamBeginCapture_v2, (CUstream hStream, CUstreamCaptureMode mode), set_capture(hStream, NULL), hStream, mode)
TRACED(cuStreamEndCapture, (CUstream hStream, CUgraph *phGraph), set_capture(NULL, phGraph), hStream, phGraph)
TRACED(cuGraphCreate, (CUgraph *phGraph, unsigned flags), standin_take(phGraph, 0, 0), phGraph, flags)
TRACED(cuGraphDestroy, (CUgraph hGraph), GIVE(hGraph), hGraph)
TRACED(cuGraphInstantiateWithFlags, (CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags),
       standin_take(phGraphExec, 0, 2 * MIB), phGraphExec, hGraph, flags)
TRACED(cuGraphLaunch, (CUgraphExec hGraphExec, CUstream hStream), CUDA_SUCCESS, hGraphExec, hStream)
TRACED(cuGraphExecDestroy, (CUgraphExec hGraphExec), GIVE(hGraphExec), hGraphExec)
TRACED(cuLaunchKernel, (CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX, unsigned blockDimY,
                        unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream, void **kernelParams, void **extra), launch(f, kernelParams), .f = f, .kernelParams = kernelParams, .hStream = hStream)
TRACED(cuEventRecord, (CUevent hEvent, CUstream hStream), CUDA_SUCCESS, hEvent, hStream)
TRACED(cuEventSynchronize, (CUevent hEvent), CUDA_SUCCESS, hEvent)
TRACED(cuStreamWaitEvent, (CUstream hStream, CUevent hEvent, unsigned Flags), CUDA_SUCCESS, hStream, hEvent, Flags)

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    *flags = 0;
    *active = standin_gpu() == dev;
    return CUDA_SUCCESS;
}
