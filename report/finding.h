// One diagnosis.
#pragma once

#include "lib/error.h"
#include "trace/model/catalog.h"

enum severity {
    SEVERITY_ERROR,   // a failure that the job did not get over, whatever the exit status, or its cause
    SEVERITY_WARNING, // avoidable waste, or a hazard
    SEVERITY_NOTE,
};

const char *severity_name(enum severity severity);

struct finding {
    const char *kind;
    enum severity severity;
    row_id gpu, line;
    row_id frame; // that explains the line
    bool backward;
    bool of_failed_request; // whatever its kind, it is about a request that a pool refused
    int64_t failure_event;  // of the failure for want of memory that it explains, or 0
    uint64_t bytes;         // needed, wasted or held, as the kind has it
    char *summary;          // names the call or kernel, and the user's line
    // Growing arrays of sentences. A replay is a `gpumem replay` command that tests a fix.
    char **evidence, **fixes, **replays;
};

// What a trace must have for a kind to show in it.
enum finding_needs {
    NEEDS_RECORDING,
    NEEDS_POOL, // its totals and failures, which an import has too
    NEEDS_REQUESTS,
    NEEDS_STEPS, // requests, from a loop of a few turns
    NEEDS_ACCESSES,
};

enum finding_needs finding_kind_needs(const char *name);
// The name of each kind in turn, and then null.
const char *finding_kind_at(size_t place);
// The table's copy of the name, or null.
const char *finding_kind_named(const char *name);

struct finding finding_copy(const struct finding *finding);
void finding_free(struct finding *finding);

// Appends to one of a finding's lists.
#define FINDING_SAY(list, ...) arrput(list, heap_format(__VA_ARGS__))
