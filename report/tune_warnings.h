// Why tuning's answer may not hold for the real job.
#pragma once

#include "report/tune_report.h"

// Adds them to a report that has its verdict.
CHECKED bool tune_warnings_find(struct tune_report *report, struct error *error);
