#include "replay/replay.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/conditions.h"
#include "cmd/open.h"
#include "cmd/progress_line.h"
#include "lib/heap.h"
#include "lib/text.h"
#include "replay/plugin.h"
#include "replay/unknowns.h"
#include "report/render/render.h"

struct settings {
    struct replay_options options;
    bool json;
    char *pasted; // the value of PyTorch's variable, where --config has that whole line
};

// Takes the line as `tune` prints it, or as it stands in a script. Null for any other text.
static char *pasted_settings(const char *line)
{
    static const char *const variables[] = {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", NULL};
    line += strspn(line, " \t");
    if (text_starts(line, "export ") || text_starts(line, "unset "))
        line = strchr(line, ' ') + strspn(strchr(line, ' '), " ");
    if (!text_starts_any(line, variables))
        return NULL;
    const char *value = line + strcspn(line, "=");
    value += strspn(value, "=\"'");
    return heap_format("%.*s", (int)strcspn(value, "\"'"), value);
}

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    struct replay_options *options = &settings->options;
    const struct gpumem_strategy *strategy;
    switch (option) {
    case 's':
        options->strategy = value;
        return plugin_is_path(value) || strategy_named(value, &strategy, error);
    case 'c':
        free(settings->pasted);
        settings->pasted = pasted_settings(value);
        options->config = settings->pasted ? settings->pasted : value;
        return true;
    case 'l':
        return cli_size(value, &options->pool_limit, error);
    case 'H':
        return size_parse(value, &options->headroom, error);
    case 'R':
        options->retry_outside = true;
        return true;
    case '1':
        options->one_stream = true;
        return true;
    case 'f':
        return cli_format(value, &settings->json, error);
    default:
        return cli_condition(options, option, value, error);
    }
}

// Of a job's traces, only the best so far stays open. Where none will do, the first is left to say why.
static bool open_chosen(char **paths, const struct replay_options *options, struct trace **chosen,
                        struct error *error)
{
    struct nominee best = {0}, next;
    if (!cli_open_trace(*paths, chosen, error))
        return false;
    if (!paths[1])
        return true;
    bool ok = replay_nominate(*chosen, options, &best, error);
    for (struct trace *trace; ok && *++paths && (ok = cli_open_trace(*paths, &trace, error));) {
        ok = replay_nominate(trace, options, &next, error);
        bool wins = ok && nominee_comes_first(&next, &best);
        trace_close(wins ? *chosen : trace);
        if (wins) {
            *chosen = trace;
            best = next;
        }
    }
    if (ok && !best.pool && (options->rank >= 0 || options->gpu >= 0))
        ok = FAIL(
            error,
            "none of the traces has such a rank, GPU or pool; `gpumem report` on them lists what they have");
    if (!ok)
        trace_close(*chosen);
    else if (best.pool)
        cli_say("replaying %s", trace_path(*chosen));
    return ok;
}

// Another allocator owes nothing to the recorded one's release or settings.
static bool find_unknowns(struct trace *trace, struct replay *replay, struct error *error)
{
    const struct gpumem_strategy *recorded, *replayed = replay->spec.strategy;
    const struct pool *pool = &trace_catalog(trace)->pools[replay->spec.pool];
    return !replayed || !strategy_named(pool->strategy, &recorded, error) ||
           recorded->settings != replayed->settings ||
           unknowns_find(trace, replay->spec.pool, &replay->unknowns, error);
}

static int run(int count, char **arguments)
{
    struct settings settings = {.options = {.rank = -1, .gpu = -1}};
    char **paths = cli_trace_operands(&replay_verb, cli_parse(&replay_verb, count, arguments, &settings));
    // The variable's new value takes the place of the recorded one.
    if (settings.pasted && !settings.options.strategy)
        settings.options.strategy = caching_strategy.name;
    struct error error;
    struct trace *trace;
    if (!open_chosen(paths, &settings.options, &trace, &error)) {
        free(settings.pasted);
        return cli_fail(&error);
    }
    struct replay replay;
    bool ok = replay_run(trace, &settings.options, &replay, &error) && find_unknowns(trace, &replay, &error);
    progress_line_stop();
    if (ok)
        (settings.json ? render_replay_json : render_replay_text)(stdout, trace_catalog(trace), &replay);
    unknowns_free(&replay.unknowns);
    free(settings.pasted);
    trace_close(trace);
    if (!ok)
        return cli_fail(&error);
    return replay.result.outcome == OUTCOME_OK ? EXIT_FINE : EXIT_FAILED;
}

// Strategies that share their settings are listed next to each other.
static void list_strategies(void)
{
    puts("\nStrategies and their settings:");
    for (const struct gpumem_strategy *const *strategy = strategies; *strategy; strategy++) {
        printf("  %-11s %s\n", (*strategy)->name, (*strategy)->summary);
        if (strategy[1] && strategy[1]->settings == (*strategy)->settings)
            continue;
        for (const struct gpumem_setting *setting = (*strategy)->settings; setting && setting->key; setting++)
            printf("      %-29s %s\n", setting->key, setting->help);
    }
}

const struct verb replay_verb = {
    .name = "replay",
    .summary = "try a trace under another allocator or a smaller GPU",
    .help =
        "usage: gpumem replay [TRACE...] [OPTIONS]\n\n"
        "Sends the requests of TRACE (default: trace.db) to an allocator, and sets the result beside the\n"
        "recorded run. Of a job's several traces, it takes one rank's. Exits 1 where the replay ends in a failure.\n\n"
        "  --strategy=NAME         start from this strategy's defaults (default: the recorded allocator and settings)\n"
        "  --strategy=PLUGIN.so    a strategy of your own, or on a GPU a pluggable allocator for PyTorch\n"
        "  --config=KEY:VALUE,...  its settings, written as in PYTORCH_CUDA_ALLOC_CONF; or the whole line that tune prints\n"
        "  --device=DEVICE         sim, cuda, cuda:N, or auto (the default): an idle GPU that is large enough, else sim\n"
        "  --capacity=SIZE         the size of the whole GPU, such as 24GiB (default: the recorded one)\n"
        "  --pool-limit=SIZE       a cap on the pool alone (default: the recorded one)\n"
        "  --headroom=SIZE         keep this much free, out of the pool's reach\n"
        "  --retry-outside         where a call outside the pool finds no memory, release the pool's idle memory and retry\n"
        "  --one-stream            as if every request came on one stream\n"
        "  --rank=N, --gpu=N       which process and GPU (default: the one that failed first, or peaked highest);\n"
        "                          a GPU may also be named by the start of its UUID\n"
        "  --pool=NAME             which of several pools there: pytorch, cupy, rmm, jax, tensorflow or julia\n"
        "  --format=FORMAT         text (the default) or json\n",
    .more_help = list_strategies,
    .short_options = ":",
    .options =
        (const struct option[]){
            {"strategy", required_argument, NULL, 's'},
            {"config", required_argument, NULL, 'c'},
            CONDITION_OPTIONS,
            {"pool-limit", required_argument, NULL, 'l'},
            {"headroom", required_argument, NULL, 'H'},
            {"retry-outside", no_argument, NULL, 'R'},
            {"one-stream", no_argument, NULL, '1'},
            {"format", required_argument, NULL, 'f'},
            HELP_OPTION,
            {0},
        },
    .take = take,
    .run = run,
};
