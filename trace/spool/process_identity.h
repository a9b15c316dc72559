// Tells whether a process still runs, from what it wrote down about itself. Needs only libc.
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct process_identity {
    uint64_t start; // in clock ticks; a pid comes again
    int32_t pid;
    char host[68];
    char boot[40]; // a container has its own host name, and the same boot id
};

static inline size_t process_identity_read(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0)
        close(file);
    text[length < 0 ? 0 : length] = '\0';
    return length < 0 ? 0 : (size_t)length;
}

// False where it is gone, or on its way out: an orphan may never be reaped, and a GPU is slow to let go.
static inline bool process_identity_start(int pid, uint64_t *start)
{
    enum {
        STATE_FIELD = 3,
        FLAGS_FIELD = 9,
        START_FIELD = 22,
        EXITING = 4,
    };
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    process_identity_read(path, text, sizeof text);
    const char *at = strrchr(text, ')');
    for (int field = STATE_FIELD; at && (at = strchr(at, ' ')); field++) {
        *start = strtoull(++at, NULL, 10);
        if ((field == STATE_FIELD && *at == 'Z') || (field == FLAGS_FIELD && *start & EXITING))
            return false;
        if (field == START_FIELD)
            return true;
    }
    return false;
}

static inline struct process_identity process_identity_own(void)
{
    struct process_identity own = {.pid = getpid()};
    process_identity_start(own.pid, &own.start);
    (void)gethostname(own.host, sizeof own.host - 1);
    process_identity_read("/proc/sys/kernel/random/boot_id", own.boot, sizeof own.boot);
    return own;
}

static inline bool process_identity_same_machine(const struct process_identity *a,
                                                 const struct process_identity *b)
{
    return !strncmp(a->host, b->host, sizeof a->host) ||
           (*a->boot && !strncmp(a->boot, b->boot, sizeof a->boot));
}

// False also where `own` cannot see it: on another machine, or in another pid namespace.
static inline bool process_identity_runs(const struct process_identity *process,
                                         const struct process_identity *own)
{
    uint64_t start;
    return process_identity_same_machine(process, own) && process_identity_start(process->pid, &start) &&
           start == process->start;
}
