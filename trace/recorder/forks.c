#include "trace/recorder/forks.h"

#include <unistd.h>

#include "lib/cuda.h"
#include "lib/text.h"
#include "trace/model/catalog.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/stacks/origin.h"

static pid_t starter;

void forks_start(void)
{
    starter = getpid();
}

bool forks_notice_use(const char *call)
{
    static _Atomic pid_t noticed;
    pid_t own = getpid();
    if (!starter || own == starter)
        return false;
    if (atomic_exchange(&noticed, own) == own)
        return true;
    char pid[16] = "";
    text_append(pid, sizeof pid, "%d", starter);
    spool_event(&(struct spool_event){.record.type = SPOOL_FACT,
                                      .device = SPOOL_NO_DEVICE,
                                      .status = SPOOL_FACT_PROCESS},
                FACT_FORKED, pid);
    struct spool_event event = {.record.type = EVENT_FAILURE,
                                .device = SPOOL_NO_DEVICE,
                                .status = CUDA_ERROR_NOT_INITIALIZED,
                                .free_bytes = UNKNOWN_BYTES};
    origin_attach_whole(&event);
    spool_event(&event, call, "CUDA_ERROR_NOT_INITIALIZED");
    return true;
}

// For a shim whose framework refuses before the driver is asked.
EXPORTED void gpumem_forked_use(void)
{
    forks_notice_use("cuInit");
}
