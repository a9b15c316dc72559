#include "report/report.h"

#include <glob.h>
#include <unistd.h>

#include "cmd/conditions.h"
#include "cmd/load.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/output.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/checks.h"
#include "report/render/html/html.h"
#include "report/render/render.h"

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_HTML,
    FORMAT_MARKDOWN,
    FORMAT_JUNIT,
};

struct settings {
    struct report_options options;
    struct rank_choice choice;
    struct check_options checks;
    bool limits_growth;
    enum format format;
    bool verbose;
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

static bool take_format(const char *value, enum format *format, struct error *error)
{
    static const char *const names[] = {[FORMAT_TEXT] = "text",
                                        [FORMAT_JSON] = "json",
                                        [FORMAT_HTML] = "html",
                                        [FORMAT_MARKDOWN] = "markdown",
                                        [FORMAT_JUNIT] = "junit"};
    for (*format = 0; *format < COUNT_OF(names); ++*format)
        if (text_equal(value, names[*format]))
            return true;
    return FAIL(error, "unknown format '%s'; the formats are text, json, html, markdown and junit", value);
}

static bool take_metric(const char *value, enum metric *metric, struct error *error)
{
    for (*metric = 0; *metric <= METRIC_REQUESTED; ++*metric)
        if (text_equal(value, metric_name(*metric)))
            return true;
    return FAIL(error, "unknown metric '%s'; the metrics are process, reserved and requested", value);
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
    const char *kind = finding_kind_named(name);
    FOR_EACH (known, *kinds)
        if (*known == kind)
            return true;
    if (kind) {
        arrput(*kinds, kind);
        return true;
    }
    char all[400] = "";
    for (const char *const *known = finding_kinds; *known; known++)
        text_append(all, sizeof all, "%s%s", *all ? ", " : "", *known);
    return FAIL(error, "unknown finding kind '%.100s'; the kinds are %s", name, all);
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
        return take_format(value, &settings->format, error);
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
        settings->output = value;
        return true;
    }
}

// Under a launcher `record` names each trace by its rank, so there is none of the default name.
static void check_default_trace(void)
{
    glob_t found;
    if (access(DEFAULT_TRACE, F_OK) != 0 && glob("trace.*.db", 0, NULL, &found) == 0) {
        globfree(&found);
        cli_usage_error(&report_verb,
                        "there is no " DEFAULT_TRACE "; for a trace a rank, run: gpumem report trace.*.db");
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

static bool render(FILE *out, const struct opened_report *opened, const struct settings *settings,
                   struct error *error)
{
    const struct report *report = &opened->report;
    if (settings->format == FORMAT_HTML)
        return render_report_html(out, opened->trace, report, error);
    if (settings->format == FORMAT_JUNIT)
        return render_report_junit(out, report, error);
    if (settings->format == FORMAT_JSON)
        render_report_json(out, report, settings->verbose);
    else if (settings->format == FORMAT_MARKDOWN)
        render_report_markdown(out, report);
    else
        render_report_text(out, report);
    return true;
}

static bool print(const struct opened_report *opened, const struct settings *settings, struct error *error)
{
    if (!settings->output)
        return render(stdout, opened, settings, error);
    struct output output;
    if (!output_open(&output, settings->output, error))
        return false;
    if (render(output.file, opened, settings, error))
        return output_finish(&output, error);
    output_abandon(&output);
    return false;
}

// A CI log should say why its step failed, wherever the report went.
static int conclude(const struct job *job, const struct settings *settings)
{
    int status = checks_verdict(job) == VERDICT_UNJUDGED ? FAULT_INPUT
                 : checks_verdict(job) == VERDICT_FAILED ? EXIT_FAILED
                                                         : EXIT_FINE;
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
    char **operands = cli_parse(&report_verb, count, arguments, &settings);
    char **paths = *operands ? operands : (char *[]){DEFAULT_TRACE, NULL};
    if (!*operands)
        check_default_trace();
    check_usage(&settings, paths);
    struct error error, baseline_error;
    struct job job, baseline = {0};
    struct opened_report opened = {0};
    bool ok = cli_read_job(paths, &settings.options, settings.choice, &job, &opened, &error);
    if (ok && settings.checks.baseline_path) {
        bool loaded = cli_load_job(settings.checks.baseline_path, &baseline, &baseline_error);
        settings.checks.baseline = loaded ? &baseline : NULL;
        settings.checks.baseline_error = baseline_error.message;
    }
    if (ok)
        checks_run(&job, &settings.checks);
    int status = ok && print(&opened, &settings, &error) ? conclude(&job, &settings) : cli_fail(&error);
    cli_close_report(&opened);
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
        "and which of your lines hold the most. Several traces are one job's ranks, and are shown side by side.\n\n"
        "  --format=FORMAT       text (the default), json, html, markdown or junit\n"
        "  -o, --output=FILE     write there, and not to standard output\n"
        "  --at=MOMENT           the ledger then, as 2.5s or an event's number (default: the failure, else the peak)\n"
        "  --rank=N, --gpu=N     whose ledger and lines to show (default: the first to fail, the outlier or the highest)\n"
        "  --verbose             in JSON, also what differs from run to run: pids, times, full paths\n\n"
        "Checks, which exit 1 where one fails and 2 where one cannot be judged:\n"
        "  --max-peak=SIZE       the highest peak allowed\n"
        "  --max-outside=SIZE    the most allowed outside pools: context, code, libraries\n"
        "  --fail-on=KIND,...    findings that must not occur, such as leak,fragmentation\n"
        "  --baseline=FILE       a trace, or a saved JSON report, whose peak is the limit\n"
        "  --max-growth=SIZE|N%  what is allowed beyond the baseline (default: nothing)\n"
        "  --metric=METRIC       the peak to check: process (the default), reserved (for an import) or requested\n",
    .short_options = ":o:",
    .options = (const struct option[]){{"at", required_argument, NULL, 'a'},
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
