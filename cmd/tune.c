#include "report/render/tune.h"
#include "cmd/conditions.h"
#include "cmd/open.h"
#include "cmd/progress_line.h"
#include "lib/containers.h"

struct settings {
    struct replay_options options;
    bool json;
};

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    return option == 'f' ? cli_format(value, &settings->json, error)
                         : cli_condition(&settings->options, option, value, error);
}

static int tune(struct trace **traces, const struct settings *settings)
{
    progress_line_start(tune_verb.name, 0);
    struct error error;
    struct tune_report report;
    bool ok = tune_report_build(traces, &settings->options, progress_line_stage, &report, &error);
    progress_line_stop();
    if (ok)
        (settings->json ? render_tune_json : render_tune_text)(stdout, &report);
    int status = !ok ? cli_fail(&error) : report.verdict == TUNE_NO_HELP ? EXIT_FAILED : EXIT_FINE;
    tune_report_free(&report);
    return status;
}

static int run(int count, char **arguments)
{
    struct settings settings = {.options = {.rank = -1, .gpu = -1}};
    char **paths = cli_trace_operands(&tune_verb, cli_parse(&tune_verb, count, arguments, &settings));
    struct error error;
    struct trace **traces = NULL, *opened;
    for (; *paths && cli_open_trace(*paths, &opened, &error); paths++) {
        if (traces)
            trace_rest(arrlast(traces));
        arrput(traces, opened);
    }
    int status = *paths ? cli_fail(&error) : tune(traces, &settings);
    FOR_EACH (trace, traces)
        trace_close(*trace);
    arrfree(traces);
    return status;
}

const struct verb tune_verb = {
    .name = "tune",
    .summary = "find the allocator setting that suits a trace best",
    .help =
        "usage: gpumem tune [TRACE...] [OPTIONS]\n\n"
        "Simulates TRACE (default: trace.db; or a PyTorch snapshot, or an RMM log) under every allocator and\n"
        "setting. Prints the line to paste, and the smallest GPU that the job fits. Exits 1 where no setting fits.\n"
        "Several traces are the ranks of one job, and the winner is checked on each.\n\n"
        "  --capacity=SIZE    the size of the whole GPU, such as 24GiB (default: the recorded one)\n"
        "  --device=DEVICE    where to check the winner: auto (the default) for any idle GPU, cuda, cuda:N, or sim\n"
        "  --rank=N, --gpu=N  which process and GPU (default: the one that failed first, or peaked highest)\n"
        "  --pool=NAME        which of several pools there: pytorch, cupy, rmm, jax, tensorflow or julia\n"
        "  --format=FORMAT    text (the default) or json\n",
    .short_options = ":",
    .options =
        (const struct option[]){
            CONDITION_OPTIONS, {"format", required_argument, NULL, 'f'}, HELP_OPTION, {0}},
    .take = take,
    .run = run,
};
