#include "report/job/diff.h"

#include "cmd/cli.h"
#include "cmd/load.h"
#include "cmd/progress_line.h"
#include "report/render/render.h"

enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_MARKDOWN,
};

struct settings {
    int format;
    enum aspect by;
};

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    static const char *const names[] = {
        [FORMAT_TEXT] = "text", [FORMAT_JSON] = "json", [FORMAT_MARKDOWN] = "markdown", NULL};
    return option == 'b' ? cli_grouping(value, &settings->by, error)
                         : cli_choice("format", names, value, &settings->format, error);
}

static int run(int count, char **arguments)
{
    struct settings settings = {FORMAT_TEXT, ASPECT_LINE};
    char **paths = cli_parse(&diff_verb, count, arguments, &settings);
    if (!paths[0] || !paths[1] || paths[2])
        cli_usage_error(&diff_verb, "diff takes two runs, OLD and NEW");
    struct error error;
    struct job old = {0}, new = {0};
    bool ok = cli_load_job(paths[0], &old, &error) && cli_load_job(paths[1], &new, &error);
    if (ok) {
        struct diff diff;
        diff_build(&diff, &old, &new, settings.by);
        progress_line_stop();
        if (settings.format == FORMAT_JSON)
            render_diff_json(stdout, &diff);
        else
            render_diff_text(stdout, &diff, settings.format == FORMAT_MARKDOWN);
        diff_free(&diff);
    }
    job_free(&old);
    job_free(&new);
    return ok ? EXIT_FINE : cli_fail(&error);
}

const struct verb diff_verb = {
    .name = "diff",
    .summary = "say what changed between two runs",
    .help =
        "usage: gpumem diff OLD NEW [--format=text|json|markdown] [--by=GROUPING]\n\n"
        "Says what changed between two runs: by source line, owner and kind of memory, and in handles, allocator\n"
        "settings and versions. Each run is a trace, a snapshot, or a saved JSON report. Lines match across edits\n"
        "that move them, and across checkouts.\n\n"
        "  --format=FORMAT  text (the default), json or markdown\n"
        "  --by=GROUPING    line (the default): your own lines; frame: the library frames that explain them;\n"
        "                   or the tensors' role, module or operator\n",
    .short_options = ":",
    .options =
        (const struct option[]){
            {"format", required_argument, NULL, 'f'}, {"by", required_argument, NULL, 'b'}, HELP_OPTION, {0}},
    .take = take,
    .run = run,
};
