// What one of PyTorch's pools did, as its own tools tell it. Snapshots and the profiler's traces are both
// read into this form, which then becomes a trace.
#pragma once

#include "trace/store/writer.h"

enum {
    HISTORY_PROCESS = 1,
    MOST_DEVICES = 256,
};

struct entry {
    enum event_type type;
    bool expandable, small; // of a segment
    bool pool_known;
    bool asked; // of a release: the program is known to have called empty_cache
    uint64_t address, size, stream, private_pool;
    int64_t time_us;
    uint64_t frames; // whatever the importer knows its stack by
};

// A request that is in use, or freed and waiting for other streams.
struct live_block {
    uint64_t key; // its address
    struct entry entry;
    bool pending;
    uint64_t extent; // with its unsplit tail; 0 where unknown
};

// An event that the history implies, placed before one of its entries.
struct implied {
    size_t before;
    enum event_type type;
    uint64_t size;
};

struct history {
    int device;
    bool requests_only;              // what the pool reserved is not known
    struct entry *segments;          // by address; the mapped runs of an expandable one are separate
    struct live_block *blocks;       // a map of the final ones
    struct live_block *first_blocks; // those at the start, by address
    struct entry *entries;           // a failure's address is the device's free memory, or UNKNOWN_BYTES
    struct implied *implied;         // in order
    uint64_t stated_capacity;        // the GPU's size; 0 where the file does not give it
    uint64_t inferred_capacity;
    uint64_t lowest_limit, highest_limit; // the bounds of the last limit inferred
};

// Whether the GPU could have served it, so that only a limit on the pool explains the failure.
bool entry_had_room(const struct entry *failure);

static inline bool entry_releases(const struct entry *entry)
{
    return entry->type == EVENT_SEGMENT_FREE || entry->type == EVENT_SEGMENT_UNMAP;
}

static inline bool entry_grows(const struct entry *entry)
{
    return entry->type == EVENT_SEGMENT_ALLOCATE || entry->type == EVENT_SEGMENT_MAP;
}

// Null where none holds the address.
const struct entry *history_segment_at(const struct history *history, uint64_t address);

// Takes the segments and blocks back to the start, and gives each entry the private pool of its segment.
void history_rewind(struct history *history);

// Call once the segments and the first blocks are those at the start.
void history_infer(struct history *history, const char *settings);

struct history_source {
    // Sets the site's stacks, and whether it is in a backward pass.
    void (*describe)(void *context, const struct entry *entry, struct site *site);
    void *context;
    const char *settings;
};

// Writes a process, and a pool for each history. They are at their start.
CHECKED bool histories_write(struct history *histories, struct process process,
                             const struct history_source *source, struct writer *writer, struct error *error);

void history_free(struct history *history);
