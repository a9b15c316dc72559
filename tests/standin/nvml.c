// STANDIN_CONTAINER=1 lists this process under another pid, as NVML does in some containers.
// STANDIN_MPS=1 lists a server in its place, and this process among that server's clients.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "standin.h"

enum {
    NOT_FOUND = 6
};

struct process {
    unsigned pid;
    uint64_t bytes;
    unsigned instances[2];
};

int nvmlInit_v2(void)
{
    return 0;
}

// The stand-in's UUID is its ordinal in every byte.
int nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *device)
{
    if (strncmp(uuid, standin_setting("STANDIN_MIG", 0) ? "MIG-" : "GPU-", 4) != 0)
        return NOT_FOUND;
    *device = 1 + strtoul(uuid + strlen(uuid) - 2, NULL, 16);
    return 0;
}

static int list(uintptr_t device, unsigned *count, struct process *processes)
{
    uint64_t own = standin_used((int)device - 1), others = standin_others((int)device - 1);
    *count = 0;
    if (own)
        processes[(*count)++] =
            (struct process){standin_setting("STANDIN_CONTAINER", 0) ? 0x7fffffff : (unsigned)getpid(), own};
    if (others)
        processes[(*count)++] = (struct process){0x7ffffffe, others};
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(uintptr_t device, unsigned *count, struct process *processes)
{
    *count = 1;
    *processes = (struct process){0x7ffffffd, 30 * MIB};
    return standin_setting("STANDIN_MPS", 0) ? 0 : list(device, count, processes);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(uintptr_t device, unsigned *count, struct process *processes)
{
    *count = 0;
    return standin_setting("STANDIN_MPS", 0) ? list(device, count, processes) : 0;
}

// The rest is for a real PyTorch, whose out-of-memory message lists the GPU's processes.

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, uintptr_t *device)
{
    *device = 1;
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses(uintptr_t device, unsigned *count, void *processes)
{
    *count = 0;
    return 0;
}

// It looks these up, and does not call them.
const char nvmlDeviceGetNvLinkRemoteDeviceType, nvmlDeviceGetNvLinkRemotePciInfo_v2,
    nvmlSystemGetCudaDriverVersion_v2;
