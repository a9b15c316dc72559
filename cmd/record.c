#include <poll.h>
#include <unistd.h>

#include "cmd/child.h"
#include "cmd/cli.h"
#include "cmd/live/adviser.h"
#include "cmd/progress_line.h"
#include "cmd/resume.h"
#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/collector/collector.h"
#include "trace/collector/launchers.h"
#include "trace/collector/older_trace.h"
#include "trace/model/rescues.h"
#include "trace/spool/injection.h"

enum {
    POLL_MS = 20,
    // How long CUDA processes get to end after the command has.
    GRACE_US = 5000000,
    RETRY_MS = 1000,
    // A reader's lock or a full disk often passes, and is then not worth a word.
    QUIET_US = 4000000,
    // With a framework's id, the option that shows each of its requests.
    REQUESTS_OF = 256,
};

struct recording {
    const char *path;
    struct recording_modes modes;
    uint64_t most_bytes;
    struct collector *collector;
    bool quiet;
    struct adviser adviser;
    row_id last_note;
    bool warned; // of a failure that has not passed since
};

static bool take(void *settings, int option, const char *value, struct error *error)
{
    struct recording *recording = settings;
    recording->modes.access |= option == 'a';
    recording->modes.sync |= option == 's';
    recording->modes.no_labels |= option == 'l';
    recording->quiet |= option == 'q';
    if (option >= REQUESTS_OF)
        recording->modes.requests[option - REQUESTS_OF] = true;
    if (option == 'o')
        recording->path = value;
    if (option == 'r') {
        recording->modes.rescue = true;
        recording->modes.reserve = RESERVE_DEFAULT;
        return !value || size_parse(value, &recording->modes.reserve, error);
    }
    return option != 'm' || size_parse(value, &recording->most_bytes, error);
}

static void warn_of_obstacles(char **command)
{
    char *advice = launcher_advice(command);
    if (advice)
        cli_say("warning: %s", advice);
    free(advice);
    const char *tool = injection_rival();
    if (tool)
        cli_say(
            "warning: CUDA loads one tool, so %s will not see this command. Run the two one after the other",
            tool);
}

static void say_new_notes(struct recording *recording)
{
    const struct catalog *catalog = collector_catalog(recording->collector);
    for (row_id id = recording->last_note + 1; id < arrlen(catalog->notes); recording->last_note = id++)
        if (!catalog_note_repeats(catalog, id))
            cli_say("warning: %s", catalog->notes[id].text);
    for (char *line; (line = collector_next_rescue(recording->collector)); free(line))
        cli_say("%s", line);
}

static void say_unfinished(const char *cause)
{
    cli_say(
        "warning: the trace is not finished: %s. The command is not affected, and the next gpumem command "
        "recovers what the spool beside the trace has kept",
        cause);
}

// A trace that cannot be written now is tried again for as long as the command runs.
static void follow_command(struct recording *recording)
{
    struct error error;
    int64_t worked_us = clock_now_us();
    for (int pause = 0; !child_wait(pause);) {
        bool idle, ok = collector_poll(recording->collector, &idle, &error);
        say_new_notes(recording);
        if (ok)
            adviser_poll(&recording->adviser, idle);
        worked_us = ok ? clock_now_us() : worked_us;
        bool lasting = !ok && clock_now_us() - worked_us >= QUIET_US;
        if (lasting && !recording->warned)
            say_unfinished(error.message);
        recording->warned = lasting;
        pause = !ok ? RETRY_MS : idle ? POLL_MS : 0;
    }
}

static bool collect(struct recording *recording, struct error *error)
{
    if (!collector_publish(recording->collector, error))
        return false;
    follow_command(recording);
    progress_line_start(record_verb.name, PROGRESS_DELAY_US);
    progress_line_stage("finishing the trace", 0, 0);
    int64_t deadline = clock_now_us() + GRACE_US;
    for (bool idle; collector_has_running(recording->collector) && clock_now_us() < deadline;)
        poll(NULL, 0, collector_poll(recording->collector, &idle, error) && !idle ? 0 : POLL_MS);
    if (arrlen(collector_catalog(recording->collector)->processes) == 1 && child_left_others())
        collector_note_unseen_children(recording->collector);
    return collector_finish(recording->collector, child_exit_status(), error);
}

static void say_result(struct recording *recording)
{
    say_new_notes(recording);
    adviser_conclude(&recording->adviser);
    const struct catalog *catalog = collector_catalog(recording->collector);
    if (arrlen(catalog->processes) > 1 || !catalog_complete(catalog))
        cli_say_written(recording->path, catalog);
    else
        cli_say("the command never used CUDA, so %s holds no events", recording->path);
}

// Whatever becomes of the recording, the command runs to its own end.
static void await_command(void)
{
    while (!child_wait(WAIT_FOREVER))
        ;
}

