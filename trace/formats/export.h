// A trace in other programs' formats. Each streams: memory grows with the live allocations, not with the
// trace. A failed write ends the export early, and is left in `out` for the caller to find.
#pragma once

#include <stdio.h>

#include "trace/store/reader.h"

CHECKED bool export_perfetto(struct trace *trace, FILE *out, struct error *error);
CHECKED bool export_snapshot(struct trace *trace, FILE *out, struct error *error);
CHECKED bool export_csv(struct trace *trace, FILE *out, struct error *error);
CHECKED bool export_trace(struct trace *trace, FILE *out, struct error *error);

// The pool that each of a snapshot's devices shows, or 0, as a growing array. A pool gets the number of its
// GPU. Where several have one number, the others get the next free ones, in the order of their ranks.
row_id *snapshot_devices(const struct catalog *catalog);

// Opens a copy of the trace that says nothing of who ran it or where. Close it with trace_close.
CHECKED bool trace_anonymized(struct trace *trace, struct trace **anonymous, struct error *error);
