// cJSON on our heap, so that adding to a document cannot fail.
#pragma once

#include <cjson/cJSON.h>
#include <stdio.h>

#include "report/analysis/contents.h"
#include "report/job/changes.h"
#include "trace/follow/holdings.h"

cJSON *json_start(void);
// Prints the document and frees it. Each row of a table gets one line, which keeps a saved document and its
// diffs short.
void json_finish(FILE *out, cJSON *document);

cJSON *json_append_object(cJSON *array);

// cJSON's numbers are doubles, and print large counts with an exponent.
void json_count(cJSON *object, const char *key, uint64_t count);
void json_count_or_null(cJSON *object, const char *key, bool known, uint64_t count);
void json_change(cJSON *object, const char *key, int64_t change);
void json_text(cJSON *object, const char *key, const char *text);
void json_texts(cJSON *object, const char *key, const char *const *texts); // a growing array
void json_address(cJSON *object, const char *key, uint64_t address);

// "location", "file", "line", "function" and "backward"
void json_line(cJSON *object, const struct catalog *catalog, row_id line, bool backward);
// Adds "frame", the one that explains a line, and returns it. It is null for frame 0.
cJSON *json_frame(cJSON *object, const struct catalog *catalog, row_id id);
void json_held_line(cJSON *object, const struct catalog *catalog, const struct held_line *held);
// "pid", "rank", "gpu", "gpu_name" and "gpu_uuid"
void json_gpu(cJSON *object, const struct catalog *catalog, row_id gpu);
// "complete" and "notes"
void json_notes(cJSON *object, const struct catalog *catalog);

// "roles", "modules", "tensors" and "holders"
void json_contents(cJSON *object, const struct catalog *catalog, const struct contents *contents);

void json_ledger(cJSON *object, const struct catalog *catalog, const struct gpu_report *gpu);

// "first_failure", "outlier", "ranks" and "facts"
void json_ranks(cJSON *object, const struct job *job);
// The keys of the change's aspect, with "old_" and "new_" before those that can differ, and "growth".
void json_amount_change(cJSON *object, const struct change *change);

// The whole report. The caller frees it.
cJSON *json_report(const struct report *report);
