// A job's ranks beside each other: their names, the one that failed first, and the one that stands out.
#pragma once

#include "report/job/job.h"
#include "trace/model/lines.h"

// "leak, outlier"; empty where all is well.
struct line_text rank_status(const struct job *job, const struct rank *rank);

// Names the ranks, finds the first to fail and the outlier, puts the findings in order, and sets the focus.
void ranks_compare(struct job *job);

// A rank as `replay` takes one. Each part is -1 or null for any.
struct rank_choice {
    int rank, gpu;
    const char *gpu_uuid;
};

// Moves the focus to the rank that is chosen, or where several are, to the one to look at first.
CHECKED bool ranks_focus(struct job *job, struct rank_choice choice, struct error *error);
