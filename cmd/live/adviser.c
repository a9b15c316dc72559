#include "cmd/live/adviser.h"

#include <poll.h>
#include <stdio.h>

#include "cmd/cli.h"
#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/live/standing.h"

enum {
    SHORTEST_PAUSE_US = 1000000,
    // The pause after an examination is this many times its CPU time: beside a job that works, and beside one
    // that has failed and does nothing.
    PAUSE_BESIDE_WORK = 40,
    PAUSE_BESIDE_REST = 2,
    LEAST_RISE = 16 * MIB,
    MOST_VERDICTS = 3,
    // A scheduler waits for us at the end.
    PATIENCE_US = 10000000,
    // With no failure in sight, only a trace that is read in about a second is worth that wait.
    MOST_EVENTS_ON_SUSPICION = 1000000,
};

static const struct glance_finding *verdict_of(const struct glance *glance)
{
    const struct glance_finding *news = glance ? glance_news(glance, &(const struct gpu_glance *){0}) : NULL;
    return news && news->severity == SEVERITY_ERROR ? news : NULL;
}

// A progress bar, or pytest's dots, may have left the line unfinished.
static void interrupt_log(void)
{
    fputc('\n', stderr);
}

static void say_news(const struct glance *glance, int most_fixes)
{
    const struct gpu_glance *gpu;
    const struct glance_finding *news = glance_news(glance, &gpu);
    bool named = glance->gpu_count > 1 || gpu->rank >= 0;
    cli_say("%s: %s%s%s%s [%s]", severity_name(news->severity), named ? "on " : "", named ? gpu->name : "",
            named ? ", " : "", news->summary, news->kind);
    for (int i = 0; i < most_fixes && *news->fixes[i]; i++)
        cli_say("  %s: %s", i ? " or" : "fix", news->fixes[i]);
}

// Takes the glance. One with no verdict takes back the last, unless it could not tell.
static void update_verdict(struct adviser *adviser, struct glance *glance)
{
    bool has_verdict = verdict_of(glance);
    if (has_verdict || (!glance->error.fault && !glance_is_unsettled(glance))) {
        if (!has_verdict && adviser->told && adviser->verdicts <= MOST_VERDICTS) {
            interrupt_log();
            cli_say("the job has got over that failure");
        }
        free(adviser->told);
        adviser->told = has_verdict ? glance : NULL;
    }
    if (!has_verdict)
        free(glance);
}

static void take_answer(struct adviser *adviser, struct glance *glance)
{
    const struct glance_finding *verdict = verdict_of(glance), *told = verdict_of(adviser->told);
    if (verdict || (!glance->error.fault && !glance_is_unsettled(glance)))
        adviser->judged_failures = adviser->examined_failures;
    bool is_new = verdict && (!told || !text_equal(verdict->kind, told->kind) || verdict->line != told->line);
    if (is_new && ++adviser->verdicts <= MOST_VERDICTS) {
        interrupt_log();
        say_news(glance, GLANCE_FIXES);
        cli_say("the command is still running. More: gpumem report %s", text_shell_word(adviser->path).text);
    }
    if (!verdict && !adviser->warned && !glance->error.fault &&
        glance_news(glance, &(const struct gpu_glance *){0})) {
        interrupt_log();
        say_news(glance, 1);
        adviser->warned = true;
    }
    update_verdict(adviser, glance);
}

static int64_t pause_us(const struct adviser *adviser, int64_t times)
{
    return MAX(SHORTEST_PAUSE_US, times * adviser->running.cost_us);
}

// What comes and goes within a window leaves its floor alone.
static void feel_pulse(struct adviser *adviser, int64_t now_us)
{
    struct pulse *pulse = collector_pulse(adviser->collector);
    int64_t last_event = collector_catalog(adviser->collector)->run.last_event;
    if (last_event != adviser->last_event)
        adviser->moved_us = now_us;
    adviser->last_event = last_event;
    if (adviser->failures == adviser->judged_failures)
        adviser->failed_us = now_us;
    adviser->failures = pulse->failures;
    if (now_us - adviser->window_us < pause_us(adviser, PAUSE_BESIDE_WORK / 4))
        return;
    adviser->rose |= pulse->floor > adviser->floor && pulse->floor - adviser->lowest >= LEAST_RISE;
    adviser->lowest = MIN(adviser->lowest, pulse->floor);
    adviser->floor = pulse->floor;
    adviser->window_us = now_us;
    pulse->floor = pulse->held;
}

static bool is_due(const struct adviser *adviser, int64_t now_us)
{
    bool failed = adviser->failures != adviser->judged_failures &&
                  now_us - adviser->failed_us >= STANDING_US + COMMITTED_US;
    bool rests = failed && now_us - adviser->moved_us >= STANDING_US;
    return (failed || (adviser->rose && !adviser->warned)) &&
           now_us - adviser->ended_us >= pause_us(adviser, rests ? PAUSE_BESIDE_REST : PAUSE_BESIDE_WORK);
}

static bool begin(struct adviser *adviser)
{
    adviser->ended_us = clock_steady_us();
    adviser->examined_failures = adviser->failures;
    adviser->lowest = adviser->floor;
    adviser->rose = false;
    struct error error;
    return examination_start(&adviser->running, adviser->path, FOR_VERDICT,
                             adviser->caught_up_us - COMMITTED_US, &error);
}

void adviser_poll(struct adviser *adviser, bool idle)
{
    if (!adviser->path)
        return;
    int64_t now_us = clock_steady_us();
    adviser->caught_up_us = idle ? clock_now_us() : adviser->caught_up_us;
    feel_pulse(adviser, now_us);
    struct glance *glance = examination_answer(&adviser->running);
    if (glance) {
        adviser->ended_us = now_us;
        take_answer(adviser, glance);
    } else if (!adviser->running.pid && is_due(adviser, now_us)) {
        begin(adviser);
    }
}

void adviser_conclude(struct adviser *adviser)
{
    if (!adviser->path)
        return;
    const struct run *run = &collector_catalog(adviser->collector)->run;
    uint64_t failures = collector_pulse(adviser->collector)->failures;
    bool failed = adviser->told || failures > (run->exit_status ? 0 : adviser->judged_failures);
    bool suspect = run->exit_status && run->last_event && run->last_event <= MOST_EVENTS_ON_SUSPICION;
    examination_cancel(&adviser->running);
    if ((!failed && !suspect) || !begin(adviser))
        return;
    struct glance *glance;
    while (!(glance = examination_answer(&adviser->running)) &&
           clock_steady_us() - adviser->running.started_us < PATIENCE_US)
        poll(NULL, 0, 2);
    if (glance)
        update_verdict(adviser, glance);
    if (adviser->told)
        say_news(adviser->told, 1);
    else if (!glance && failed)
        cli_say("a request or a call failed on the GPU, and the trace is too long to find the cause now");
}

void adviser_free(struct adviser *adviser)
{
    examination_cancel(&adviser->running);
    free(adviser->told);
    adviser->told = NULL;
}
