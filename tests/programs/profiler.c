// A program with a profiler of its own, and NVTX ranges made as NVTX's headers make them.
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void count(void *calls, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    ++*(int *)calls;
}

static void *functions[6][16], **slots[6][16];

static int get_functions(int module, void ****table, unsigned *size)
{
    for (int i = 0; i < 16; i++)
        slots[module][i] = &functions[module][i];
    *table = slots[module];
    *size = 16;
    return 1;
}

static const void *get_table(uint32_t which)
{
    static const void *const callbacks[] = {(void *)16, get_functions};
    return callbacks;
}

static uintptr_t nvtx(int module, int id, const void *first, const void *second)
{
    return ((uintptr_t(*)(const void *, const void *))functions[module][id])(first, second);
}

static void mark_phases(CUdeviceptr *address)
{
    int (*inject)(const void *) =
        dlsym(dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW), "InitializeInjectionNvtx2");
    inject(get_table);
    uintptr_t registered[6] = {[4] = 3, [5] = nvtx(5, 10, NULL, "registered")};
    const void *library = (void *)nvtx(5, 12, "a library", NULL);
    nvtx(1, 9, "outer", NULL);
    uintptr_t range = nvtx(1, 6, L"wide", NULL);
    nvtx(5, 4, library, registered);
    nvtx(5, 4, NULL, registered);
    cuMemAlloc(address, 3000);
    nvtx(5, 5, library, NULL);
    nvtx(5, 5, NULL, NULL);
    nvtx(1, 11, NULL, NULL);
    nvtx(1, 11, NULL, NULL);
    nvtx(1, 7, (void *)range, NULL);
}

int main(void)
{
    CUcontext context;
    CUdeviceptr address;
    CUpti_SubscriberHandle subscriber, second;
    int calls = 0;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    int first_status = cuptiSubscribe(&subscriber, count, &calls);
    int second_status = cuptiSubscribe(&second, count, &calls);
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2);
    cuMemAlloc(&address, 1000);
    cuMemFree(address);
    cuptiFinalize();
    cuMemAlloc(&address, 2000);
    mark_phases(&address);
    printf("%d %d %d\n", first_status, second_status != CUPTI_SUCCESS, calls);
    return 0;
}
