#include "trace/collector/readers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/heap.h"

enum {
    // A collector may have been suspended in the middle of a trim.
    PATIENCE_MS = 20000,
    STEP_MS = 5,
};

static int open_in(const char *spool_path, int flags)
{
    char *path = heap_format("%s/readers", spool_path);
    int file = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    free(path);
    return file;
}

static bool is_taken(int file, int operation)
{
    return flock(file, operation | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

void readers_join(const char *spool_path)
{
    int file = open_in(spool_path, O_RDONLY);
    if (file < 0)
        return;
    for (int waited = 0; is_taken(file, LOCK_SH) && waited < PATIENCE_MS; waited += STEP_MS)
        poll(NULL, 0, STEP_MS);
    // A mapping keeps the lock, and a report of many traces has no descriptors to spare.
    (void)mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0);
    close(file);
}

int readers_open(const char *spool_path)
{
    return open_in(spool_path, O_RDWR | O_CREAT);
}

bool readers_shut_out(int file)
{
    return !is_taken(file, LOCK_EX);
}

void readers_let_in(int file)
{
    (void)flock(file, LOCK_UN);
}
