// The recorder: a guest in the user's process, loaded by the CUDA driver through CUDA_INJECTION64_PATH,
// or before that by the audit library, NVTX or a Python shim.
//
// The rules that all of this folder keeps, but for the threads and the socket of rescue/:
//   - Need only libc, and export only entry points. Install no signal handler, and start no thread but a
//     walk's, which the program waits for.
//   - Keep errno, and hold no descriptor: daemons close them all.
//   - Never unwind, dlopen or walk the loaded modules while holding the spool's lock.
//   - Never free state and never unload: other threads still run during exit.
//   - On anything unknown, warn and record less. The program must run as it would alone.
#include "trace/recorder/entry.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/text.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/access.h"
#include "trace/recorder/driver/callback.h"
#include "trace/recorder/driver/cupti.h"
#include "trace/recorder/driver/kernel_stacks.h"
#include "trace/recorder/driver/launches.h"
#include "trace/recorder/facts.h"
#include "trace/recorder/forks.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/rescue/rescue.h"
#include "trace/recorder/stacks/stacks.h"
#include "trace/recorder/walks/schedule.h"
#include "trace/spool/injection.h"

EXPORTED int InitializeInjection(void);

static bool recording;

static void start(void)
{
    recording = spool_start();
    if (!recording)
        return;
    stacks_start();
    const char *rival = injection_rival();
    if (rival)
        spool_warn(
            true,
            "driver calls and PyTorch's requests are not recorded: CUDA loads one tool, and %s took gpumem's "
            "place, as Nsight Systems and Nsight Compute do. Run the two one after the other",
            rival);
}

bool recorder_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return recording;
}

EXPORTED bool gpumem_start(void)
{
    return recorder_start();
}

static void start_with_cuda(void)
{
    if (!recorder_start() || !spool_open() || !gpus_start())
        return;
    facts_record_start();
    launches_start();
    access_start();
    kernel_stacks_start();
    walks_start();
    forks_start();
    rescue_start();
    cupti_start(driver_on_callback);
    adapters_on_cuda_start();
}

int InitializeInjection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    pthread_once(&once, start_with_cuda);
    errno = saved_errno;
    return 1;
}
