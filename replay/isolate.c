#include "replay/isolate.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/text.h"
#include "replay/plugin.h"

#define TIMEOUT_VARIABLE "GPUMEM_PLUGIN_TIMEOUT"
#define DEFAULT_TIMEOUT_S 10
#define POLL_MS 5

struct answer {
    bool given, succeeded;
    struct replay replay;
    struct error error;
    struct call_watch watch;
};

static bool load(const char *path, struct answer *answer)
{
    struct replay *replay = &answer->replay;
    // What it prints must not spoil our results.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    answer->watch.call = "its constructors";
    if (!plugin_load(path, &replay->spec.strategy, &answer->error))
        return false;
    replay->spec.watch = &answer->watch;
    snprintf(replay->strategy_name, sizeof replay->strategy_name, "%s", replay->spec.strategy->name);
    text_clean(replay->strategy_name);
    answer->watch.call = NULL;
    return true;
}

static _Noreturn void work(replay_task *task, const struct trace *original,
                           const struct replay_options *options, struct answer *answer)
{
    // An orphan would go on holding the GPU.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct trace *trace;
    answer->succeeded = trace_reopen(original, &trace, &answer->error) &&
                        (!plugin_is_path(options->strategy) || load(options->strategy, answer)) &&
                        task(trace, options, &answer->replay, &answer->error);
    answer->given = true;
    fflush(stdout);
    _exit(0);
}

// False where one call took too long. Counting polls, not time, spares a job that was suspended.
static bool wait_for(pid_t child, const struct call_watch *watch, double timeout_s, int *status)
{
    uint64_t seen = 0, polls = 0;
    for (pid_t ended; (ended = waitpid(child, status, timeout_s > 0 ? WNOHANG : 0)) <= 0;) {
        if (ended < 0 && errno != EINTR)
            break;
        polls = watch->call && watch->calls == seen ? polls + 1 : 0;
        seen = watch->calls;
        if ((double)polls * POLL_MS > timeout_s * 1000 && timeout_s > 0) {
            kill(child, SIGKILL);
            waitpid(child, status, 0);
            return false;
        }
        poll(NULL, 0, POLL_MS);
    }
    return true;
}

static bool blame_plugin(const char *path, const struct call_watch *watch, const char *what,
                         struct error *error)
{
    if (!watch->call)
        return FAIL(
            error,
            "the replay of the plug-in %s %s outside the plug-in's functions, which may have overwritten memory",
            path, what);
    if (!watch->requests)
        return FAIL(error, "the plug-in %s %s in %s", path, what, watch->call);
    return FAIL(error, "the plug-in %s %s in %s, at request %s", path, what, watch->call,
                count_text(watch->requests).text);
}

static bool read_timeout(double *seconds, struct error *error)
{
    const char *setting = getenv(TIMEOUT_VARIABLE);
    char *end = "";
    *seconds = setting && *setting ? strtod(setting, &end) : DEFAULT_TIMEOUT_S;
    return (!*end && *seconds >= 0) ||
           FAIL(error, TIMEOUT_VARIABLE " must be a number of seconds, not '%s'", setting);
}

static bool receive(pid_t child, const char *plugin, double timeout_s, const struct answer *answer,
                    struct error *error)
{
    char what[128];
    int status = 0;
    if (!wait_for(child, &answer->watch, timeout_s, &status))
        snprintf(what, sizeof what, "hung for %g s (" TIMEOUT_VARIABLE " sets the limit)", timeout_s);
    else if (WIFSIGNALED(status))
        snprintf(what, sizeof what, "crashed (%s)", strsignal(WTERMSIG(status)));
    else
        snprintf(what, sizeof what, "exited with status %d", WEXITSTATUS(status));
    if (answer->given) {
        *error = answer->error;
        text_clean(error->message);
        return answer->succeeded;
    }
    return plugin ? blame_plugin(plugin, &answer->watch, what, error)
                  : FAIL_MACHINE(error, "the replay on the GPU %s", what);
}

bool replay_isolated(replay_task *task, struct trace *trace, const struct replay_options *options,
                     struct replay *replay, struct error *error)
{
    const char *plugin = plugin_is_path(options->strategy) ? options->strategy : NULL;
    double timeout_s = 0;
    if (plugin && !read_timeout(&timeout_s, error))
        return false;
    struct answer *answer =
        mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot start the replay");
    answer->replay = *replay;
    fflush(stdout);
    pid_t child = fork();
    if (!child)
        work(task, trace, options, answer);
    bool ok = child > 0 ? receive(child, plugin, timeout_s, answer, error)
                        : FAIL_ERRNO(error, "cannot start the replay");
    if (ok) {
        // The child's spec points into the child.
        answer->replay.spec = replay->spec;
        *replay = answer->replay;
    }
    munmap(answer, sizeof *answer);
    return ok;
}
