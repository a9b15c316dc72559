#include <poll.h>
#include <unistd.h>

#include "cmd/cli.h"
#include "cmd/progress_line.h"
#include "cmd/watch/lines.h"
#include "cmd/watch/view.h"
#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/files.h"

enum {
    LOOK_INTERVAL_US = 1000000,
    LINE_INTERVAL_US = 5000000,
    REDRAW_US = 500000,
};

static bool take(void *settings, int option, const char *value, struct error *error)
{
    char *end;
    double seconds = strtod(value, &end);
    if (end == value || (*end && strcmp(end, "s") != 0) || !(seconds >= 0.1 && seconds <= 86400))
        return FAIL(error, "'%s' is not a number of seconds from 0.1 to 86400", value);
    *(int64_t *)settings = (int64_t)(seconds * 1e6);
    return true;
}

// False where none can be read. One that cannot among many gets a row that says so.
static bool read_all_once(struct watched *watched)
{
    for (;;) {
        watched_poll(watched);
        size_t count = arrlenu(watched->traces), examined = watched_examined(watched);
        if (count && examined == count)
            break;
        progress_line_stage(count ? "reading traces" : "waiting for a trace", examined, count);
        poll(NULL, 0, watched_pause_ms(watched));
    }
    progress_line_stop();
    FOR_EACH (trace, watched->traces)
        if (trace->glance)
            return true;
    return false;
}

static void out_of_memory(void)
{
    canvas_close();
    cli_say("the host is out of memory");
    _exit(FAULT_MACHINE);
}

// The last picture stays until the user has seen it.
static void follow_on_screen(struct watched *watched)
{
    heap_on_exhaustion(out_of_memory);
    struct view view = {0};
    int64_t drawn_us = 0;
    for (enum key key = PRESSED_OTHER; key != PRESSED_QUIT; key = canvas_key(watched_pause_ms(watched))) {
        view_press(&view, key);
        if (watched_poll(watched) || key != PRESSED_NOTHING || clock_steady_us() - drawn_us >= REDRAW_US) {
            view_draw(&view, watched);
            drawn_us = clock_steady_us();
        }
    }
    canvas_close();
}

static void follow_in_lines(struct watched *watched, struct watch_lines *lines, int64_t interval_us)
{
    int64_t due_us = 0;
    for (bool changed = true; !watched_all_ended(watched); changed = watched_poll(watched)) {
        if (clock_steady_us() >= due_us) {
            watch_lines_print_rows(watched);
            due_us = clock_steady_us() + interval_us;
        }
        if (changed)
            watch_lines_print_findings(lines, watched);
        if (fflush(stdout) != 0)
            return;
        poll(NULL, 0, watched_pause_ms(watched));
    }
}

static int say_troubles(const struct watched *watched)
{
    int status = EXIT_FINE;
    FOR_EACH (trace, watched->traces)
        if (trace->trouble.fault)
            status = cli_fail(&trace->trouble);
    return status;
}

static int run(int count, char **arguments)
{
    int64_t interval_us = 0;
    char **paths = cli_parse(&watch_verb, count, arguments, &interval_us);
    for (char **path = paths; *path; path++)
        if (file_is_pipe(*path))
            cli_usage_error(&watch_verb, "%s is a pipe, which can be read only once: name the trace itself",
                            *path);
    bool on_terminal = isatty(STDOUT_FILENO) && isatty(STDIN_FILENO);
    struct watched watched;
    watched_start(&watched, paths,
                  interval_us && (on_terminal || interval_us < LOOK_INTERVAL_US) ? interval_us
                                                                                 : LOOK_INTERVAL_US);
    if (read_all_once(&watched)) {
        struct watch_lines lines = {0};
        if (on_terminal && canvas_open())
            follow_on_screen(&watched);
        else
            follow_in_lines(&watched, &lines, interval_us ? interval_us : LINE_INTERVAL_US);
        watch_lines_print_rows(&watched);
        watch_lines_print_findings(&lines, &watched);
        watch_lines_free(&lines);
    }
    int status = say_troubles(&watched);
    watched_free(&watched);
    return status;
}

const struct verb watch_verb = {
    .name = "watch",
    .summary = "follow running recordings in the terminal",
    .help =
        "usage: gpumem watch [TRACE...] [--interval=SECONDS]\n\n"
        "Shows each rank's memory by owner and role, its timeline, the lines that grow, and findings as they\n"
        "come. TRACE is what `gpumem record` is writing (default: trace.db, or else each trace.*.db). Press q\n"
        "to leave. With no terminal it prints a line for each rank at intervals, until the job ends.\n\n"
        "  --interval=SECONDS  between two pictures (default: 1), or two lines (default: 5)\n",
    .short_options = ":",
    .options = (const struct option[]){{"interval", required_argument, NULL, 'i'}, HELP_OPTION, {0}},
    .take = take,
    .run = run,
};
