#include "trace/recorder/driver/kernel_stacks.h"

#include <dlfcn.h>

#include "trace/recorder/gpus.h"

static CUresult (*ask_function)(int *value, CUfunction_attribute attribute, const void *function);
static CUresult (*ask_kernel)(int *value, CUfunction_attribute attribute, const void *kernel,
                              CUdevice device);
static __typeof__(cuDeviceGetAttribute) *ask_device;

void kernel_stacks_start(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver)
        return;
    ask_function = dlsym(driver, "cuFuncGetAttribute");
    ask_kernel = dlsym(driver, "cuKernelGetAttribute");
    ask_device = dlsym(driver, "cuDeviceGetAttribute");
}

// A launch takes either sort of handle.
static uint64_t stack_of(const void *kernel, int device)
{
    int bytes = 0;
    bool known =
        (ask_function && ask_function(&bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel) == CUDA_SUCCESS) ||
        (ask_kernel &&
         ask_kernel(&bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel, device) == CUDA_SUCCESS);
    return known ? (uint64_t)bytes : 0;
}

static uint64_t count_of(CUdevice_attribute attribute, int device)
{
    int count = 0;
    return ask_device && ask_device(&count, attribute, device) == CUDA_SUCCESS ? (uint64_t)count : 0;
}

uint64_t kernel_stacks_need(const void *kernel, int device)
{
    size_t limit = 0;
    CUstreamCaptureMode mode = gpus_relax();
    uint64_t stack = stack_of(kernel, device);
    (void)gpus_driver.cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE);
    gpus_restore(mode);
    return stack <= limit ? 0
                          : stack * count_of(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device) *
                                count_of(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
}
