// Moves events from the spools of all recorded processes into one trace, while they run.
#pragma once

#include "lib/error.h"
#include "trace/catalog.h"
#include "trace/collector/environment.h"

struct collector;

// Makes the spool and a draft of the trace. An older trace is not touched yet.
CHECKED bool collector_start(const char *trace_path, const char *command, struct recording_modes modes,
                             struct collector **collector, struct error *error);

// What the command's environment needs, as a null-ended list of NAME=VALUE.
char *const *collector_environment(const struct collector *collector);

// Puts the trace in its place, once the command has started.
CHECKED bool collector_publish(struct collector *collector, struct error *error);

// Takes some of what has been spooled. `idle` says that it was all there is for now.
CHECKED bool collector_poll(struct collector *collector, bool *idle, struct error *error);

// Whether a process that used CUDA was still running at the last poll.
bool collector_has_running(const struct collector *collector);

// Takes the rest and marks the trace as finished.
CHECKED bool collector_finish(struct collector *collector, int exit_status, struct error *error);

const struct catalog *collector_catalog(struct collector *collector);

// Removes the spool, unless it holds events that did not reach the trace.
void collector_close(struct collector *collector);
