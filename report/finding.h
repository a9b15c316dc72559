// One diagnosis.
#pragma once

#include "lib/error.h"
#include "trace/model/catalog.h"

enum severity {
    SEVERITY_ERROR,   // a failure that no retry or fallback overcame, whatever the exit status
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
    uint64_t bytes; // needed, wasted or held, as the kind has it
    char *summary;  // names the call or kernel, and the user's line
    // Growing arrays of sentences. A replay is a `gpumem replay` command that tests a fix.
    char **evidence, **fixes, **replays;
};

// The name of each kind in turn, and then null.
const char *finding_kind_at(size_t place);
// The table's copy of the name, or null.
const char *finding_kind_named(const char *name);

struct finding finding_copy(const struct finding *finding);
void finding_free(struct finding *finding);

// Appends to one of a finding's lists.
#define FINDING_SAY(list, ...) arrput(list, heap_format(__VA_ARGS__))
