// The Chrome trace of torch.profiler. With profile_memory it has a record of each allocation and free, with
// the pool's totals after it. It has no streams, no segments, and nothing of what was live at its start. So:
//
//   records ──▶ blocks, which explain each total allocated ──▶ segments, which explain each total reserved
#pragma once

#include "lib/input.h"
#include "trace/formats/history/history.h"

struct record {
    int64_t time_ns;
    uint32_t order; // in the file
    int32_t thread;
    uint64_t address, size;
    uint64_t allocated, reserved;
    enum event_type type; // an allocation, a free or a failure
    uint16_t device;
    uint32_t call; // the innermost that it lies in
};

// A Python function's or an operator's. They count from 1.
struct call {
    int64_t start_ns, end_ns;
    int64_t sequence; // ties a backward operator to its forward one; 0 for none
    const char *name;
    int32_t thread;
    uint32_t caller;
    bool python, backward;
};

struct profile {
    struct record *records; // by time
    struct call *calls;
    int64_t *step_starts_ns; // where the program called the profiler's step()
    struct profile_gpu {
        char name[128];
        uint64_t total_bytes;
    } gpus[MOST_DEVICES];
    struct {
        char *key;
    } * names;
    int pid, rank;
    int64_t base_ns; // times count from here
    bool has_host_records;
};

CHECKED bool profile_read(struct input *input, struct profile *profile, struct error *error);
void profile_free(struct profile *profile);

struct call_stacks {
    struct writer *writer;
    const struct call *calls;
    struct known_call *known;
    struct {
        int64_t key; // a sequence number
        uint32_t value;
    } * forward;
    bool has_python, has_steps;
};

// Nests the calls, and puts each record in its own.
void call_stacks_start(struct call_stacks *stacks, struct profile *profile, struct writer *writer);
void call_stacks_describe(struct call_stacks *stacks, uint32_t call, struct site *site);
void call_stacks_free(struct call_stacks *stacks);

// Both a block's life and a segment's are told in the numbers of one GPU's records.
#define BEFORE_ALL (-1)
#define AFTER_ALL INT32_MAX
// Memory whose place is not known gets one from here up, far above any real address.
#define MADE_UP_PLACES (UINT64_C(1) << 52)

struct stay {
    uint64_t address, size; // the address is 0 where it is not known
    int32_t from, to;
    bool small; // of a segment
};

struct layout {
    const struct record *records;
    int32_t count;
    struct stay *blocks, *segments;
    uint64_t unseen_steps; // changes of the total that no record explains
    uint64_t next_place;
    bool expandable;
};

void layout_find_blocks(struct layout *layout);
// False where no segments can be found that give the totals.
bool layout_find_segments(struct layout *layout);
// A place that nothing else has.
uint64_t layout_make_up_place(struct layout *layout, uint64_t size);