static void out_of_memory(void)
{
    say_unfinished("the host is out of memory");
    await_command();
    child_copy_signal();
    _exit(child_exit_status());
}

// A job may have waited hours for its turn, and a disk is no reason to lose that.
static int run_unrecorded(char **command, const char *path, struct error *error)
{
    cli_say("warning: the command runs unrecorded: %s", error->message);
    // An older trace must not pass for this run's.
    if (access(path, F_OK) == 0 && !(older_trace_make_way(path, error) && file_set_aside(path, error)))
        cli_say("warning: %s is from an earlier run", path);
    int status = child_replace_us(command, error);
    cli_say("%s", error->message);
    return status;
}

static int run(int count, char **arguments)
{
    struct recording recording = {.path = DEFAULT_TRACE, .most_bytes = 2 * GIB};
    char **command = cli_parse(&record_verb, count, arguments, &recording);
    if (!*command)
        cli_usage_error(&record_verb, "name the command to record, as in: gpumem record -- python train.py");
    char line[4096] = "";
    for (char **word = command; *word; word++)
        text_append(line, sizeof line, "%s%s", word == command ? "" : " ", *word);
    // As in the program of `python -c`. Other control characters become '?'.
    for (char *gap = line; (gap = strpbrk(gap, "\t\n"));)
        *gap = ' ';

    struct error error;
    static char *path;
    if (!launcher_trace_path(recording.path, &path, &error))
        cli_usage_error(&record_verb, "%s", error.message);
    recording.path = path;
    child_prepare();
    warn_of_obstacles(command);
    cli_resume(path, NULL);
    // The terminal is the command's for as long as it runs.
    progress_line_stop();
    if (!collector_start(recording.path, line, recording.modes, recording.most_bytes, &recording.collector,
                         &error))
        return error.fault == FAULT_MACHINE ? run_unrecorded(command, path, &error) : cli_fail(&error);
    int status;
    if (!child_start(command, collector_environment(recording.collector), &status, &error)) {
        collector_close(recording.collector);
        cli_say("%s", error.message);
        return status;
    }
    heap_on_exhaustion(out_of_memory);
    recording.adviser = (struct adviser){recording.quiet ? NULL : path, recording.collector};
    if (collect(&recording, &error))
        say_result(&recording);
    else if (!recording.warned)
        say_unfinished(error.message);
    progress_line_stop();
    adviser_free(&recording.adviser);
    await_command();
    collector_close(recording.collector);
    child_copy_signal();
    return child_exit_status();
}

const struct verb record_verb = {
    .name = "record",
    .summary = "run a command and record its GPU memory",
    .help =
        "usage: gpumem record [-o TRACE] [--access] [--sync] [--jax-requests] [--no-labels]\n"
        "                     [--rescue[=SIZE]] [--max-size=SIZE] [--quiet] -- COMMAND...\n\n"
        "Runs COMMAND unchanged and records it, with all its threads and child processes.\n"
        "Ends as COMMAND did.\n\n"
        "  -o, --output=TRACE  where to write (default: trace.db); an older trace is kept as TRACE.old\n"
        "                      %h is the host, %p the pid, %r the rank, and %j the job and its restart count;\n"
        "                      under srun or mpirun each rank gets a file of its own: trace.0.db, ...\n"
        "  --access            also record the pointers that each launch and copy uses, to find stale ones; slow\n"
        "  --sync              wait after each launch, so that a fault on the GPU is pinned on its kernel; slow\n"
        "  --jax-requests      show each of JAX's requests, changing JAX's allocator if it must\n"
        "  --no-labels         do not record what each tensor is, or what keeps it alive\n"
        "  --rescue[=SIZE]     retry a call that finds no GPU memory; it gets the pools' idle memory,\n"
        "                      and then a reserve of SIZE (default: 1GiB)\n"
        "  --max-size=SIZE     keep the trace within SIZE by thinning its oldest history (default: 2GiB; 0: no limit)\n"
        "  -q, --quiet         do not print the cause of a failure, or warn of growth\n",
    .short_options = "+:o:q",
    .options = (const struct option[]){{"output", required_argument, NULL, 'o'},
                                       {"access", no_argument, NULL, 'a'},
                                       {"no-labels", no_argument, NULL, 'l'},
                                       {"sync", no_argument, NULL, 's'},
                                       {"jax-requests", no_argument, NULL, REQUESTS_OF + FRAMEWORK_JAX},
                                       {"rescue", optional_argument, NULL, 'r'},
                                       {"max-size", required_argument, NULL, 'm'},
                                       {"quiet", no_argument, NULL, 'q'},
                                       HELP_OPTION,
                                       {0}},
    .take = take,
    .run = run,
};
