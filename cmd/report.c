#include "report/report.h"

#include <unistd.h>

#include "cmd/cli.h"
#include "cmd/load.h"
#include "cmd/progress_line.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/checks.h"
#include "report/render/html/html.h"
#include "report/render/render.h"

enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_HTML,
    FORMAT_MARKDOWN,
    FORMAT_JUNIT,
};

static const char *const format_names[] = {
    [FORMAT_TEXT] = "text",         [FORMAT_JSON] = "json",   [FORMAT_HTML] = "html",
    [FORMAT_MARKDOWN] = "markdown", [FORMAT_JUNIT] = "junit", NULL};

struct settings {
    struct report_options options;
    struct rank_choice choice;
    struct check_options checks;
    bool limits_growth;
    int format;
    enum aspect by;
    bool verbose;
    const char *output; // null for standard output
    struct opened_report opened;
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

static bool take_metric(const char *value, enum metric *metric, struct error *error)
{
    const char *const names[] = {metric_name(METRIC_PROCESS), metric_name(METRIC_RESERVED),
                                 metric_name(METRIC_REQUESTED), NULL};
    int place;
    bool known = cli_choice("metric", names, value, &place, error);
    *metric = (enum metric)place;
    return known;
}

static bool take_growth(const char *value, struct check_options *checks, struct error *error)
{
    checks->growth_bytes = 0;
    checks->growth_percent = 0;
    if (!text_ends(value, "%"))
        return size_parse(value, &checks->growth_bytes, error);
    char *end;
    checks->growth_percent = strtod(value, &end);
    return (end != value && text_equal(end + strspn(end, " "), "%") && checks->growth_percent >= 0 &&
            checks->growth_percent < 1e9) ||
           FAIL(error, "'%s' is no growth: write a size or a percentage, as in 64MiB or 5%%", value);
}

static bool take_kind(const char *name, const char ***kinds, struct error *error)
{
    const char **names = NULL;
    for (size_t i = 0; !i || arrlast(names); i++)
        arrput(names, finding_kind_at(i));
    int place;
    bool ok = cli_choice("finding kind", names, name, &place, error);
    arrfree(names);
    if (!ok)
        return false;
    FOR_EACH (known, *kinds)
        if (*known == finding_kind_named(name))
            return true;
    arrput(*kinds, finding_kind_named(name));
    return true;
}

static bool take_kinds(const char *value, const char ***kinds, struct error *error)
{
    char *list = heap_copy(value), *rest = list;
    bool ok = true;
    for (char *name; ok && (name = strsep(&rest, ","));)
        ok = take_kind(name + strspn(name, " "), kinds, error);
    free(list);
    return ok;
}

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    switch (option) {
    case 'a':
        return take_moment(value, &settings->options, error);
    case 'r':
        return cli_number(value, &settings->choice.rank, error);
    case 'G':
        return cli_gpu(value, &settings->choice.gpu, &settings->choice.gpu_uuid, error);
    case 'f':
        return cli_choice("format", format_names, value, &settings->format, error);
    case 'B':
        return cli_grouping(value, &settings->by, error);
    case 'p':
        return size_parse(value, &settings->checks.max_peak, error);
    case 'u':
        return size_parse(value, &settings->checks.max_outside, error);
    case 'k':
        return take_kinds(value, &settings->checks.fail_on, error);
    case 'm':
        return take_metric(value, &settings->checks.metric, error);
    case 'g':
        settings->limits_growth = true;
        return take_growth(value, &settings->checks, error);
    case 'b':
        settings->checks.baseline_path = value;
        return true;
    case 'v':
        settings->verbose = true;
        return true;
    default:
        settings->output = cli_output_path(value);
        return true;
    }
}

static void check_usage(const struct settings *settings, char *const *paths)
{
    if (settings->limits_growth && !settings->checks.baseline_path)
        cli_usage_error(&report_verb, "--max-growth needs --baseline");
    if (!settings->output && settings->format == FORMAT_HTML && isatty(STDOUT_FILENO))
        cli_usage_error(&report_verb, "the page needs a file, as in -o report.html");
    if (!settings->output)
        return;
    for (; *paths; paths++)
        if (file_same(settings->output, *paths))
            cli_usage_error(&report_verb, "-o %s would overwrite the trace", settings->output);
    if (settings->checks.baseline_path && file_same(settings->output, settings->checks.baseline_path))
        cli_usage_error(&report_verb, "-o %s would overwrite the baseline", settings->output);
}

static bool render(FILE *out, const void *context, struct error *error)
{
    const struct settings *settings = context;
    const struct report *report = &settings->opened.report;
    if (settings->format == FORMAT_HTML)
        return render_report_html(out, settings->opened.trace, report, error);
    if (settings->format == FORMAT_JUNIT)
        return render_report_junit(out, report, error);
    if (settings->format == FORMAT_JSON)
        render_report_json(out, report, settings->verbose);
    else if (settings->format == FORMAT_MARKDOWN)
        render_report_markdown(out, report, settings->by);
    else
        render_report_text(out, report, settings->by);
    return true;
}

