#include "cmd/open.h"

#include "cmd/recover.h"
#include "trace/import/import.h"

bool cli_open_trace(const char *path, struct trace **trace, struct error *error)
{
    return cli_recover(path, trace) || import_open(path, trace, error);
}
