// Reads a trace as one stream of events. Memory grows with the live allocations, not with the trace.
#pragma once

#include "lib/error.h"
#include "trace/catalog.h"

struct trace;

// A trace that is still being recorded reads as it stood at this moment.
CHECKED bool trace_open(const char *path, struct trace **trace, struct error *error);
void trace_close(struct trace *trace);

const char *trace_path(const struct trace *trace);
const struct catalog *trace_catalog(const struct trace *trace);

// Returns false to stop early. The event lasts for the call; its site and text last as long as the trace.
typedef bool event_visitor(void *context, const struct event *event);

// Visits the events on one GPU in order, or all events where `gpu` is 0.
CHECKED bool trace_scan(struct trace *trace, row_id gpu, event_visitor *visit, void *context,
                        struct error *error);

// The same without allocations, frees and completions, which are nearly all of a trace.
CHECKED bool trace_scan_events(struct trace *trace, row_id gpu, event_visitor *visit, void *context,
                               struct error *error);
