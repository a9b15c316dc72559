// Moves events from the spools of all recorded processes into one trace, while they run.
#pragma once

#include "lib/error.h"
#include "trace/collector/environment.h"
#include "trace/model/pulse.h"

struct collector;
struct spool_owner;

// Makes the spool and a draft of the trace. An older trace is not touched yet. With `most_bytes`, the trace
// is trimmed to that size.
CHECKED bool collector_start(const char *trace_path, const char *command, struct recording_modes modes,
                             uint64_t most_bytes, struct collector **collector, struct error *error);

// Takes over from a collector that was killed, in a copy of its trace. The spool is left as it is.
CHECKED bool collector_resume(const char *copy_path, const char *spool_path, const struct spool_owner *owner,
                              struct collector **collector, struct error *error);

// What the command's environment needs, as a null-ended list of NAME=VALUE.
char *const *collector_environment(const struct collector *collector);

// Puts the trace in its place, once the command has started.
CHECKED bool collector_publish(struct collector *collector, struct error *error);

// Takes some of what has been spooled. `idle` says that it was all there is for now. After a failure nothing
// is lost, and it can be called again.
CHECKED bool collector_poll(struct collector *collector, bool *idle, struct error *error);

// Whether a process that used CUDA still runs.
bool collector_has_running(struct collector *collector);

// The command has left processes running that may yet use CUDA.
void collector_note_unseen_children(struct collector *collector);

// Takes and commits all that has been spooled until now.
CHECKED bool collector_drain(struct collector *collector, struct error *error);

// Takes the rest and marks the trace as finished. The status is -1 where it is not known.
CHECKED bool collector_finish(struct collector *collector, int exit_status, struct error *error);

// The line that tells of the next rescue, to free, or null.
char *collector_next_rescue(struct collector *collector);

const struct catalog *collector_catalog(struct collector *collector);
struct pulse *collector_pulse(struct collector *collector);

// Removes the spool, unless it holds events that did not reach the trace.
void collector_close(struct collector *collector);
