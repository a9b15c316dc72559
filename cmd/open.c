#include "cmd/open.h"

#include "cmd/resume.h"
#include "trace/formats/import.h"

bool cli_open_trace(const char *path, struct trace **trace, struct error *error)
{
    struct input *input;
    return cli_resume(path, trace) ||
           (input_open(path, &input, error) && import_open(input, path, trace, error));
}
