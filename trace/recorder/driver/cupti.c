#include "trace/recorder/driver/cupti.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/array.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/core/modules.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/cupti_forward.h"
#include "trace/recorder/driver/newer_calls.h"
#include "trace/recorder/stacks/julia.h"

// Called around kernel launches, and they neither take memory nor are first to fail.
static const CUpti_CallbackId ignored_calls[] = {
    CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent,       CUPTI_DRIVER_TRACE_CBID_cuCtxSetCurrent,
    CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice,        CUPTI_DRIVER_TRACE_CBID_cuDeviceGetAttribute,
    CUPTI_DRIVER_TRACE_CBID_cuGetProcAddress,      CUPTI_DRIVER_TRACE_CBID_cuGetProcAddress_v2,
    CUPTI_DRIVER_TRACE_CBID_cuPointerGetAttribute, CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState,
    CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice_v2,     CUPTI_DRIVER_TRACE_CBID_cuPointerGetAttributes,
    CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion,    CUPTI_DRIVER_TRACE_CBID_cuDeviceGet,
    CUPTI_DRIVER_TRACE_CBID_cuGetErrorString,
};

static __typeof__(cuptiGetDeviceId) *get_device;
static atomic_bool listening;
static uint64_t context_cost;

struct attempt {
    CUpti_CallbackFunc callback;
    bool over;       // subscribed, or no other CUPTI can do better
    char cause[512]; // why the last one that loaded did not work
};

// CUPTI keeps buffers on the GPU for each context, for kernel timings that we never ask for. Told to, it
// makes them only when they are needed.
static uint64_t shed_buffers(void *library)
{
    __typeof__(cuptiActivityGetAttribute) *get = dlsym(library, "cuptiActivityGetAttribute");
    __typeof__(cuptiActivitySetAttribute) *set = dlsym(library, "cuptiActivitySetAttribute");
    size_t count = 0, size = 0, width = sizeof count;
    if (!get || !set ||
        set(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_PRE_ALLOCATE_VALUE, &width, &count) == CUPTI_SUCCESS)
        return 0;
    bool known = get(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_PRE_ALLOCATE_VALUE, &width, &count) == CUPTI_SUCCESS &&
                 get(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE, &width, &size) == CUPTI_SUCCESS;
    return known ? count * round_up(size, 2 * MIB) : 0;
}

static CUptiResult subscribe(void *library, CUpti_CallbackFunc callback)
{
    __typeof__(cuptiSubscribe) *join = dlsym(library, "cuptiSubscribe");
    __typeof__(cuptiEnableDomain) *enable_domain = dlsym(library, "cuptiEnableDomain");
    __typeof__(cuptiEnableCallback) *enable = dlsym(library, "cuptiEnableCallback");
    get_device = dlsym(library, "cuptiGetDeviceId");
    if (!join || !enable_domain || !enable || !get_device)
        return CUPTI_ERROR_NOT_COMPATIBLE;
    CUpti_SubscriberHandle subscriber;
    CUptiResult status = join(&subscriber, callback, NULL);
    if (status == CUPTI_SUCCESS)
        status = enable_domain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    if (status == CUPTI_SUCCESS)
        status =
            enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    if (status == CUPTI_SUCCESS)
        status = enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    if (status == CUPTI_SUCCESS) {
        context_cost = shed_buffers(library);
        cupti_forward_start(library, subscriber);
    }
    listening = status == CUPTI_SUCCESS;
    // One that stays enabled costs only time.
    for (size_t i = 0; status == CUPTI_SUCCESS && i < COUNT_OF(ignored_calls); i++)
        (void)enable(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, ignored_calls[i]);
    return status;
}

