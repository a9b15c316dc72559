// The recorder: a guest in the user's process, loaded by the CUDA driver through CUDA_INJECTION64_PATH.
//
// The rules that all of this folder keeps:
//   - Need only libc, and export only entry points. Install no signal handler and start no thread.
//   - Keep errno, and hold no descriptor: daemons close them all.
//   - Never unwind, dlopen or walk the loaded modules while holding the spool's lock.
//   - Never free state and never unload: other threads still run during exit.
//   - On anything unknown, warn and record less. The program must run as it would alone.
#include <errno.h>
#include <pthread.h>

#include "trace/recorder/cupti.h"
#include "trace/recorder/driver.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/pytorch/adapter.h"
#include "trace/recorder/spool.h"
#include "trace/recorder/stacks.h"

__attribute__((visibility("default"))) int InitializeInjection(void);

static void start(void)
{
    if (!spool_start() || !gpus_start())
        return;
    stacks_start();
    cupti_start(driver_on_callback);
    pytorch_notice();
}

int InitializeInjection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    pthread_once(&once, start);
    errno = saved_errno;
    return 1;
}
