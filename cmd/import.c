#include "trace/formats/import.h"

#include "cmd/cli.h"
#include "lib/containers.h"

static bool take(void *settings, int option, const char *value, struct error *error)
{
    *(const char **)settings = value;
    return true;
}

static int run(int count, char **arguments)
{
    const char *path = DEFAULT_TRACE;
    char **operands = cli_parse(&import_verb, count, arguments, &path);
    if (!operands[0] || operands[1])
        cli_usage_error(&import_verb, "import takes one file");
    struct error error;
    struct writer *writer;
    if (!import_file(operands[0], path, &writer, &error))
        return cli_fail(&error);
    const struct catalog *catalog = writer_catalog(writer);
    for (ptrdiff_t i = 1; i < arrlen(catalog->notes); i++)
        cli_say("note: %s", catalog->notes[i].text);
    cli_say_written(path, catalog);
    writer_close(writer);
    return EXIT_FINE;
}

const struct verb import_verb = {
    .name = "import",
    .summary = "make a trace from a PyTorch snapshot or profile, or an RMM log",
    .help =
        "usage: gpumem import FILE [-o TRACE]\n\n"
        "Makes a trace from a snapshot written by torch.cuda.memory._dump_snapshot(), the page that\n"
        "trace_plot makes of one, a Chrome trace of torch.profiler with profile_memory=True, or the CSV log\n"
        "of RMM's logging adaptor. The content decides which, and it may be packed with gzip, xz or zstd.\n"
        "Nothing in a pickle is run. The other verbs take these files too, and import them each time.\n\n"
        "  -o, --output=TRACE  where to write (default: trace.db); an older trace is kept as TRACE.old\n",
    .short_options = ":o:",
    .options = (const struct option[]){{"output", required_argument, NULL, 'o'}, HELP_OPTION, {0}},
    .take = take,
    .run = run,
};
