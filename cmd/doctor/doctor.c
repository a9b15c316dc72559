#include <gnu/libc-version.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cmd/doctor/checks.h"
#include "cmd/doctor/glibc.h"
#include "lib/containers.h"
#include "lib/cuda.h"
#include "lib/files.h"
#include "lib/nvml.h"
#include "lib/size.h"
#include "lib/text.h"

#define CONTAINER_FIX "in a container, start it with --gpus=all (Docker) or --nv (Apptainer)"

enum {
    PROBE_SECONDS = 180
};

void doctor_say(struct doctor *doctor, enum health health, const char *subject, const char *fix,
                const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    doctor->lacking |= health == HEALTH_MISSING;
    doctor->tell(&(struct checkup){health, subject, text_clean(text), fix});
}

static bool check_installation(struct doctor *doctor, const char *program)
{
    static const char *const parts[] = {"libgpumem-recorder.so", "libgpumem-audit.so",
                                        "shims/sitecustomize.py", "probe.py"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *path;
        struct error error;
        if (!file_shipped(parts[i], &path, &error)) {
            doctor_say(doctor, HEALTH_MISSING, "gpumem",
                       "keep bin/ and lib/ together: link to the program, and do not copy it alone", "%s",
                       error.message);
            return false;
        }
        free(path);
    }
    doctor_say(doctor, HEALTH_FINE, "gpumem", NULL, GPUMEM_VERSION " at %s", program);
    return true;
}

static void check_glibc(struct doctor *doctor)
{
    const char *version = gnu_get_libc_version();
    if (glibc_can_audit())
        doctor_say(doctor, HEALTH_FINE, "glibc", NULL, "%s", version);
    else
        doctor_say(doctor, HEALTH_LIMITED, "glibc",
                   "for those, record in a container with glibc 2.35 or later, such as Ubuntu 22.04",
                   "%s: the memory and failures of cuBLAS and other libraries are seen, but not their handle "
                   "counts and statuses",
                   version);
}

static bool enter_first_gpu(const struct cuda *cuda, struct error *error)
{
    CUcontext context;
    return cuda_check(cuda, cuda->cuDevicePrimaryCtxRetain(&context, 0), "cuDevicePrimaryCtxRetain", error) &&
           cuda_check(cuda, cuda->cuCtxSetCurrent(context), "cuCtxSetCurrent", error);
}

static bool check_driver(struct doctor *doctor, struct cuda *cuda)
{
    struct error error;
    int version;
    if (!cuda_load(cuda, &error) ||
        !cuda_check(cuda, cuda->cuDriverGetVersion(&version), "cuDriverGetVersion", &error)) {
        doctor_say(doctor, HEALTH_MISSING, "driver",
                   "install NVIDIA's driver, 525 or later; " CONTAINER_FIX
                   "; on a cluster, run on a GPU node",
                   "%s", error.message);
        return false;
    }
    bool recent = version >= 12000;
    doctor_say(doctor, recent ? HEALTH_FINE : HEALTH_MISSING, "driver",
               recent ? NULL : "install NVIDIA's driver 525 or later, which is for CUDA 12", "for CUDA %d.%d",
               version / 1000, version % 1000 / 10);
    return recent;
}

static const char *advice_for(CUresult status)
{
    switch (status) {
    case CUDA_ERROR_STUB_LIBRARY:
        return "take the toolkit's stubs folder out of LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "restart the machine, whose driver was upgraded, or take CUDA's compat folder out of "
               "LD_LIBRARY_PATH";
    default:
        return getenv("CUDA_VISIBLE_DEVICES")
                   ? "unset CUDA_VISIBLE_DEVICES, or name a GPU of nvidia-smi -L in it"
                   : "see that nvidia-smi lists a GPU; " CONTAINER_FIX;
    }
}

