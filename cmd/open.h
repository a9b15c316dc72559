// How every verb opens the trace that the user names.
#pragma once

#include "trace/store/reader.h"

// Takes a trace or any file that can be imported, plain or packed. trace_path gives `path` back.
CHECKED bool cli_open_trace(const char *path, struct trace **trace, struct error *error);
