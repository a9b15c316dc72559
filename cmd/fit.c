#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "cmd/cli.h"
#include "cmd/fit/runs.h"
#include "cmd/open.h"
#include "cmd/progress_line.h"
#include "lib/containers.h"
#include "lib/text.h"
#include "report/render/fit.h"

struct settings {
    struct search search;
    uint64_t predict;
    bool json;
};

// Reads up to `stop` or the end of the text, and moves past it.
static bool read_size(const char **text, char stop, uint64_t *size, struct error *error)
{
    char *end;
    const char *start = *text;
    *size = strtoull(start, &end, 10);
    *text = end + (*end != '\0');
    return (isdigit((unsigned char)*start) && (!*end || *end == stop) && *size && *size <= FIT_SIZE_LIMIT) ||
           FAIL(error, "'%.*s' is not a whole number from 1 up", (int)strcspn(start, (char[]){stop, '\0'}),
                start);
}

static int smallest_first(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool take_sizes(uint64_t **sizes, const char *value, struct error *error)
{
    do {
        if (!read_size(&value, ',', arraddnptr(*sizes, 1), error))
            return false;
        value += strspn(value, " ");
    } while (*value);
    ARRAY_SORT(*sizes, smallest_first);
    return true;
}

static bool take(void *context, int option, const char *value, struct error *error)
{
    struct settings *settings = context;
    struct fit_question *question = &settings->search.question;
    switch (option) {
    case 'C':
        return cli_size(value, &question->conditions.capacity, error);
    case 'L':
        return cli_size(value, &question->conditions.pool_limit, error);
    case 's':
        return take_sizes(&settings->search.first_sizes, value, error);
    case 'm':
        return read_size(&value, '\0', &question->multiple, error);
    case 'p':
        return read_size(&value, '\0', &settings->predict, error);
    case 'n':
        settings->search.confirms = false;
        return true;
    default:
        return cli_format(value, &settings->json, error);
    }
}

static bool open_traces(char **operands, struct search *search, struct error *error)
{
    if (search->first_sizes)
        cli_usage_error(&fit_verb,
                        "--sizes is for a command; each trace has its size before it, as in 4=trace.db");
    for (char **operand = operands; *operand; operand++) {
        const char *path = *operand;
        struct sized_trace sized;
        if (!read_size(&path, '=', &sized.size, error) || !*path)
            cli_usage_error(&fit_verb, "'%s' is no N=TRACE, such as 4=trace.db; a command comes after --",
                            *operand);
        if (!cli_open_trace(path, &sized.trace, error))
            return false;
        arrput(search->traces, sized);
    }
    FOR_EACH (other, search->traces)
        if (other->size != search->traces->size)
            return true;
    cli_usage_error(&fit_verb, "fit needs traces of two sizes or more, as in: gpumem fit 2=a.db 4=b.db");
}

static bool has_mark(char *const *words)
{
    while (*words && !text_has(*words, SIZE_MARK))
        words++;
    return *words;
}

static bool run_command(char **command, struct search *search, struct error *error)
{
    if (!has_mark(command))
        cli_usage_error(
            &fit_verb,
            "the command has no {} to stand for the size, as in: gpumem fit -- python train.py --batch {}");
    FOR_EACH (size, search->first_sizes)
        if (*size % search->question.multiple)
            cli_usage_error(&fit_verb, "--sizes has %" PRIu64 ", which is no multiple of %" PRIu64, *size,
                            search->question.multiple);
    return runs_make(command, search, error);
}

static int answer(const struct settings *settings)
{
    struct error error;
    struct fit_report report;
    bool ok = fit_report_build(&settings->search, settings->predict, &report, &error);
    progress_line_stop();
    if (ok)
        (settings->json ? render_fit_json : render_fit_text)(stdout, &report);
    bool fits = report.verdict == FIT_FOUND || report.verdict == FIT_UNBOUNDED;
    fit_report_free(&report);
    return !ok ? cli_fail(&error) : fits ? EXIT_FINE : EXIT_FAILED;
}

static int run(int count, char **arguments)
{
    struct settings settings = {.search = {.question.multiple = 1, .confirms = true}};
    struct search *search = &settings.search;
    // Options may follow the traces, but all after "--" is the command's.
    int own = 1;
    while (own < count && !text_equal(arguments[own], "--"))
        own++;
    char **command = own < count ? arguments + own + 1 : NULL;
    arguments[own] = NULL;
    char **operands = cli_parse(&fit_verb, own, arguments, &settings);
    if (command && *operands)
        cli_usage_error(&fit_verb, "fit takes traces or a command, but got both '%s' and --", *operands);
    struct error error;
    bool ok = command ? run_command(command, search, &error) : open_traces(operands, search, &error);
    int status = ok ? answer(&settings) : cli_fail(&error);
    FOR_EACH (sized, search->traces)
        trace_close(sized->trace);
    arrfree(search->traces);
    arrfree(search->runs);
    arrfree(search->first_sizes);
    return status;
}

const struct verb fit_verb = {
    .name = "fit",
    .summary = "find the largest batch or length that fits",
    .help =
        "usage: gpumem fit [OPTIONS] -- COMMAND...\n"
        "       gpumem fit [OPTIONS] N=TRACE N=TRACE...\n\n"
        "Finds the largest size at which a job fits, from a few small runs. Exits 1 where no size fits.\n"
        "{} in COMMAND stands for the size. It runs several times, and is killed each time once its steps have settled.\n"
        "With traces or snapshots, each with its size N, it needs no GPU. Those of one size are the ranks of one job.\n\n"
        "  --capacity=SIZE    the size of the whole GPU, such as 24GiB (default: the recorded one)\n"
        "  --pool-limit=SIZE  the most that the pool may reserve (default: the job's own limit)\n"
        "  --multiple=N       keep to multiples of N\n"
        "  --sizes=A,B,C      the sizes to run first (default: 2 and 4)\n"
        "  --no-confirm       run only small sizes, and not the answer\n"
        "  --predict=N        also give the peaks at size N\n"
        "  --format=FORMAT    text (the default) or json\n",
    .short_options = ":",
    .options = (const struct option[]){{"capacity", required_argument, NULL, 'C'},
                                       {"pool-limit", required_argument, NULL, 'L'},
                                       {"multiple", required_argument, NULL, 'm'},
                                       {"sizes", required_argument, NULL, 's'},
                                       {"no-confirm", no_argument, NULL, 'n'},
                                       {"predict", required_argument, NULL, 'p'},
                                       {"format", required_argument, NULL, 'f'},
                                       HELP_OPTION,
                                       {0}},
    .take = take,
    .run = run,
};
