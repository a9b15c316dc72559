// What the doctor's checks share.
#pragma once

#include "cmd/doctor/doctor.h"
#include "trace/store/reader.h"

void doctor_say(struct doctor *doctor, enum health health, const char *subject, const char *fix,
                const char *format, ...) PRINTF_LIKE(5);

// Runs a command to its end. The caller frees what it printed. The error has its last line.
CHECKED bool trial_run(char *const *command, char **output, struct error *error);

// Runs it under `gpumem record`, and opens the trace.
CHECKED bool trial_record(char *const *command, struct trace **trace, struct error *error);

// The first thing that the recorder said it could not see, or null.
const char *trial_gap(const struct trace *trace);

// The pool of that name, or null.
const struct pool *trial_pool(const struct trace *trace, const char *name);

// `recorded` says whether any framework was recorded whole, and so had a CUPTI.
CHECKED bool check_frameworks(struct doctor *doctor, bool can_record, bool *recorded, struct error *error);
