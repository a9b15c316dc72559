#include "cmd/live/adviser.h"

#include <poll.h>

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
    // The collector has committed what it took so long ago.
    COMMITTED_US = 600000,
    MOST_VERDICTS = 3,
    // A scheduler waits for us at the end.
    PATIENCE_US = 10000000,
    // With no failure in sight, only a trace that is read in about a second is worth that wait.
    MOST_EVENTS_ON_SUSPICION = 1000000,
    KEY = 0,
    SUMMARY,
    FIX,
};

static void say_lines(const struct examination *examination, ptrdiff_t last)
{
    for (ptrdiff_t i = SUMMARY; i <= last && i < arrlen(examination->lines); i++)
        cli_say("%s", examination->lines[i]);
}

static void keep_verdict(struct adviser *adviser)
{
    examination_free(&adviser->told);
    adviser->told = adviser->running;
    adviser->running = (struct examination){0};
}

static bool has_verdict(const struct examination *examination)
{
    return examination->outcome == EXAMINED_ERROR && examination->lines;
}

static void retract(struct adviser *adviser)
{
    if (adviser->told.lines && adviser->verdicts <= MOST_VERDICTS)
        cli_say("the job has got over that failure");
    examination_free(&adviser->told);
}

static void take_answer(struct adviser *adviser)
{
    const struct examination *answer = &adviser->running;
    if (answer->outcome != EXAMINED_UNSETTLED)
        adviser->judged_failures = adviser->examined_failures;
    if (answer->outcome == EXAMINED_FINE || answer->outcome == EXAMINED_GROWTH)
        retract(adviser);
    if (answer->outcome == EXAMINED_GROWTH && !adviser->warned) {
        say_lines(answer, PTRDIFF_MAX);
        adviser->warned = true;
    }
    if (has_verdict(answer)) {
        bool is_new = !adviser->told.lines || !text_equal(answer->lines[KEY], adviser->told.lines[KEY]);
        if (is_new && ++adviser->verdicts <= MOST_VERDICTS) {
            say_lines(answer, PTRDIFF_MAX);
            cli_say("the command is still running. More: gpumem report %s",
                    text_shell_word(adviser->path).text);
        }
        keep_verdict(adviser);
    }
    examination_free(&adviser->running);
}

static int64_t pause_us(const struct adviser *adviser, int64_t times)
{
    return MAX(SHORTEST_PAUSE_US, times * adviser->cost_us);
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
    adviser->began_us = adviser->ended_us = clock_steady_us();
    adviser->examined_failures = adviser->failures;
    adviser->lowest = adviser->floor;
    adviser->rose = false;
    int64_t started_us = collector_catalog(adviser->collector)->run.started_us;
    return examination_start(&adviser->running, adviser->path,
                             adviser->caught_up_us - COMMITTED_US - started_us);
}

void adviser_poll(struct adviser *adviser, bool idle)
{
    if (!adviser->path)
        return;
    int64_t now_us = clock_steady_us();
    adviser->caught_up_us = idle ? clock_now_us() : adviser->caught_up_us;
    feel_pulse(adviser, now_us);
    if (!adviser->running.pid) {
        if (is_due(adviser, now_us))
            begin(adviser);
    } else if (examination_ended(&adviser->running)) {
        adviser->ended_us = now_us;
        adviser->cost_us = adviser->running.cost_us;
        take_answer(adviser);
    }
}

void adviser_conclude(struct adviser *adviser)
{
    if (!adviser->path)
        return;
    const struct run *run = &collector_catalog(adviser->collector)->run;
    uint64_t failures = collector_pulse(adviser->collector)->failures;
    bool failed = adviser->told.lines || failures > (run->exit_status ? 0 : adviser->judged_failures);
    bool suspect = run->exit_status && run->last_event && run->last_event <= MOST_EVENTS_ON_SUSPICION;
    examination_free(&adviser->running);
    if ((!failed && !suspect) || !begin(adviser))
        return;
    while (!examination_ended(&adviser->running) && clock_steady_us() - adviser->began_us < PATIENCE_US)
        poll(NULL, 0, 2);
    if (adviser->running.outcome == EXAMINED_FINE)
        retract(adviser);
    else if (has_verdict(&adviser->running))
        keep_verdict(adviser);
    else if (adviser->running.pid && failed && !adviser->told.lines)
        cli_say("a request or a call failed on the GPU, and the trace is too long to find the cause now");
    say_lines(&adviser->told, FIX);
}

void adviser_free(struct adviser *adviser)
{
    examination_free(&adviser->running);
    examination_free(&adviser->told);
}
