// A failure that comes of many threads doing the same work at once.
#pragma once

#include "report/findings/findings.h"

// What other threads' own variables held at the failure, where each was in the same function as another.
struct crowd {
    uint64_t threads, bytes;
};

// Empty unless that was much, and the step would have had room without it.
struct crowd crowd_at_failure(const struct finding_context *context);
void say_crowd(struct crowd crowd, struct finding *finding);
