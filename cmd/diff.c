#include "report/job/diff.h"

#include "cmd/cli.h"
#include "cmd/load.h"
#include "report/render/render.h"

enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_MARKDOWN,
};

static bool take(void *format, int option, const char *value, struct error *error)
{
    static const char *const names[] = {
        [FORMAT_TEXT] = "text", [FORMAT_JSON] = "json", [FORMAT_MARKDOWN] = "markdown", NULL};
    return cli_choice("format", names, value, format, error);
}

static int run(int count, char **arguments)
{
    int format = FORMAT_TEXT;
    char **paths = cli_parse(&diff_verb, count, arguments, &format);
    if (!paths[0] || !paths[1] || paths[2])
        cli_usage_error(&diff_verb, "diff takes two runs, OLD and NEW");
    struct error error;
    struct job old = {0}, new = {0};
    bool ok = cli_load_job(paths[0], &old, &error) && cli_load_job(paths[1], &new, &error);
    if (ok) {
        struct diff diff;
        diff_build(&diff, &old, &new);
        if (format == FORMAT_JSON)
            render_diff_json(stdout, &diff);
        else
            render_diff_text(stdout, &diff, format == FORMAT_MARKDOWN);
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
        "usage: gpumem diff OLD NEW [--format=text|json|markdown]\n\n"
        "Says what changed between two runs: by source line, owner and kind of memory, and in handles, allocator\n"
        "settings and versions. Each run is a trace, a snapshot, or a saved JSON report. Lines match across edits\n"
        "that move them, and across checkouts.\n\n"
        "  --format=FORMAT  text (the default), json or markdown\n",
    .short_options = ":",
    .options = (const struct option[]){{"format", required_argument, NULL, 'f'}, HELP_OPTION, {0}},
    .take = take,
    .run = run,
};
