// Reads a trace as one stream of events. Memory grows with the live allocations, not with the trace.
#pragma once

#include "lib/input.h"
#include "trace/model/catalog.h"

struct trace;

// A trace that is still being recorded reads as it stood at this moment.
CHECKED bool trace_open(const char *path, struct trace **trace, struct error *error);
// Opens a temporary copy of the file `name`. The caller may remove the copy at once.
CHECKED bool trace_open_copy(const char *path, const char *name, struct trace **trace, struct error *error);
// The same trace again, for another thread or a forked child. It shares the original's catalog, so close it
// first. The texts of its events are not the catalog's copies.
CHECKED bool trace_reopen(const struct trace *original, struct trace **trace, struct error *error);
void trace_close(struct trace *trace);
// A job can have more traces than a process may have open files. One that rests holds none, and keeps its
// catalog; wake it before a scan.
void trace_rest(struct trace *trace);
CHECKED bool trace_wake(struct trace *trace, struct error *error);

// Whether a file that starts so is an SQLite file.
bool trace_recognises(const uint8_t *start, size_t size);
// Writes the trace in the file `name` to a new file.
CHECKED bool trace_unpack(struct input *input, const char *name, const char *path, struct error *error);

// The file that the user named, for messages. It need not be one that trace_open takes.
const char *trace_path(const struct trace *trace);
const struct catalog *trace_catalog(const struct trace *trace);

// Returns false to stop early. The event lasts for the call; its site and text last as long as the trace.
typedef bool event_visitor(void *context, const struct event *event);

// Visits the events on one GPU in order, or all events where `gpu` is 0. From the second scan of one GPU on,
// such a scan costs only that GPU's rows.
CHECKED bool trace_scan(struct trace *trace, row_id gpu, event_visitor *visit, void *context,
                        struct error *error);

// The same without allocations, frees and completions, which are nearly all of a trace.
CHECKED bool trace_scan_events(struct trace *trace, row_id gpu, event_visitor *visit, void *context,
                               struct error *error);
