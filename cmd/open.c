#include "cmd/open.h"

#include "cmd/recover.h"
#include "trace/import/import.h"

bool cli_open_trace(const char *path, struct trace **trace, struct error *error)
{
    struct input *input;
    return cli_recover(path, trace) ||
           (input_open(path, &input, error) && import_open(input, path, trace, error));
}
