#include "report/report.h"

#include "cmd/cli.h"
#include "lib/files.h"
#include "lib/output.h"
#include "report/render/render.h"

struct settings {
    bool json;
    const char *output;
};

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    if (option == 'f')
        return cli_format(value, &settings->json, error);
    settings->output = value;
    return true;
}

static bool print(const struct report *report, const struct settings *settings, struct error *error)
{
    if (settings->output && file_same(settings->output, report->path))
        return FAIL(error, "-o %s would overwrite the trace", settings->output);
    struct output output = {.file = stdout};
    if (settings->output && !output_open(&output, settings->output, error))
        return false;
    (settings->json ? render_report_json : render_report_text)(output.file, report);
    return !settings->output || output_finish(&output, error);
}

static int run(int count, char **arguments)
{
    struct settings settings = {0};
    const char *path = cli_trace_operand(&report_verb, cli_parse(&report_verb, count, arguments, &settings));
    struct error error;
    struct trace *trace;
    if (!trace_open(path, &trace, &error))
        return cli_fail(&error);
    struct report report;
    bool ok = report_build(trace, &report, &error) && print(&report, &settings, &error);
    report_free(&report);
    trace_close(trace);
    return ok ? EXIT_FINE : cli_fail(&error);
}

const struct verb report_verb = {
    .name = "report",
    .summary = "say where the memory went",
    .help =
        "usage: gpumem report [TRACE] [--format=text|json] [-o FILE]\n\n"
        "Shows the peaks of TRACE (default: trace.db), the allocator in effect, and your lines that hold the most.\n\n"
        "  --format=FORMAT    text (the default) or json\n"
        "  -o, --output=FILE  write there, and not to standard output\n",
    .short_options = ":o:",
    .options = (const struct option[]){{"format", required_argument, NULL, 'f'},
                                       {"output", required_argument, NULL, 'o'},
                                       HELP_OPTION,
                                       {0}},
    .take = take,
    .run = run,
};
