#include <poll.h>
#include <unistd.h>

#include "cmd/cli.h"
#include "lib/child.h"
#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/collector/collector.h"
#include "trace/collector/launchers.h"

enum {
    POLL_MS = 20,
    // How long CUDA processes get to end after the command has.
    GRACE_US = 5000000,
};

struct recording {
    const char *path;
    struct recording_modes modes;
    struct collector *collector;
    row_id last_note;
};

static bool take(void *settings, int option, const char *value, struct error *error)
{
    struct recording *recording = settings;
    recording->modes.access |= option == 'a';
    recording->modes.sync |= option == 's';
    recording->modes.jax_requests |= option == 'j';
    if (option != 'o')
        return true;
    recording->path = value;
    return *value || FAIL(error, "-o needs a file name");
}

static void say_new_notes(struct recording *recording)
{
    const struct catalog *catalog = collector_catalog(recording->collector);
    for (row_id id = recording->last_note + 1; id < arrlen(catalog->notes); recording->last_note = id++)
        if (!catalog_note_repeats(catalog, id))
            cli_say("warning: %s", catalog->notes[id].text);
}

static bool collect(struct recording *recording, struct error *error)
{
    if (!collector_publish(recording->collector, error))
        return false;
    int64_t deadline = INT64_MAX;
    for (bool idle = false;;) {
        if (deadline == INT64_MAX && child_wait(idle ? POLL_MS : 0))
            deadline = clock_now_us() + GRACE_US;
        if (!collector_poll(recording->collector, &idle, error))
            return false;
        say_new_notes(recording);
        if (deadline == INT64_MAX)
            continue;
        if (!collector_has_running(recording->collector) || clock_now_us() > deadline)
            return collector_finish(recording->collector, child_exit_status(), error);
        poll(NULL, 0, idle ? POLL_MS : 0);
    }
}

static void say_result(struct recording *recording)
{
    say_new_notes(recording);
    const struct catalog *catalog = collector_catalog(recording->collector);
    FOR_EACH (process, catalog->processes)
        if (process->lost_events)
            cli_say("warning: process %d lost %s events", process->pid,
                    count_text(process->lost_events).text);
    if (arrlen(catalog->processes) > 1)
        cli_say_written(recording->path, catalog);
    else
        cli_say("the command never used CUDA, so %s holds no events", recording->path);
}

// Whatever becomes of the recording, the command runs to its own end.
static void abandon(const char *cause)
{
    cli_say("recording has stopped, and the command runs on: %s", cause);
    while (!child_wait(WAIT_FOREVER))
        ;
}

static void out_of_memory(void)
{
    abandon("the host is out of memory");
    child_copy_signal();
    _exit(child_exit_status());
}

static int run(int count, char **arguments)
{
    struct recording recording = {.path = DEFAULT_TRACE};
    char **command = cli_parse(&record_verb, count, arguments, &recording);
    if (!*command)
        cli_usage_error(&record_verb, "name the command to record, as in: gpumem record -- python train.py");
    char line[4096] = "";
    for (char **word = command; *word; word++)
        text_append(line, sizeof line, "%s%s", word == command ? "" : " ", *word);

    struct error error;
    static char *path;
    if (!launcher_trace_path(recording.path, &path, &error))
        cli_usage_error(&record_verb, "%s", error.message);
    recording.path = path;
    char *advice = launcher_advice(command);
    if (advice)
        cli_say("warning: %s", advice);
    free(advice);
    if (!collector_start(recording.path, line, recording.modes, &recording.collector, &error))
        return cli_fail(&error);
    int status;
    if (!child_start(command, collector_environment(recording.collector), &status, &error)) {
        collector_close(recording.collector);
        cli_say("%s", error.message);
        return status;
    }
    heap_on_exhaustion(out_of_memory);
    if (collect(&recording, &error))
        say_result(&recording);
    else
        abandon(error.message);
    collector_close(recording.collector);
    child_copy_signal();
    return child_exit_status();
}

const struct verb record_verb = {
    .name = "record",
    .summary = "run a command and record its GPU memory",
    .help =
        "usage: gpumem record [-o TRACE] [--access] [--sync] [--jax-requests] -- COMMAND...\n\n"
        "Runs COMMAND unchanged and records it, with all its threads and child processes.\n"
        "Ends as COMMAND did.\n\n"
        "  -o, --output=TRACE  where to write (default: trace.db); an older trace is kept as TRACE.old\n"
        "                      %h is the host, %p the pid, %r the rank, and %j the job and its restart count;\n"
        "                      under srun or mpirun each rank gets a file of its own: trace.0.db, ...\n"
        "  --access            also record the pointers that each launch and copy uses, to find stale ones; slow\n"
        "  --sync              wait after each launch, so that a fault on the GPU is pinned on its kernel; slow\n"
        "  --jax-requests      show each of JAX's requests, by changing JAX's allocator\n",
    .short_options = "+:o:",
    .options = (const struct option[]){{"output", required_argument, NULL, 'o'},
                                       {"access", no_argument, NULL, 'a'},
                                       {"sync", no_argument, NULL, 's'},
                                       {"jax-requests", no_argument, NULL, 'j'},
                                       HELP_OPTION,
                                       {0}},
    .take = take,
    .run = run,
};
