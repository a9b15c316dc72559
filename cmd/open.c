#include "cmd/open.h"

bool cli_open_trace(const char *path, struct trace **trace, struct error *error)
{
    return trace_open(path, trace, error);
}