// A CI log should say why its step failed, wherever the report went.
static int conclude(const struct job *job, const struct settings *settings)
{
    int status = checks_verdict(job) == VERDICT_UNJUDGED ? FAULT_INPUT
                 : checks_verdict(job) == VERDICT_FAILED ? EXIT_FAILED
                                                         : EXIT_FINE;
    progress_line_stop();
    fflush(stdout);
    if (settings->output || (settings->format != FORMAT_TEXT && status != EXIT_FINE))
        render_checks_text(stderr, job);
    else
        FOR_EACH (check, job->checks)
            if (check->verdict == VERDICT_UNJUDGED)
                cli_say("cannot judge --%s: %s", check->name, check->summary);
    FOR_EACH (trace, job->traces) {
        if (trace->unreadable) {
            cli_say("%s", trace->unreadable);
            status = FAULT_INPUT;
        }
    }
    return status;
}

static int run(int count, char **arguments)
{
    struct settings settings = {
        .choice = {-1, -1},
        .checks = {.max_peak = NO_LIMIT, .max_outside = NO_LIMIT, .metric = METRIC_COUNT}};
    char **paths = cli_trace_operands(&report_verb, cli_parse(&report_verb, count, arguments, &settings));
    check_usage(&settings, paths);
    struct error error, baseline_error;
    struct job job, baseline = {0};
    bool ok = cli_read_job(paths, &settings.options, settings.choice, &job, &settings.opened, &error);
    if (ok && settings.checks.baseline_path) {
        bool loaded = cli_load_job(settings.checks.baseline_path, &baseline, &baseline_error);
        settings.checks.baseline = loaded ? &baseline : NULL;
        settings.checks.baseline_error = baseline_error.message;
    }
    if (ok)
        checks_run(&job, &settings.checks);
    ok = ok && cli_write(settings.output, render, &settings, &error);
    int status = ok ? conclude(&job, &settings) : cli_fail(&error);
    cli_close_report(&settings.opened);
    checks_free(&job);
    job_free(&job);
    job_free(&baseline);
    arrfree(settings.checks.fail_on);
    return status;
}

const struct verb report_verb = {
    .name = "report",
    .summary = "say where the memory went and why the job failed, and check it",
    .help =
        "usage: gpumem report [TRACE...] [OPTIONS]\n\n"
        "Says why the job in TRACE (default: trace.db) failed or wastes memory, who owned each byte of the GPU,\n"
        "what its tensors are, and which of your lines hold the most. Several traces are shown as one job's ranks.\n\n"
        "  --format=FORMAT       text (the default), json, html, markdown or junit\n"
        "  -o, --output=FILE     write there, and not to standard output\n"
        "  --by=GROUPING         list memory by line (the default), frame (in libraries), role, module or operator\n"
        "  --at=MOMENT           the ledger then, as 2.5s or an event's number (default: the failure, else the peak)\n"
        "  --rank=N, --gpu=N     whose ledger and lines to show (default: the first to fail, the outlier or the highest)\n"
        "  --verbose             in JSON, also what differs between runs and machines: the command, hosts, UUIDs, times\n\n"
        "Checks, which exit 1 where one fails and 2 where one cannot be judged:\n"
        "  --max-peak=SIZE       the highest peak allowed\n"
        "  --max-outside=SIZE    the most allowed outside pools: context, code, libraries\n"
        "  --fail-on=KIND,...    findings that must not occur, such as leak,fragmentation\n"
        "  --baseline=FILE       a trace, or a saved JSON report, whose peak is the limit\n"
        "  --max-growth=SIZE|N%  what is allowed beyond the baseline (default: nothing)\n"
        "  --metric=METRIC       the peak to check: process (the default), reserved (for an import) or requested\n",
    .short_options = ":o:",
    .options = (const struct option[]){{"at", required_argument, NULL, 'a'},
                                       {"by", required_argument, NULL, 'B'},
                                       {"format", required_argument, NULL, 'f'},
                                       {"output", required_argument, NULL, 'o'},
                                       {"rank", required_argument, NULL, 'r'},
                                       {"gpu", required_argument, NULL, 'G'},
                                       {"verbose", no_argument, NULL, 'v'},
                                       {"max-peak", required_argument, NULL, 'p'},
                                       {"max-outside", required_argument, NULL, 'u'},
                                       {"fail-on", required_argument, NULL, 'k'},
                                       {"baseline", required_argument, NULL, 'b'},
                                       {"max-growth", required_argument, NULL, 'g'},
                                       {"metric", required_argument, NULL, 'm'},
                                       HELP_OPTION,
                                       {0}},
    .take = take,
    .run = run,
};
