// How every verb opens the trace that the user names.
#pragma once

#include "trace/store/reader.h"

CHECKED bool cli_open_trace(const char *path, struct trace **trace, struct error *error);
