#include "trace/collector/older_trace.h"

#include <sys/stat.h>

#include "lib/containers.h"
#include "lib/files.h"
#include "lib/size.h"
#include "trace/collector/spool_lock.h"
#include "trace/store/reader.h"

// Spares opening a large one.
#define LARGEST_EMPTY MIB

static bool probe(const char *path, bool set_aside, struct error *error)
{
    char *spool = heap_format("%s" SPOOL_SUFFIX, path);
    struct spool_owner owner;
    enum spool_lock_state state = spool_lock_probe(spool, &owner);
    bool ok = state == SPOOL_LOCK_RUNS
                  ? FAIL(error, "another gpumem is recording to %s: choose another name with -o", path)
                  : !set_aside || state == SPOOL_LOCK_NONE || spool_lock_set_aside(path, spool, error);
    free(spool);
    return ok;
}

bool older_trace_check(const char *path, struct error *error)
{
    return probe(path, false, error);
}

bool older_trace_make_way(const char *path, struct error *error)
{
    if (!probe(path, true, error))
        return false;
    older_trace_drop_if_empty(path);
    return true;
}

void older_trace_drop_if_empty(const char *path)
{
    char *old = heap_format("%s" FILE_OLD, path);
    bool has_older = access(old, F_OK) == 0;
    free(old);
    struct stat status;
    struct trace *trace;
    struct error unused;
    if (!has_older || lstat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > LARGEST_EMPTY || !trace_open(path, &trace, &unused))
        return;
    const struct catalog *catalog = trace_catalog(trace);
    bool empty = catalog->run.finished && !catalog->run.last_event;
    trace_close(trace);
    if (empty)
        unlink(path);
}
