// Splits what a rank holds by each aspect.
#pragma once

#include "report/job/job.h"

enum {
    // In one list. The smallest are dropped, which keeps a saved report small.
    MOST_AMOUNTS = 200
};

// Fills in the rank's amounts, with texts from `texts`.
void amounts_take(struct rank *rank, const struct report *report, const struct gpu_report *gpu,
                  struct catalog *texts);

// Puts the largest first, and drops those beyond MOST_AMOUNTS.
void amounts_rank(struct amount **amounts);
