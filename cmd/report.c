#include "report/report.h"

#include <stdlib.h>

#include "cmd/cli.h"
#include "cmd/open.h"
#include "lib/files.h"
#include "lib/output.h"
#include "lib/text.h"
#include "report/render/render.h"

struct settings {
    struct report_options options;
    bool json;
    const char *output;
};

static bool take_moment(const char *value, struct report_options *options, struct error *error)
{
    char *end;
    double number = strtod(value, &end);
    bool seconds = text_equal(end, "s");
    if (end == value || !(number > 0 && number < 1e12) ||
        (!seconds && (*end || number != (double)(int64_t)number)))
        return FAIL(error,
                    "'%s' is no moment: write seconds from the start, as in 2.5s, or an event's number",
                    value);
    *options = seconds ? (struct report_options){.at_us = (int64_t)(number * 1e6) + 1}
                       : (struct report_options){.at_event = (int64_t)number};
    return true;
}

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    if (option == 'f')
        return cli_format(value, &settings->json, error);
    if (option == 'a')
        return take_moment(value, &settings->options, error);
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
    if (!cli_open_trace(path, &trace, &error))
        return cli_fail(&error);
    struct report report;
    bool ok = report_build(trace, &settings.options, &report, &error) && print(&report, &settings, &error);
    report_free(&report);
    trace_close(trace);
    return ok ? EXIT_FINE : cli_fail(&error);
}

const struct verb report_verb = {
    .name = "report",
    .summary = "say where the memory went, and why the job failed",
    .help =
        "usage: gpumem report [TRACE] [--at=MOMENT] [--format=text|json] [-o FILE]\n\n"
        "Says why the job in TRACE (default: trace.db) failed or wastes memory, who owned each byte of the GPU,\n"
        "and which of your lines hold the most.\n\n"
        "  --at=MOMENT        the ledger then, as 2.5s or an event's number (default: the failure, else the peak)\n"
        "  --format=FORMAT    text (the default) or json\n"
        "  -o, --output=FILE  write there, and not to standard output\n",
    .short_options = ":o:",
    .options = (const struct option[]){{"at", required_argument, NULL, 'a'},
                                       {"format", required_argument, NULL, 'f'},
                                       {"output", required_argument, NULL, 'o'},
                                       HELP_OPTION,
                                       {0}},
    .take = take,
    .run = run,
};
