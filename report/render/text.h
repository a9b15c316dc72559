// What the text outputs share.
#pragma once

#include <stdio.h>

#include "report/report.h"
#include "trace/model/lines.h"

// "PyTorch's pool on GPU 0 (NVIDIA H100, GPU-1a2b3c4d), rank 3"
struct line_text text_pool(const struct catalog *catalog, row_id pool);

// "inferred, at the peak: activation 2 GiB, parameter 1 GiB". It is empty where no role is inferred.
struct line_text text_inferred_roles(const struct report *report, const struct contents *contents);

// The trace's own notes, and why it is incomplete if it is.
void text_notes(FILE *out, const struct catalog *catalog);

// Prints nothing where the trace has no checks.
void text_ledger(FILE *out, const struct catalog *catalog, const struct gpu_report *gpu);
