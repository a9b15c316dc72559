// A PyTorch memory snapshot holds the allocator's final state and, perhaps, the latest part of its history.
// For each device we parse both, rewind the state to where the history starts, infer what the history does
// not state, and write it all forwards.
#pragma once

#include <stdio.h>

#include "trace/formats/history/history.h"
#include "trace/formats/snapshot/pickle.h"

// The entries that were taken from one of the pickle's lists while it loaded.
struct gathered {
    pickle_value list;
    struct entry *entries;
    size_t items;  // with those that move no memory
    bool borrowed; // a history has the entries, and frees them
};

struct snapshot {
    struct pickle *pickle;
    struct gathered *gathered;
    size_t parts; // blocks, segments, and entries that are used twice
    struct history *histories;
    const char *settings;
    bool has_frames;
    bool of_profiler; // its segments are made up, and its last device is the host
};

// Reads the next pickle. Where that is whole but is no snapshot, this fails with `pickle` set. Free the
// snapshot either way.
CHECKED bool snapshot_read(struct input *input, struct snapshot *snapshot, struct error *error);
void snapshot_free(struct snapshot *snapshot);

// The last snapshot of a file, which may hold several pickles.
struct snapshot_file {
    struct snapshot snapshot;
    char remark[768]; // about the others
    bool incomplete;
};

CHECKED bool snapshot_file_read(struct input *input, struct snapshot_file *file, struct error *error);
CHECKED bool snapshot_import(struct input *input, struct writer *writer, struct error *error);

// Writes the pickles that a page of PyTorch's viewer holds.
CHECKED bool page_extract(struct input *input, FILE *out, struct error *error);

// Rewinds a history. It makes up for the actions that PyTorch was told to skip, or leaves out what cannot be
// known without them, and notes which.
void history_mend_and_rewind(struct history *history, struct writer *writer);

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
