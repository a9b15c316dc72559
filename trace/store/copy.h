// Writes a trace anew, row by row. Nothing comes along that the reader does not see: no free page, no old
// version of a row, no table that someone added.
#pragma once

#include "trace/store/reader.h"

// What the copy says in place of an event's text. The result lasts until the next call.
typedef const char *text_rewriter(void *context, const struct event *event);

// A temporary file.
struct trace_copy {
    char *folder, *path;
};

// `catalog` takes the place of the trace's own, and has the same sites. `rewrite` may be null. Remove the
// copy whether or not this succeeds.
CHECKED bool trace_copy(struct trace *trace, const struct catalog *catalog, text_rewriter *rewrite,
                        void *context, struct trace_copy *file, struct error *error);
void trace_copy_remove(struct trace_copy *file);
