// A PyTorch memory snapshot holds the allocator's final state and, perhaps, the latest part of its history.
// For each device we parse both, rewind the state to where the history starts, infer what the history does
// not state, and write it all forwards.
#pragma once

#include "trace/formats/snapshot/pickle.h"
#include "trace/store/writer.h"

struct entry {
    enum event_type type;
    bool expandable, small; // of a segment
    bool pool_known;
    uint64_t address, size, stream, private_pool;
    int64_t time_us;
    pickle_value frames;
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
    struct entry *segments;          // by address; the mapped runs of an expandable one are separate
    struct live_block *blocks;       // a map of the final ones
    struct live_block *first_blocks; // those at the start, by address
    struct entry *entries;           // a failure's address is the device's free memory
    struct implied *implied;         // in order
    uint64_t inferred_capacity;
    uint64_t lowest_limit, highest_limit; // the bounds of the last limit inferred
};

// The entries that were taken from one of the pickle's lists while it loaded.
struct gathered {
    pickle_value list;
    struct entry *entries;
    size_t items;  // with those that move no memory
    bool borrowed; // a history has the entries, and frees them
};

struct snapshot {
    struct gathered *gathered;
    size_t parts; // blocks, segments, and entries that are used twice
    struct history *histories;
    const char *settings;
    bool has_frames;
};

struct pickle_taker snapshot_taker(struct snapshot *snapshot);
CHECKED bool snapshot_parse(pickle_value root, struct snapshot *snapshot, struct error *error);
void snapshot_free(struct snapshot *snapshot);

// Takes the segments and blocks back to the start, and gives each entry the private pool of its segment.
void history_rewind(struct history *history);

// Call after rewinding.
void history_infer(struct history *history, const char *settings);

struct frame_reader {
    struct writer *writer;
    struct {
        struct step {
            pickle_value frame;
            int64_t caller;
        } key;
        row_id value;
    } * steps;
    struct known_frames {
        const void *key; // pickle_contents
        row_id stack, native_stack;
        bool backward;
    } * known;
};

// Sets the site's stacks, and whether it is in a backward pass.
void frames_read(struct frame_reader *reader, pickle_value frames, struct site *site);
// Whether the function is among the inner frames.
bool frames_call(pickle_value frames, const char *function);
