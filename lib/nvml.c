#include "lib/nvml.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "lib/size.h"

// nvml.h is in neither the driver nor the runtime package, so the little that we use is declared here.
struct nvml_process {
    unsigned pid;
    uint64_t bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
};

enum {
    MOST_PROCESSES = 128
};

static int (*find_device)(const char *uuid, struct nvml_device **device);
typedef int lister(struct nvml_device *device, unsigned *count, struct nvml_process *processes);
static lister *list_processes, *list_mps_clients;

static void load(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    int (*initialise)(void) = dlsym(library, "nvmlInit_v2");
    list_processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v2");
    list_mps_clients = dlsym(library, "nvmlDeviceGetMPSComputeRunningProcesses_v2");
    if (initialise && list_processes && initialise() == 0)
        find_device = dlsym(library, "nvmlDeviceGetHandleByUUID");
}

struct nvml_device *nvml_open(const char *uuid)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    struct nvml_device *device = NULL;
    return find_device && find_device(uuid, &device) == 0 ? device : NULL;
}

static bool search(lister *list, struct nvml_device *device, unsigned pid, struct nvml_usage *usage)
{
    struct nvml_process processes[MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    if (!list || list(device, &count, processes) != 0)
        return false;
    usage->processes += count;
    for (unsigned i = 0; i < count; i++) {
        // All ones means "not available".
        if (processes[i].pid == pid && processes[i].bytes != UINT64_MAX) {
            usage->listed = true;
            usage->bytes = processes[i].bytes;
        }
    }
    return true;
}

bool nvml_usage(struct nvml_device *device, unsigned pid, struct nvml_usage *usage)
{
    *usage = (struct nvml_usage){0};
    if (!device || !search(list_processes, device, pid, usage))
        return false;
    // Under MPS, the first list has the server, and its clients have a list of their own.
    if (usage->processes && !usage->listed)
        search(list_mps_clients, device, pid, usage);
    return true;
}
