// A job's ranks beside each other: their names, the one that failed first, and the one that stands out.
#pragma once

#include "report/job.h"
#include "trace/lines.h"

const struct process *rank_process(const struct job *job, const struct rank *rank);
// -1 where no launcher gave it one.
int rank_number(const struct job *job, const struct rank *rank);
const struct rank *rank_of_gpu(const struct job *job, row_id gpu);

// As much as tells it from the job's others: "rank 2", "rank 2, GPU 1", "process 0" or "a.db".
struct line_text rank_name(const struct job *job, const struct rank *rank);
// "leak, outlier"; empty where all is well.
struct line_text rank_status(const struct job *job, const struct rank *rank);

// Null where the job has no ranks.
const struct rank *rank_highest(const struct job *job, enum metric metric);
// The one to look at first, or null.
const struct rank *rank_in_focus(const struct job *job);

// Sets the job's first failure and its outlier.
void ranks_compare(struct job *job);
