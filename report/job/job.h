// What one run of a job comes to, over all its traces: what is set side by side, checked, saved and compared.
// It refers to no trace, so that any number can be read one after another.
#pragma once

#include "report/report.h"

// The peaks of one GPU. The first three can be chosen, and the default is the first that a job has.
enum metric {
    METRIC_PROCESS,
    METRIC_RESERVED,
    METRIC_REQUESTED,
    METRIC_OUTSIDE,
    METRIC_COUNT,
};

// "process", and "peak_process_bytes"
const char *metric_name(enum metric metric);
const char *metric_key(enum metric metric);

// The ways to split what a rank holds.
enum aspect {
    ASPECT_LINE,
    ASPECT_FRAME,
    ASPECT_OWNER,
    ASPECT_KIND,
    ASPECT_HANDLE,
    ASPECT_ROLE,
    ASPECT_MODULE,
    ASPECT_OPERATOR,
    ASPECT_COUNT,
};

// An aspect's JSON key, the word for one of its amounts, and the keys of the fields that those use.
struct aspect_keys {
    const char *list, *word, *detail, *at_peak, *peak, *count, *pooled;
    const char *line, *inferred;
    bool splits_requests; // so that `--by` can choose it, and an import may have it too
    bool needs_labels;    // or at least roles that are inferred
};

extern const struct aspect_keys aspect_keys[ASPECT_COUNT];

// What one line, owner, role or the like came to. Handles count themselves, the rest bytes.
struct amount {
    const char *name;
    const char
        *detail; // a line's or a frame's function, the kernel of an owner, else the line that holds the most
    uint64_t at_peak; // of the whole rank; for kinds and handles the same as `peak`
    uint64_t peak;    // its own; for roles, modules and operators the same as `at_peak`
    uint64_t count;   // of allocations in all
    bool pooled;      // an owner that is a pool
    const char *line; // for a frame that explains lines, the one that holds the most
    bool inferred;    // a role that stacks and lifetimes show, and no label
};

#define NO_MODULE "outside modules"
#define NO_OPERATOR "no operator"

// One process's use of one GPU.
struct rank {
    const char *name; // as much as tells it from the job's others: "rank 2", "rank 2, GPU 1" or "a.db"
    row_id gpu;       // in the job's catalog
    size_t trace;
    row_id process_in_trace, gpu_in_trace;
    uint64_t requests;
    uint64_t peaks[METRIC_COUNT];
    struct amount *amounts[ASPECT_COUNT]; // the largest first
    struct phase_peak *phases;
    const char *peak_phase, *failure_phase;
    bool failed;     // it met an error that nothing overcame
    int64_t stop_us; // of that failure, else of its last event; since 1970 by its host's clock
};

struct job_trace {
    const char *path;
    struct run run;
    bool complete;
    uint64_t lost_events;
    const char *unreadable; // why, where it is
};

// A rank that stands out, and why.
struct notable {
    const struct rank *rank; // null for none
    const char *summary;
    bool certain;
};

#define FACT_GPU "gpu"
#define FACT_ALLOCATOR "allocator"

struct job {
    // Every trace's processes, GPUs and notes, and the lines of findings. It owns all the job's texts.
    // Each fact is the whole job's, and lists the values where processes differ.
    struct catalog catalog;
    struct job_trace *traces;
    struct rank *ranks;         // by rank, and then highest first
    struct finding *findings;   // the gravest first, and then by rank
    struct test_use *tests;     // by name
    bool lacks[METRIC_COUNT];   // some trace does not have that figure
    bool shared;                // the process's figure includes other processes
    const char *oversized_pool; // one that took its size in advance, and stayed mostly idle
    const char *opaque_pool;
    bool has_accesses;
    bool has_requests, has_steps; // the second: enough in some loop to show growth
    uint64_t unexplained_bytes;
    struct level last;
    struct notable first_failure, outlier;
    const struct rank *focus; // the one that the details are about; null where there are no ranks
    struct check *checks;     // checks.h fills and frees these
};

void job_init(struct job *job);
void job_free(struct job *job);

void job_add_fact(struct job *job, const char *kind, const char *name, const char *value);
// Once, however often it is added. `gap` is for one that tells of missing events.
void job_add_note(struct job *job, bool gap, const char *text);
// Each gives the job's own copy of a text.
const char *job_text(struct job *job, const char *text);
const char *job_format(struct job *job, const char *format, ...) PRINTF_LIKE(2);

bool job_complete(const struct job *job);
// No trace is still being recorded.
bool job_finished(const struct job *job);
// Some trace is a recording, and so knows of more than pools.
bool job_recorded(const struct job *job);
#define JOB_TOO_SHORT "the run is too short to tell whether it leaks, since no loop in it took 3 steps"
bool job_too_short(const struct job *job);
bool job_met_error(const struct job *job);
// The first trace whose command failed, or null.
const struct job_trace *job_failed_trace(const struct job *job);
// That trace's, else -1 where any is unknown, else 0.
int job_exit_status(const struct job *job);
// The highest of any rank.
uint64_t job_peak(const struct job *job, enum metric metric);
// The default for this job, and for `other` too where that is not null.
enum metric job_metric(const struct job *job, const struct job *other);

const struct process *rank_process(const struct job *job, const struct rank *rank);
// -1 where no launcher gave it one.
int rank_number(const struct job *job, const struct rank *rank);
const struct rank *rank_of_gpu(const struct job *job, row_id gpu);

// Null where the job has no ranks.
const struct rank *rank_highest(const struct job *job, enum metric metric);
