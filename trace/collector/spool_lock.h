// Who a spool belongs to, and whether that collector still runs.
#pragma once

#include "lib/error.h"
#include "trace/spool/files.h"

#define SPOOL_SUFFIX ".spool"
// The trace lies here until the command has started.
#define SPOOL_FIRST_TRACE "trace"

enum spool_lock_state {
    SPOOL_LOCK_NONE,
    SPOOL_LOCK_RUNS,
    SPOOL_LOCK_QUIET, // on another host, where locks may not reach, and silent for too short a time to be
                      // sure
    SPOOL_LOCK_DEAD,
};

// May take a few seconds where the collector is on another host.
enum spool_lock_state spool_lock_probe(const char *spool_path, struct spool_owner *owner);

// Moves a dead collector's trace and spool to their names with .old.
CHECKED bool spool_lock_set_aside(const char *trace_path, const char *spool_path, struct error *error);

// Makes the trace's spool, and returns its owner file, locked. A dead collector's goes aside with its trace.
CHECKED bool spool_lock_claim(const char *trace_path, const char *spool_path, int *file, struct error *error);

// From here on, processes can use the spool.
CHECKED bool spool_lock_sign(int file, int64_t started_us, struct error *error);

// Shows that the collector runs, and returns what processes have written there.
struct spool_owner spool_lock_beat(int file, int exit_status);

// Whether another process has an flock on the file.
bool spool_lock_is_held(const char *path);
