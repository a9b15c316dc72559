#include "trace/formats/export.h"
#include "trace/store/copy.h"

static bool send_file(const char *path, FILE *out, struct error *error)
{
    FILE *in = fopen(path, "re");
    if (!in)
        return FAIL_ERRNO(error, "cannot read %s", path);
    char buffer[1 << 16];
    while (!feof(in) && !ferror(in) && !ferror(out))
        fwrite(buffer, 1, fread(buffer, 1, sizeof buffer, in), out);
    bool ok = !ferror(in) || FAIL_ERRNO(error, "cannot read %s", path);
    fclose(in);
    return ok;
}

// SQLite cannot write to a stream.
bool export_trace(struct trace *trace, FILE *out, struct error *error)
{
    struct trace_copy copy;
    bool ok =
        trace_copy(trace, trace_catalog(trace), NULL, NULL, &copy, error) && send_file(copy.path, out, error);
    trace_copy_remove(&copy);
    return ok;
}