// With `enter`, it leaves a context on the first GPU.
static bool check_gpu(struct doctor *doctor, const struct cuda *cuda, bool enter)
{
    struct error error;
    char name[256];
    size_t total;
    int count;
    CUresult started = cuda->cuInit(0);
    if (!cuda_check(cuda, started, "cuInit", &error) ||
        !cuda_check(cuda, cuda->cuDeviceGetCount(&count), "cuDeviceGetCount", &error) ||
        !cuda_check(cuda, cuda->cuDeviceGetName(name, sizeof name, 0), "cuDeviceGetName", &error) ||
        !cuda_check(cuda, cuda->cuDeviceTotalMem(&total, 0), "cuDeviceTotalMem", &error)) {
        doctor_say(doctor, HEALTH_MISSING, "GPU", advice_for(started), "%s", error.message);
        return false;
    }
    if (enter && !enter_first_gpu(cuda, &error)) {
        doctor_say(doctor, HEALTH_MISSING, "GPU",
                   "wait for the jobs that nvidia-smi lists, or choose another GPU by CUDA_VISIBLE_DEVICES",
                   "%s takes no new process: %s", name, error.message);
        return false;
    }
    doctor_say(doctor, HEALTH_FINE, "GPU", NULL, "%s with %s, the first of %d", name, size_text(total).text,
               count);
    return true;
}

static void check_nvml(struct doctor *doctor, const struct cuda *cuda)
{
    struct nvml_usage usage;
    if (!nvml_usage(nvml_open(cuda_uuid(cuda, 0).text), (unsigned)getpid(), &usage))
        doctor_say(doctor, HEALTH_LIMITED, "NVML",
                   "install the driver's libnvidia-ml.so.1; in a container, add utility to "
                   "NVIDIA_DRIVER_CAPABILITIES",
                   "it is missing or does not answer, so memory is measured for the whole GPU");
    else if (!usage.listed)
        doctor_say(doctor, HEALTH_LIMITED, "NVML",
                   "keep other jobs off the GPU, or start the container with --pid=host",
                   "it does not list this process, so memory is measured for the whole GPU");
    else
        doctor_say(doctor, HEALTH_FINE, "NVML", NULL, "tells each process's memory");
}

static void check_cupti(struct doctor *doctor, char *program, bool frameworks_have_it)
{
    struct trace *trace;
    struct error error;
    char *as_probe = DOCTOR_PROBE_VARIABLE "=1";
    if (!trial_record((char *[]){"env", as_probe, program, "doctor", NULL}, &trace, &error)) {
        doctor_say(doctor, HEALTH_MISSING, "CUPTI",
                   "see that TMPDIR is a folder with room, and that the GPU has free memory",
                   "a trial recording failed: %s", error.message);
        return;
    }
    const struct pool *pool = trial_pool(trace, frameworks[FRAMEWORK_DRIVER].name);
    const char *gap = trial_gap(trace);
    const char *fix = "install the CUDA toolkit's CUPTI, or pip install nvidia-cuda-cupti (for CUDA 12, "
                      "nvidia-cuda-cupti-cu12) and set GPUMEM_CUPTI to its libcupti.so";
    if (pool && pool->requests)
        doctor_say(doctor, HEALTH_FINE, "CUPTI", NULL, "a trial recording saw its driver calls");
    else if (frameworks_have_it)
        doctor_say(doctor, HEALTH_LIMITED, "CUPTI", fix,
                   "the frameworks bring their own, but other programs have none");
    else
        doctor_say(doctor, HEALTH_MISSING, "CUPTI", fix, "%s", gap ? gap : "a trial recording saw nothing");
    trace_close(trace);
}

bool doctor_examine(struct doctor *doctor, struct error *error)
{
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return FAIL_MACHINE(error, "cannot tell where gpumem is installed: /proc is not mounted");
    bool installed = check_installation(doctor, program);
    check_glibc(doctor);
    struct cuda cuda;
    bool has_gpu = check_driver(doctor, &cuda) && check_gpu(doctor, &cuda, true);
    if (has_gpu) {
        check_nvml(doctor, &cuda);
        // A GPU in exclusive mode takes one process at a time.
        (void)cuda.cuDevicePrimaryCtxRelease(0);
    }
    bool recorded;
    if (!check_frameworks(doctor, installed && has_gpu, &recorded, error))
        return false;
    if (installed && has_gpu)
        check_cupti(doctor, program, recorded);
    return true;
}

bool doctor_finds_gpu(struct doctor *doctor)
{
    struct cuda cuda;
    return check_driver(doctor, &cuda) && check_gpu(doctor, &cuda, false);
}

bool doctor_use_gpu(struct error *error)
{
    alarm(PROBE_SECONDS);
    struct cuda cuda;
    CUdeviceptr memory;
    return cuda_load(&cuda, error) && cuda_check(&cuda, cuda.cuInit(0), "cuInit", error) &&
           enter_first_gpu(&cuda, error) &&
           cuda_check(&cuda, cuda.cuMemAlloc(&memory, MIB), "cuMemAlloc", error);
}
