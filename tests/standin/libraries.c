// Built as several of CUDA's libraries. Each takes memory as the real ones do, and hides the driver's status.
#include <pthread.h>
#include <stdlib.h>

#include "standin.h"

struct handle {
    CUdeviceptr small, large;
};

int cublasCreate_v2(struct handle **handle);
int cublasDestroy_v2(struct handle *handle);

#ifdef CUBLAS
int cublasCreate_v2(struct handle **handle)
{
    struct handle made;
    if (cuMemAlloc(&made.small, 2 * MIB) != CUDA_SUCCESS)
        return 3;
    *handle = cuMemAlloc(&made.large, 64 * MIB) == CUDA_SUCCESS ? malloc(sizeof made) : NULL;
    if (!*handle) {
        cuMemFree(made.small);
        return 3;
    }
    **handle = made;
    return 0;
}

int cublasDestroy_v2(struct handle *handle)
{
    cuMemFree(handle->large);
    cuMemFree(handle->small);
    free(handle);
    return 0;
}

int cublasGetProperty(int which, int *value)
{
    *value = which ? which : 13;
    return 0;
}

// Arguments in both kinds of register and on the stack, and a result that is no status.
double cublasWeigh(long a, long b, long c, long d, long e, long f, double x, long g, long h, double y)
{
    return (double)(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h) + x / y;
}

// Tries a large workspace and does without it.
int cublasSgemm_v2(void)
{
    CUdeviceptr workspace;
    return cuMemAlloc(&workspace, MIB << 20) == CUDA_SUCCESS;
}
#endif

#ifdef CUSOLVER
int cusolverDnCreate(struct handle **handle)
{
    return cublasCreate_v2(handle) ? 7 : 0;
}

int cusolverDnDestroy(struct handle *handle)
{
    return cublasDestroy_v2(handle);
}

// Loads code lazily.
int cusolverDnSetStream(void)
{
    static struct CUfunc_st kernel = {"prepare", 0, 40 * MIB};
    return cuLaunchKernel(&kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) ? 7 : 0;
}
#endif

#ifdef CURAND
// Makes no driver call.
int curandCreateGenerator(uintptr_t *generator)
{
    static uintptr_t last;
    *generator = ++last;
    return 0;
}
#endif

#ifdef NCCL
static void *fill_buffers(void *context)
{
    CUdeviceptr buffer;
    cuCtxSetCurrent(context);
    return cuMemAlloc(&buffer, 100 * MIB) == CUDA_SUCCESS ? context : NULL;
}

// Allocates on a thread of its own.
int ncclCommInitRank(void **communicator)
{
    CUcontext context;
    pthread_t thread;
    cuCtxGetCurrent(&context);
    return pthread_create(&thread, NULL, fill_buffers, context) || pthread_join(thread, communicator) ||
           !*communicator;
}

int ncclCommGrow(void *old, int ranks, const void *id, int rank, void **communicator)
{
    return cuMemAlloc((CUdeviceptr *)communicator, 20 * MIB) != CUDA_SUCCESS;
}
#endif
