// All of a trace but its events: the tables that events refer to, small enough to keep in memory.
// Each is a growing array indexed by row_id, with a blank row 0.
#pragma once

#include "trace/model/event.h"
#include "trace/model/frameworks.h"
#include "trace/model/labels.h"

#define SOURCE_RECORDING "recording"

struct run {
    const char *source;
    const char *command; // or the imported file
    int64_t started_us;  // since 1970; the times of events count from here
    bool finished;
    int exit_status; // as a shell shows it; -1 where unknown
    int64_t last_event;
    int64_t trimmed_event; // history up to here is thin: see trim/trim.h. 0 where it is whole
};

struct process {
    int pid, parent_pid;
    int rank; // -1 where it has none
    const char *host, *command;
    uint64_t lost_events;
};

// One process's use of one GPU.
struct gpu {
    row_id process;
    int ordinal;
    const char *uuid, *name;
    uint64_t total_bytes; // 0 where unknown
};

struct level {
    uint64_t requested, reserved;
};

struct pool {
    row_id gpu;
    enum framework_id framework;
    const char *name;
    const char *strategy; // the one that repeats it, going by its segments
    const char *settings; // the last ones
    uint64_t limit;       // the last one; 0 for none
    uint64_t requests;
    uint64_t failures; // of requests, not recovered from
    struct level peak, last;
    int64_t peak_event; // where peak.requested was first reached
    bool opaque;        // its requests were not seen, so what it has in use is known only from samples
};

// Hashed whole, so it has no padding. A Python frame has no module.
struct frame {
    const char *file, *function, *module;
    int64_t line;
    uint64_t offset;
    // The folder whose metadata lists the Python file or the binary, unless it is a site-packages. It ends in
    // '/'.
    const char *installed_in;
};

// A node of the call tree: a stack is its innermost node.
struct stack {
    row_id caller, frame;
};

// What a reader of the trace should be told.
struct note {
    row_id process;
    bool gap; // events are missing
    const char *text;
};

#define FACT_ENVIRONMENT "environment" // a variable from the documented list
#define FACT_DRIVER "driver"           // "version" and "cuda"
#define FACT_LIBRARY "library"         // a loaded CUDA library, such as "cuBLAS", and its version
#define FACT_PACKAGE "package"         // an installed Python package, and its version
#define FACT_PROCESS "process"         // FACT_FORKED, and the pid of the process that had started CUDA
#define FACT_JULIA "Julia"             // the library that shows a process to be Julia's
#define FACT_FORKED "forked-after-init"

// What a process ran with.
struct fact {
    row_id process;
    const char *kind, *name, *value;
};

struct catalog {
    struct run run;
    struct process *processes;
    struct gpu *gpus;
    struct pool *pools;
    struct frame *frames;
    struct stack *stacks;
    struct site *sites;
    struct note *notes;
    struct fact *facts;
    row_id **pools_by_gpu, **facts_by_process;
    struct label *labels;
    struct shape *shapes;
    struct walk *walks;
    struct holder_chain *holders;
    struct holder_site *holder_sites;
    struct source_line *source_lines;
    struct {
        char *key;
        char value;
    } * texts;
};

void catalog_init(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

// Pools and facts are added only by these, which index them.
struct pool *catalog_add_pool(struct catalog *catalog, struct pool pool);
struct fact *catalog_add_fact(struct catalog *catalog, struct fact fact);
// Leaves the catalog with no facts, and gives the caller the table.
struct fact *catalog_take_facts(struct catalog *catalog);

// Growing arrays, in the order of the rows.
const row_id *catalog_pools_on(const struct catalog *catalog, row_id gpu);
const row_id *catalog_facts_of(const struct catalog *catalog, row_id process);

// The catalog's one copy of the text, made safe to print. Null stays null.
const char *catalog_text(struct catalog *catalog, const char *text);

// No events were lost.
bool catalog_complete(const struct catalog *catalog);

// Every rank of a job has the same notes.
bool catalog_note_repeats(const struct catalog *catalog, row_id note);

// The process's last value for it, or null.
const char *catalog_fact(const struct catalog *catalog, row_id process, const char *kind, const char *name);

// Whether any request has a label. None has in an import, in format 1, or with --no-labels.
bool catalog_has_labels(const struct catalog *catalog);

// Whether these are rows of its labels and its shapes, or 0.
bool catalog_describes(const struct catalog *catalog, int64_t label, int64_t shape);

// The process's walk that tells most about the moment of this event, or 0. A walk for a failure comes just
// after it. For any other moment it is the nearest one that found holders.
row_id catalog_walk_near(const struct catalog *catalog, row_id process, int64_t event);

// The stored text of a frame's line, or null.
const char *catalog_source_line(const struct catalog *catalog, row_id frame);

// Such as an operator of a profile, which has no file or binary.
bool frame_is_only_a_name(const struct frame *frame);

// Orders frames so that those on one source line are equal.
int frame_compare_lines(const struct frame *a, const struct frame *b);

static inline const struct framework *pool_framework(const struct pool *pool)
{
    return &frameworks[pool->framework];
}

// The neutral row where the site has no pool.
static inline const struct framework *site_framework(const struct catalog *catalog, const struct site *site)
{
    return pool_framework(&catalog->pools[site->pool]);
}

// "PyTorch's pool"
const char *pool_title(const struct pool *pool);

// Whether the pool is given a size at the start and keeps what it takes, as RMM's and JAX's do.
bool pool_is_sized_once(const struct pool *pool);
// Whether its process has native stacks, and none from Python.
bool pool_is_native(const struct catalog *catalog, row_id pool);

// Whether the pool's memory is managed, so that it can outgrow the GPU.
bool pool_is_managed(const struct catalog *catalog, row_id pool);

// A log has requests, but does not show what its pool reserved.
bool pool_shows_segments(const struct pool *pool);

// Whether the pool's allocations are the program's requests on its GPU.
bool catalog_pool_counts(const struct catalog *catalog, row_id pool);

// The pool to look at first is the one that failed, and then the one that peaked highest.
bool pool_outranks(const struct pool *pool, const struct pool *other);

// Whether an allocation or a failure at this site is a request to the site's pool.
bool site_requests(const struct catalog *catalog, const struct site *site);

struct level level_higher(struct level a, struct level b);

// Follows what a pool holds through one of its events.
void level_apply(struct level *level, const struct catalog *catalog, const struct event *event);

// Follows how much of what is requested has been freed, and waits for other streams.
void waiting_apply(uint64_t *waiting, const struct catalog *catalog, const struct event *event);

// Brings the figures of the event's pool up to date, for a trace that is being written.
void catalog_tally(struct catalog *catalog, const struct event *event);