static void try_file(struct attempt *attempt, const char *path)
{
    void *library = attempt->over ? NULL : dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    CUptiResult status = subscribe(library, attempt->callback);
    bool taken = status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    attempt->over = status == CUPTI_SUCCESS || taken;
    *attempt->cause = '\0';
    if (taken)
        text_append(attempt->cause, sizeof attempt->cause,
                    "another profiler is using CUPTI, which takes only one");
    else if (status != CUPTI_SUCCESS)
        text_append(attempt->cause, sizeof attempt->cause,
                    "%s does not work with this driver (CUPTI status %d)", path, (int)status);
}

// Where CUPTI lies in NVIDIA's wheels, in conda and in the toolkit, from a library's folder or the toolkit's
// root.
static void try_near(struct attempt *attempt, const char *folder, int length)
{
    static const char *const places[] = {
        ".",   "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64", "lib64",
        "lib", "extras/CUPTI/lib64"};
    for (size_t i = 0; folder && i < COUNT_OF(places); i++) {
        for (int major = 13; major >= 12; major--) {
            char path[PATH_MAX];
            if (snprintf(path, sizeof path, "%.*s/%s/libcupti.so.%d", length, folder, places[i], major) <
                PATH_MAX)
                try_file(attempt, path);
        }
    }
}

// CUDA.jl installs a toolkit of its own among a depot's artifacts.
static void try_depot(struct attempt *attempt, const char *depot, int length)
{
    char pattern[PATH_MAX];
    glob_t found;
    if (snprintf(pattern, sizeof pattern, "%.*s/artifacts/*/lib/libcupti.so.1[23]", length, depot) >=
            PATH_MAX ||
        glob(pattern, GLOB_TILDE, NULL, &found))
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        try_file(attempt, found.gl_pathv[i]);
    globfree(&found);
}

static void try_julia(struct attempt *attempt)
{
    const char *depot = getenv("JULIA_DEPOT_PATH");
    for (int length; depot && *depot; depot += length + (depot[length] == ':'))
        if ((length = (int)strcspn(depot, ":")))
            try_depot(attempt, depot, length);
    try_depot(attempt, "~/.julia", PATH_MAX);
}

static void search(struct attempt *attempt)
{
    static const char *const neighbours[] = {"libcudart.so", "libcublas.so", "libnvrtc.so"};
    struct module module;
    if (module_named("libcupti", &module))
        try_file(attempt, module.path);
    for (size_t i = 0; i < COUNT_OF(neighbours); i++)
        if (module_named(neighbours[i], &module))
            try_near(attempt, module.path, (int)(path_name(module.path) - module.path));
    try_file(attempt, "libcupti.so.13");
    try_file(attempt, "libcupti.so.12");
    try_near(attempt, getenv("CUDA_HOME"), PATH_MAX);
    try_near(attempt, getenv("CUDA_PATH"), PATH_MAX);
    try_near(attempt, "/usr/local/cuda", PATH_MAX);
    if (!attempt->over && julia_release())
        try_julia(attempt);
}

void cupti_start(CUpti_CallbackFunc callback)
{
    struct attempt attempt = {
        .callback = callback,
        .cause = "CUPTI was not found; install the CUDA toolkit or the "
                 "nvidia-cuda-cupti wheel, and name its libcupti.so in GPUMEM_CUPTI if need be"};
    const char *chosen = getenv("GPUMEM_CUPTI");
    if (chosen && *chosen) {
        snprintf(attempt.cause, sizeof attempt.cause, "CUPTI cannot be loaded from GPUMEM_CUPTI=%s", chosen);
        try_file(&attempt, chosen);
    } else {
        search(&attempt);
    }
    if (*attempt.cause)
        spool_warn(true, "driver calls are not recorded: %s", attempt.cause);
}

int16_t cupti_device_of(CUcontext context)
{
    uint32_t device;
    return (int16_t)(get_device(context, &device) == CUPTI_SUCCESS ? (int)device : SPOOL_NO_DEVICE);
}

bool cupti_is_listening(void)
{
    return listening;
}

uint64_t cupti_context_cost(void)
{
    return context_cost;
}
