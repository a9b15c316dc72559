// How those who read a running job's trace keep out of its way.
#pragma once

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// Lowers this thread's priority. Not to the lowest: a commit waits for a reader that is in a page of rows.
static inline void onlooker_give_way(void)
{
    id_t thread = (id_t)syscall(SYS_gettid);
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + 10);
}
