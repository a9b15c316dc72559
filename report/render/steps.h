// A GPU's loops and failures, in each format.
#pragma once

#include "report/render/document.h"
#include "report/render/json.h"

void section_loops(struct document *document, const struct catalog *catalog, const struct gpu_report *gpu);
// Only where there are more than the findings tell of.
void section_failures(struct document *document, const struct catalog *catalog, const struct gpu_report *gpu);

// Adds `loops` and `failures`, of all the report's GPUs.
void json_steps(cJSON *document, const struct report *report);
