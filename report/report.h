// What a trace comes to. Renderers only put this into words.
#pragma once

#include "report/analysis/contents.h"
#include "report/analysis/moment.h"
#include "report/analysis/phases.h"
#include "report/analysis/projection.h"
#include "report/analysis/rescues.h"
#include "report/analysis/suite.h"
#include "report/analysis/timeline.h"
#include "report/finding.h"
#include "trace/follow/failures.h"
#include "trace/follow/peaks.h"
#include "trace/follow/usage.h"

struct pool_report {
    row_id pool;
    struct held_line *at_peak;
    struct contents contents; // at its GPU's chosen moment or failure, else at its own peak
    struct timeline timeline;
    uint64_t waiting;  // of that peak: freed, and waiting for other streams
    uint64_t own_peak; // in use by its own count, where it was sampled
};

// The failure of its sort that a verdict is about. `cause` has no site where there was none.
struct failure {
    struct event cause;  // the request, or the driver call
    struct event report; // the library's status that it surfaced as; no site where none did
    const struct failed_attempt *attempt;
    struct moment moment;
    struct moment *neighbours; // other processes of the trace on the same GPU
};

struct gpu_report {
    row_id gpu;
    const struct site *const *sites;
    struct ledger ledger; // at the end, with the peaks of the whole run
    struct moment peak, chosen;
    struct failure failed_request, starved_call;
    struct contents at_peak; // of its requests
    struct level pooled;     // the most that its pools held, and had in use, at once
    uint64_t outside_bytes;  // the most that the process held outside them
    int64_t stop_us;         // of the first failure that the job did not survive, else of its last event
    struct loops loops;
    struct attempts attempts;
    struct rescues rescues;
    struct lows lows;
    struct growths growths;
    struct failing_step failing_step;
    struct projection projection;
    struct phases phases;
    struct phase_path peak_phase, failure_phase; // when the most was in use, and at the failure
};

// The moment for the ledger, where the user names one: after an event, or a time from the start.
struct report_options {
    int64_t at_event, at_us;
    bool unless_failed; // a failure that the job did not survive goes before it
};

struct report {
    const char *path;
    const struct catalog *catalog;
    struct pool_report *pools; // the one to look at first comes first
    struct gpu_report *gpus;   // by row_id
    bool checked;              // the trace has the driver's own figures
    bool has_accesses, has_forks;
    uint64_t unexplained_bytes;
    struct call_tree *tree;
    struct module_names module_names;
    struct peaks peaks;
    struct usage usage;
    struct trace_failures failures;
    struct suite suite;
    struct finding *findings; // the gravest first
    char **unknowns;          // see replay/unknowns.h
    // For renderers, once all of the job's traces have been read.
    const struct job *job;
    row_id first_gpu; // the one to look at first
};

// Free the report whether or not this succeeds. It must not outlive the trace.
CHECKED bool report_build(struct trace *trace, const struct report_options *options, struct report *report,
                          struct error *error);
void report_free(struct report *report);

// The moment that the user chose, else the failure that the job did not survive, else the peak; `name` says
// which.
const struct moment *gpu_report_moment(const struct gpu_report *gpu, const char **name);
