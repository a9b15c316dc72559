#include "cmd/fit/runs.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cmd/child.h"
#include "cmd/cli.h"
#include "cmd/fit/process_tree.h"
#include "cmd/progress_line.h"
#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/text.h"
#include "replay/replay.h"
#include "report/fit_report.h"
#include "report/fit_steps.h"
#include "trace/collector/collector.h"
#include "trace/store/temporary.h"

enum {
    POLL_MS = 20,
    LOOK_INTERVAL_US = 250000,
    MOST_OUTPUT_SHOWN = 16384,
};

struct command_run {
    uint64_t size;
    int number;
    char *path, **words;
    FILE *output;
    struct collector *collector;
    struct fit_steps steps;
    int64_t started_us;
    int exit_status; // 0 where we stopped it
    bool stopped;
};

static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static volatile sig_atomic_t ending;

static void note_ending(int number)
{
    ending = number;
}

static char **words_at(char *const *command, uint64_t size)
{
    char **words = NULL;
    for (; *command; command++) {
        char *word = heap_copy(*command);
        for (const char *mark; (mark = strstr(word, SIZE_MARK));) {
            char *filled =
                heap_format("%.*s%" PRIu64 "%s", (int)(mark - word), word, size, mark + strlen(SIZE_MARK));
            free(word);
            word = filled;
        }
        arrput(words, word);
    }
    arrput(words, NULL);
    return words;
}

static double seconds_of(const struct command_run *run)
{
    return (double)(clock_now_us() - run->started_us) / 1e6;
}

static bool look(struct command_run *run, struct error *error)
{
    struct trace *trace;
    if (!trace_open(run->path, &trace, error))
        return false;
    bool ok = fit_steps_read(trace, &run->steps, error);
    trace_close(trace);
    char stage[128] = "";
    text_append(stage, sizeof stage, "run %d, size %" PRIu64 ": %s steps, %s", run->number, run->size,
                count_text(run->steps.turns).text, size_text(run->steps.peak).text);
    progress_line_stage(stage, 0, 0);
    return ok;
}

// Looking reads the whole trace, so it gets a quarter of the time at most.
static bool watch(struct command_run *run, pid_t pid, struct error *error)
{
    for (int64_t due_us = 0; !ending && !process_tree_ended(pid, &run->exit_status);) {
        bool idle;
        if (!collector_poll(run->collector, &idle, error))
            return false;
        int64_t now_us = clock_now_us();
        if (now_us >= due_us) {
            if (!look(run, error))
                return false;
            due_us = clock_now_us() + MAX(3 * (clock_now_us() - now_us), LOOK_INTERVAL_US);
        }
        if ((run->stopped = run->steps.enough))
            break;
        poll(NULL, 0, idle ? POLL_MS : 0);
    }
    return true;
}

static bool record(struct command_run *run, struct error *error)
{
    struct recording_modes modes = {0};
    for (enum framework_id id = 0; id < FRAMEWORK_COUNT; id++)
        modes.requests[id] = frameworks[id].requests_flag;
    if (!temporary_file(&run->output, error) ||
        !collector_start(run->path, *run->words, modes, 0, &run->collector, error))
        return false;
    pid_t pid;
    bool ok = process_tree_start(run->words, collector_environment(run->collector), fileno(run->output), &pid,
                                 error) &&
              collector_publish(run->collector, error) && watch(run, pid, error);
    process_tree_kill();
    ok = ok && collector_finish(run->collector, run->exit_status, error);
    collector_close(run->collector);
    progress_line_stage(NULL, 0, 0);
    return ok;
}

static void show_output(FILE *output)
{
    progress_line_stop();
    if (fseek(output, -MOST_OUTPUT_SHOWN, SEEK_END) != 0)
        fseek(output, 0, SEEK_SET);
    int last = '\n';
    for (int letter; (letter = getc(output)) != EOF; last = letter)
        fputc(letter, stderr);
    fputs(last == '\n' ? "" : "\n", stderr);
}

static bool judge(struct command_run *run, struct trace *trace, struct search *search, struct error *error)
{
    struct replay replay = {0};
    bool usable = replay_choose_pool(trace, &(struct replay_options){.rank = -1, .gpu = -1}, &replay, error);
    struct search_run result = {run->size, usable && replay.recording_failed};
    if (!result.failed && (run->exit_status || !usable))
        show_output(run->output);
    if (!result.failed && run->exit_status)
        return FAIL(error,
                    "the run at size %" PRIu64 " ended with status %d, and not for want of GPU memory%s",
                    run->size, run->exit_status,
                    search->runs ? "" : ". If the job needs larger sizes, give --sizes or --multiple");
    struct finding leak = {0};
    if (!usable || !fit_find_leak(trace, &leak, error))
        return false;
    result.leaks = leak.kind;
    finding_free(&leak);
    arrput(search->runs, result);
    char outcome[96] = "";
    text_append(outcome, sizeof outcome, result.failed ? "ran out of memory" : "%s reserved",
                size_text(trace_catalog(trace)->pools[replay.spec.pool].peak.reserved).text);
    if (run->stopped)
        text_append(outcome, sizeof outcome, "; stopped after %s steps", count_text(run->steps.turns).text);
    cli_say("run %d, size %" PRIu64 ": %s (%.1f s)", run->number, run->size, outcome, seconds_of(run));
    return true;
}

static bool run_once(char *const *command, uint64_t size, struct search *search, struct error *error)
{
    char *folder;
    if (!temporary_folder(&folder, error))
        return false;
    struct command_run run = {size, (int)arrlen(search->runs) + 1, heap_format("%s/trace.db", folder),
                              words_at(command, size), .started_us = clock_now_us()};
    // The command has a session of its own, so nobody else will end it.
    struct sigaction before[COUNT_OF(endings)];
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (sigaction(endings[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
            sigaction(endings[i], &(struct sigaction){.sa_handler = note_ending, .sa_flags = SA_RESTART},
                      NULL);
    char *name = heap_format("the run at size %" PRIu64, size);
    struct sized_trace sized = {size};
    bool ok = record(&run, error) && trace_open_copy(run.path, name, &sized.trace, error);
    folder_remove(folder);
    temporary_folder_remove(folder);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaction(endings[i], &before[i], NULL);
    if (ending)
        raise(ending);
    if (ok)
        arrput(search->traces, sized);
    ok = ok && judge(&run, sized.trace, search, error);
    if (run.output)
        fclose(run.output);
    FOR_EACH (word, run.words)
        free(*word);
    arrfree(run.words);
    free(run.path);
    free(name);
    return ok;
}

bool runs_make(char *const *command, struct search *search, struct error *error)
{
    child_prepare();
    setenv("GPUMEM_FIT", "1", true);
    cli_say(
        "the command will run several times with GPUMEM_FIT=1, and be killed each time once its steps have "
        "settled. It should write to a scratch folder");
    for (uint64_t size; search_next(search, &size, error);) {
        if (!size)
            return true;
        if (!run_once(command, size, search, error))
            return false;
    }
    return false;
}
