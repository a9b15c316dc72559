#include "cmd/open.h"

#include "trace/import/import.h"

bool cli_open_trace(const char *path, struct trace **trace, struct error *error)
{
    return import_open(path, trace, error);
}
