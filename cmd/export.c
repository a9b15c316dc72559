#include "trace/formats/export.h"

#include <inttypes.h>
#include <unistd.h>

#include "cmd/cli.h"
#include "cmd/open.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/text.h"
#include "replay/reproducer/reproducer.h"

#define FORMAT_NAMES "perfetto, snapshot, csv, reproducer and trace"

static const struct format {
    const char *name;
    bool (*write)(struct trace *trace, FILE *out, struct error *error);
    bool binary;
    const char *next; // what to do with the file
} formats[] = {
    {"perfetto", export_perfetto, true, "open it at https://ui.perfetto.dev"},
    {"snapshot", export_snapshot, true, "drop it on https://pytorch.org/memory_viz"},
    {"csv", export_csv, false, "it has one row for each event"},
    {"reproducer", reproducer_write, false, "its first lines say how to build it"},
    {"trace", export_trace, true, "every gpumem verb reads it"},
};

struct settings {
    const struct format *format;
    bool anonymize;
    const char *output; // null for standard output
    struct trace *trace;
};

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    if (option == 'a')
        return settings->anonymize = true;
    if (option == 'o') {
        settings->output = cli_output_path(value);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        settings->format = &formats[i];
        if (text_equal(value, formats[i].name))
            return true;
    }
    return FAIL(error, "unknown format '%s'; the formats are " FORMAT_NAMES, value);
}

// The viewer shows only numbers.
static void name_devices(const struct catalog *catalog)
{
    row_id *pools = snapshot_devices(catalog);
    bool renumbered = false;
    FOR_EACH (pool, pools)
        renumbered |= *pool && catalog->gpus[catalog->pools[*pool].gpu].ordinal != pool - pools;
    FOR_EACH (pool, pools) {
        const struct gpu *gpu = &catalog->gpus[catalog->pools[*pool].gpu];
        const struct process *process = &catalog->processes[gpu->process];
        if (*pool && renumbered)
            cli_say("device %td: %s, on GPU %d of %s %d", pool - pools, pool_title(&catalog->pools[*pool]),
                    gpu->ordinal, process->rank < 0 ? "process" : "rank",
                    process->rank < 0 ? process->pid : process->rank);
    }
    arrfree(pools);
}

// Other programs have no way to show what a trace lacks.
static void warn_of_gaps(const struct trace *trace)
{
    const struct catalog *catalog = trace_catalog(trace);
    if (!catalog_complete(catalog))
        cli_say("warning: %s is incomplete, so its export is too", trace_path(trace));
    if (catalog->run.trimmed_event)
        cli_say("warning: %s is trimmed, so its export lacks most allocations before event %" PRId64,
                trace_path(trace), catalog->run.trimmed_event);
    for (row_id pool = 1; pool < arrlen(catalog->pools); pool++) {
        if (catalog->pools[pool].opaque) {
            cli_say("warning: %s is opaque, so the export has none of its requests",
                    pool_title(&catalog->pools[pool]));
            break;
        }
    }
}

static bool convert(FILE *out, const void *context, struct error *error)
{
    const struct settings *settings = context;
    if (settings->format->binary && isatty(fileno(out)))
        return FAIL(error, "--format=%s is binary, and is not written to a terminal: name a file with -o",
                    settings->format->name);
    if (!settings->anonymize)
        return settings->format->write(settings->trace, out, error);
    struct trace *anonymous;
    if (!trace_anonymized(settings->trace, &anonymous, error))
        return false;
    bool ok = settings->format->write(anonymous, out, error);
    trace_close(anonymous);
    return ok;
}

static bool deliver(const struct settings *settings, struct error *error)
{
    const char *source = trace_path(settings->trace);
    if (file_same(settings->output ? settings->output : "/dev/stdout", source))
        return FAIL(error, "the export would overwrite %s, which it is made from", source);
    if (!cli_write(settings->output, convert, settings, error))
        return false;
    if (settings->output)
        cli_say("wrote %s: %s", settings->output, settings->format->next);
    return true;
}

static int run(int count, char **arguments)
{
    struct settings settings = {0};
    const char *path = cli_trace_operand(&export_verb, cli_parse(&export_verb, count, arguments, &settings));
    if (!settings.format)
        cli_usage_error(&export_verb, "export needs --format; the formats are " FORMAT_NAMES);
    struct error error;
    if (!cli_open_trace(path, &settings.trace, &error))
        return cli_fail(&error);
    warn_of_gaps(settings.trace);
    if (settings.format->write == export_snapshot)
        name_devices(trace_catalog(settings.trace));
    bool ok = deliver(&settings, &error);
    trace_close(settings.trace);
    return ok ? EXIT_FINE : cli_fail(&error);
}

const struct verb export_verb = {
    .name = "export",
    .summary = "write a trace for Perfetto, PyTorch's viewer, a spreadsheet or a bug report",
    .help = "usage: gpumem export [TRACE] --format=FORMAT [--anonymize] [-o FILE]\n\n"
            "Writes TRACE (default: trace.db) for another program, or for sharing.\n\n"
            "  --format=FORMAT    perfetto    counters, lifetimes, failures and NVTX ranges, for Perfetto\n"
            "                     snapshot    a memory snapshot, for PyTorch's viewer\n"
            "                     csv         one row for each event\n"
            "                     reproducer  one C file that fails as the job did\n"
            "                     trace       a compact copy of the trace itself\n"
            "  --anonymize        leave out folders, host and user names, and the command line\n"
            "  -o, --output=FILE  write there, and not to standard output\n",
    .short_options = ":o:",
    .options = (const struct option[]){{"format", required_argument, NULL, 'f'},
                                       {"anonymize", no_argument, NULL, 'a'},
                                       {"output", required_argument, NULL, 'o'},
                                       HELP_OPTION,
                                       {0}},
    .take = take,
    .run = run,
};
