// What differs between two ranks, or between two jobs' facts.
#pragma once

#include "report/job/job.h"
#include "trace/model/lines.h"

// The side that lacks it is blank.
struct change {
    enum aspect aspect;
    struct amount old, new;
    // For a line: the explaining frame under it that changed most the same way, or null.
    const char *frame;
    int64_t frame_growth;
};

// As a growing array, with the likeliest cause of a higher peak first. Either rank may be null.
struct change *changes_between(const struct rank *old, const struct rank *new, enum aspect aspect);
// Why there are no changes of this aspect between the two, or null. It is a text of `texts`.
const char *obstacle_between(const struct rank *old, const struct rank *new, enum aspect aspect,
                             struct job *texts);

// What is set side by side: the figures at the rank's peak, or where those are equal, its own peaks, or for
// handles how many were made.
struct figures {
    uint64_t old, new;
    const char *remark; // says which, unless they are those at the peak
};

struct figures change_figures(const struct change *change);
int64_t change_growth(const struct change *change);
// Its side in the new run, or where it is gone, in the old one.
const struct amount *change_subject(const struct change *change);
// "train.py:12 in main (was train.py:9)"
struct line_text change_title(const struct change *change);

// Says that one kind of memory has taken another's place, or that managed memory has come in, which can leave
// every total as it was. It is a text of `texts`, or null.
const char *switch_between(const struct rank *old, const struct rank *new, struct job *texts);

// The old job's rank that a rank of the new one is compared with: its like, else the highest. The old job has
// ranks.
const struct rank *rank_before(const struct job *old, const struct job *new, const struct rank *rank,
                               enum metric metric);

// A value is null where that run lacks it.
struct fact_change {
    const char *kind, *name, *old, *new;
};

// As a growing array, with what bears most on memory first. What one run could not know, as an import cannot
// know versions, is no change.
struct fact_change *fact_changes(const struct job *old, const struct job *new);
