// The spool's files. spool.h has the records in them.
//
// TRACE.spool/ has the collector's `owner` file, and a folder for each process image with a header and two
// logs. A log is a run of chunks, which the process maps and appends to, so a kill loses nothing. A record
// counts once the header's `end` has passed it. It never straddles chunks: a size of 0 skips to the next.
//
// Each chunk lies in one of the files NAME.0, NAME.1, ... Once its events are committed, its file is used
// again, so a long run needs no new disk space, system calls or page faults.
#pragma once

#include <stdatomic.h>

#include "trace/spool/process_identity.h"

#define SPOOL_OWNER_FILE "owner"
#define SPOOL_HEADER_FILE "header"

// A header's magic tells the layout of its records. Those of every release stay readable.
#define SPOOL_MAGIC UINT64_C(0x336c6f6f70736d67)            // "gmspool3"
#define SPOOL_UNLABELLED_MAGIC UINT64_C(0x326c6f6f70736d67) // release 0.1.0: a spool_event has no `label`
#define SPOOL_OWNER_MAGIC UINT64_C(0x326c6f6f70736d67)

enum {
    SPOOL_CHUNK_SIZE = 1 << 20,
    // This far ahead of a collector that is at work, the program waits.
    SPOOL_BACKLOG_CHUNKS = 128,
    // Without one it never waits: the log grows to this, and further events are counted as lost.
    SPOOL_MOST_CHUNKS = 1024,
    // A collector that has been silent for so long is not at work.
    SPOOL_PATIENCE_US = 5000000,
    SPOOL_LARGEST_RECORD = 0xffff,
};

enum spool_log {
    LOG_NAMES, // frames and stacks, each before its first use; recovery reads them again, so all are kept
    LOG_EVENTS,
    LOG_COUNT,
};

static inline const char *spool_log_name(enum spool_log log)
{
    return log == LOG_NAMES ? "names" : "events";
}

// The upper half of a record's stored size. After a host's crash it tells a file's old records from new ones.
static inline uint32_t spool_stamp(uint64_t position)
{
    return (uint32_t)(position / SPOOL_CHUNK_SIZE) << 16;
}

// The process holds an flock on this file for as long as it has it mapped.
struct spool_header {
    _Atomic uint64_t magic; // written last
    _Atomic uint64_t end[LOG_COUNT];
    _Atomic uint64_t lost_events;
    _Atomic int32_t trouble; // the errno that stopped its recording
    _Atomic int32_t waiting; // for a commit
    // The collector writes these two.
    _Atomic uint64_t committed; // in the log of events
    _Atomic int64_t heeded_us;
    struct process_identity process;
    int32_t parent_pid, rank;
    char command[2048];
    uint16_t files[LOG_COUNT][SPOOL_MOST_CHUNKS]; // by chunk, going round
};

// The collector holds an flock on this file. It is never mapped, so other hosts can read and write its
// fields.
struct spool_owner {
    uint64_t magic;
    struct process_identity collector;
    int64_t started_us; // as in the trace that the spool belongs to
    int64_t seen_us;
    uint64_t stderr_device, stderr_inode;
    int32_t exit_status; // the command's; -1 until it has one
    // Recorded processes write these two.
    int32_t trouble;    // the errno that kept one from making its header
    int32_t said_alone; // one has told the user that the collector is gone
};
