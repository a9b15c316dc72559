// What a model's peak is made of.
#pragma once

#include "report/fit_report.h"

// The report's `shares` at its `next` size.
void fit_describe_next(const struct model *model, struct fit_report *report);
// Its `law`, `peak_bytes` and `doubtful_bytes`, at this size.
void fit_describe_law(const struct model *model, uint64_t size, struct fit_report *report);
void fit_shares_free(struct fit_share *shares);
