#include "trace/recorder/core/threads.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/clock.h"

enum {
    NAP_NS = 100000
};

bool thread_start(void *(*run)(void *), void *argument)
{
    sigset_t all, own;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    bool running = pthread_create(&thread, NULL, run, argument) == 0 && pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    return running;
}

bool thread_nap(int64_t since_us, int64_t patience_us)
{
    if (llabs(clock_now_us() - since_us) >= patience_us)
        return false;
    // The library's nanosleep would let the thread be cancelled here.
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
    return true;
}
