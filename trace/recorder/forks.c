#include "trace/recorder/forks.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "lib/cuda.h"
#include "lib/text.h"
#include "trace/model/catalog.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/stacks/stacks.h"

static pid_t starter;

static void after_fork_in_parent(void)
{
    int saved_errno = errno;
    if (getpid() == starter) {
        struct spool_event event = {.record.type = EVENT_FORK, .device = SPOOL_NO_DEVICE};
        stacks_attach(&event);
        spool_event(&event, NULL, NULL);
    }
    errno = saved_errno;
}

// The spool's own handlers came first, so its lock is free by the time of ours. The unwinder's and the
// loader's locks may be held by threads that the child does not have, so it must never unwind.
void forks_start(void)
{
    starter = getpid();
    pthread_atfork(NULL, after_fork_in_parent, stacks_stop_unwinding);
}

// Only the first try counts, and none in any other process.
EXPORTED void gpumem_forked_use(void)
{
    static _Atomic pid_t noticed;
    pid_t own = getpid();
    if (!starter || own == starter || atomic_exchange(&noticed, own) == own)
        return;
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
    stacks_attach(&event);
    spool_event(&event, "cuInit", "CUDA_ERROR_NOT_INITIALIZED");
}
