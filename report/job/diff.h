// What changed between two runs.
#pragma once

#include "report/job/changes.h"

// It must not outlive its jobs.
struct diff {
    const struct job *old, *new;
    const struct rank *old_rank, *new_rank; // the pair that changed most; null for a job with none
    struct change *changes[ASPECT_COUNT];   // of that pair, from the largest growth to the largest fall
    struct fact_change *facts;
    const struct finding **new_findings, **gone_findings; // warnings and errors, one of each kind
    enum aspect by;                                       // the one way to split requests that is shown
    const char *summary;
    const char **warnings, **notes;
};

// The new job keeps the diff's texts.
void diff_build(struct diff *diff, const struct job *old, struct job *new, enum aspect by);
bool diff_shows(const struct diff *diff, enum aspect aspect);
void diff_free(struct diff *diff);
