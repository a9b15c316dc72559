// A failure that comes of many threads or coroutines doing the same work at once.
#pragma once

#include "report/findings/findings.h"
#include "report/remedies/troubles.h"

// What their own variables and temporaries held at the failure, where each was in the same function as
// another.
struct crowd {
    const char *members; // "threads" or "coroutines"
    enum trouble trouble;
    uint64_t count, bytes;
};

// Empty unless that was much, and the step would have had room without it.
struct crowd crowd_at_failure(const struct finding_context *context);
void say_crowd(struct crowd crowd, struct finding *finding);
