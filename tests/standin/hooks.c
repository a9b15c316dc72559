#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

static _Atomic CUpti_CallbackFunc subscriber;
static _Atomic CUresult sticky;

CUresult standin_kill(CUresult status)
{
    sticky = status;
    return status;
}

uint64_t standin_setting(const char *variable, uint64_t otherwise)
{
    const char *value = getenv(variable);
    return value ? strtoull(value, NULL, 10) : otherwise;
}

void standin_inject(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialise)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (initialise)
        initialise();
    else if (path)
        fprintf(stderr, "stand-in: %s\n", dlerror());
}

bool standin_subscribe(CUpti_CallbackFunc callback)
{
    CUpti_CallbackFunc nobody = NULL;
    return atomic_compare_exchange_strong(&subscriber, &nobody, callback);
}

static void notify(CUpti_ApiCallbackSite site, CUpti_CallbackId id, const char *name, const void *parameters,
                   CUresult *status)
{
    CUpti_CallbackData data = {.callbackSite = site,
                               .functionName = name,
                               .functionParams = parameters,
                               .functionReturnValue = status};
    cuCtxGetCurrent(&data.context);
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
        data.symbolName = ((const cuLaunchKernel_params *)parameters)->f->name;
    if (subscriber)
        subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

void standin_resource(CUpti_CallbackId id, CUcontext context)
{
    if (subscriber)
        subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, id, &(CUpti_ResourceData){.context = context});
}

static CUresult injected_failure(const char *name)
{
    static atomic_long calls;
    const char *rule = getenv("STANDIN_FAIL");
    size_t length = strlen(name);
    if (!rule || strncmp(rule, name, length) != 0 || rule[length] != ':')
        return CUDA_SUCCESS;
    char *rest;
    return strtol(rule + length + 1, &rest, 10) == ++calls ? (CUresult)strtol(rest + 1, NULL, 10)
                                                           : CUDA_SUCCESS;
}

CUresult standin_enter(CUpti_CallbackId id, const char *name, const void *parameters)
{
    const char *path = getenv("STANDIN_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%s\n", name);
        fclose(log);
    }
    notify(CUPTI_API_ENTER, id, name, parameters, NULL);
    return sticky ? sticky : injected_failure(name);
}

CUresult standin_leave(CUpti_CallbackId id, const char *name, const void *parameters, CUresult status)
{
    notify(CUPTI_API_EXIT, id, name, parameters, &status);
    return status;
}
