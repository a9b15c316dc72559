// Who a spool belongs to, and whether that collector still runs.
#pragma once

#include "lib/error.h"
#include "trace/spool_files.h"

#define SPOOL_SUFFIX ".spool"
// The trace lies here until the command has started.
#define SPOOL_FIRST_TRACE "trace"

enum owner_state {
    OWNER_NONE,
    OWNER_RUNS,
    OWNER_QUIET, // on another host, where locks may not reach, and silent for too short a time to be sure
    OWNER_DEAD,
};

// May take a few seconds where the collector is on another host.
enum owner_state owner_probe(const char *spool_path, struct spool_owner *owner);

// Makes the trace's spool, and returns its owner file, locked. A dead collector's goes aside with its trace.
CHECKED bool owner_claim(const char *trace_path, const char *spool_path, int *file, struct error *error);

// From here on, processes can use the spool.
CHECKED bool owner_sign(int file, int64_t started_us, struct error *error);

// Shows that the collector runs, and returns what processes have written there.
struct spool_owner owner_beat(int file, int exit_status);

// Whether another process has an flock on the file.
bool owner_is_locked(const char *path);
