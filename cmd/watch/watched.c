#include "cmd/watch/watched.h"

#include <glob.h>
#include <unistd.h>

#include "cmd/cli.h"
#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/collector/spool_lock.h"

enum {
    // The rest after a look is this many times its CPU time.
    REST = 9,
    // A `record` that was started just before us needs a moment to make its trace.
    ARRIVAL_US = 2000000,
    MOST_FAILURES = 3,
    BUSY_POLL_MS = 10,
    IDLE_POLL_MS = 100,
};

static void add(struct watched *watched, const char *path)
{
    FOR_EACH (trace, watched->traces)
        if (text_equal(trace->path, path))
            return;
    arrput(watched->traces, (struct watched_trace){heap_copy(path)});
}

static void find_traces(struct watched *watched)
{
    watched->searched_us = clock_steady_us();
    glob_t found;
    bool has_default = access(DEFAULT_TRACE, F_OK) == 0;
    if (!has_default && glob("trace.*.db", 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            add(watched, found.gl_pathv[i]);
        globfree(&found);
    } else if (has_default ||
               (!watched->traces && watched->searched_us - watched->started_us >= ARRIVAL_US)) {
        add(watched, DEFAULT_TRACE);
    }
}

void watched_start(struct watched *watched, char *const *paths, int64_t interval_us)
{
    *watched =
        (struct watched){.interval_us = interval_us, .started_us = clock_steady_us(), .searches = !*paths};
    for (; *paths; paths++)
        add(watched, *paths);
}

void watched_free(struct watched *watched)
{
    examination_cancel(&watched->examination);
    FOR_EACH (trace, watched->traces) {
        free(trace->path);
        free(trace->glance);
    }
    arrfree(watched->traces);
    arrfree(watched->rows);
}

static int rank_of(const struct watched_row *row)
{
    return row->gpu ? row->gpu->rank : -1;
}

static int by_rank(const void *a, const void *b)
{
    const struct watched_row *one = a, *two = b;
    int order = COMPARE((unsigned)rank_of(one), (unsigned)rank_of(two));
    order = order ? order : COMPARE(one->trace, two->trace);
    return order ? order : COMPARE(one->gpu, two->gpu);
}

// The length of the folder that all traces are in, which tells none from another.
static size_t shared_folder(const struct watched *watched)
{
    size_t length = SIZE_MAX;
    FOR_EACH (trace, watched->traces) {
        size_t folder = 0;
        for (size_t i = 0; trace->path[i] && trace->path[i] == watched->traces->path[i]; i++)
            folder = trace->path[i] == '/' && trace->path[i + 1] ? i + 1 : folder;
        length = MIN(length, folder);
    }
    return length;
}

// Ranks tell the traces of one job apart, and only paths those of several.
static void list_rows(struct watched *watched)
{
    ARRAY_CLEAR(watched->rows);
    FOR_EACH (trace, watched->traces) {
        int count = trace->glance ? trace->glance->gpu_count : 0;
        for (int i = 0; i < MAX(count, 1); i++)
            arrput(watched->rows, ((struct watched_row){trace, count ? &trace->glance->gpus[i] : NULL}));
    }
    ARRAY_SORT(watched->rows, by_rank);
    bool ranks_repeat = false;
    for (struct watched_row *row = watched->rows; row && row < &arrlast(watched->rows); row++)
        ranks_repeat |= rank_of(row) >= 0 && rank_of(row) == rank_of(row + 1) && row->trace != row[1].trace;
    size_t folder = shared_folder(watched);
    FOR_EACH (row, watched->rows) {
        bool by_path = !row->gpu || (arrlen(watched->traces) > 1 && (ranks_repeat || rank_of(row) < 0));
        if (by_path)
            text_append(row->name, sizeof row->name, "%.100s", row->trace->path + folder);
        if (row->gpu && (!by_path || row->trace->glance->gpu_count > 1))
            text_append(row->name, sizeof row->name, "%s%s", by_path ? ", " : "", row->gpu->name);
        text_clean(row->name);
    }
}

// A look at a running job can fail by meeting a trim, so one failure is not the end.
static bool has_ended(const struct watched_trace *trace)
{
    return trace->failures >= MOST_FAILURES || (trace->glance && trace->glance->finished);
}

static bool is_examined(const struct watched_trace *trace)
{
    return trace->glance || has_ended(trace);
}

static bool has_spool(const struct watched_trace *trace)
{
    char *spool = heap_format("%s" SPOOL_SUFFIX, trace->path);
    bool found = access(spool, F_OK) == 0;
    free(spool);
    return found;
}

// The rest is for the job's sake, so it ends with the job.
static bool has_rested(const struct watched *watched, int64_t now_us)
{
    return now_us >= watched->rested_us ||
           (watched->saw_spool && !has_spool(&watched->traces[watched->turn]));
}

// A job that is started again replaces its finished trace.
static bool is_due(const struct watched *watched, struct watched_trace *trace, int64_t now_us)
{
    if (is_examined(trace) && now_us - trace->asked_us < watched->interval_us)
        return false;
    struct stat file = {0}, before = trace->file;
    if (stat(trace->path, &file) != 0 && now_us - watched->started_us < ARRIVAL_US)
        return false;
    trace->file = file;
    trace->asked_us = now_us;
    return !has_ended(trace) || file.st_ino != before.st_ino || file.st_mtime != before.st_mtime;
}

static void note_outcome(struct watched_trace *trace, struct error trouble)
{
    trace->trouble = trouble;
    trace->failures = trouble.fault ? trace->failures + 1 : 0;
    text_clean(trace->trouble.message);
}

static bool take_answer(struct watched *watched)
{
    struct watched_trace *trace = &watched->traces[watched->turn];
    struct glance *glance = examination_answer(&watched->examination);
    if (!glance)
        return false;
    watched->rested_us = clock_steady_us() + (is_examined(trace) ? REST * watched->examination.cost_us : 0);
    note_outcome(trace, glance->error);
    free(glance->error.fault ? glance : trace->glance);
    if (!trace->trouble.fault) {
        trace->glance = glance;
        trace->known_us = trace->asked_us;
    }
    return true;
}

// True where a look could not be started.
static bool ask_next(struct watched *watched, int64_t now_us)
{
    for (size_t tried = 0; tried < arrlenu(watched->traces); tried++) {
        watched->turn = (watched->turn + 1) % arrlenu(watched->traces);
        struct watched_trace *trace = &watched->traces[watched->turn];
        struct error error;
        if (!is_due(watched, trace, now_us))
            continue;
        watched->saw_spool = has_spool(trace);
        if (examination_start(&watched->examination, trace->path, FOR_PRESENT, clock_now_us() - COMMITTED_US,
                              &error))
            return false;
        note_outcome(trace, error);
        return true;
    }
    return false;
}

bool watched_poll(struct watched *watched)
{
    bool changed = watched->examination.pid && take_answer(watched);
    int64_t now_us = clock_steady_us();
    ptrdiff_t known = arrlen(watched->traces);
    if (watched->searches && (!known || now_us - watched->searched_us >= watched->interval_us))
        find_traces(watched);
    changed |= arrlen(watched->traces) != known;
    if (!watched->examination.pid && has_rested(watched, now_us))
        changed |= ask_next(watched, now_us);
    if (changed)
        list_rows(watched);
    return changed;
}

int watched_pause_ms(const struct watched *watched)
{
    return watched->examination.pid ? BUSY_POLL_MS : IDLE_POLL_MS;
}

size_t watched_examined(const struct watched *watched)
{
    size_t count = 0;
    FOR_EACH (trace, watched->traces)
        count += is_examined(trace);
    return count;
}

bool watched_all_ended(const struct watched *watched)
{
    FOR_EACH (trace, watched->traces)
        if (!has_ended(trace))
            return false;
    return true;
}

struct line_text watched_state(const struct watched_trace *trace)
{
    struct line_text state = {""};
    const struct glance *glance = trace->glance;
    if (trace->trouble.fault && has_ended(trace))
        text_append(state.text, sizeof state.text, "cannot be read");
    else if (!glance)
        text_append(state.text, sizeof state.text, "being read");
    else if (!glance->finished)
        text_append(state.text, sizeof state.text, "running");
    else if (glance->exit_status >= 0)
        text_append(state.text, sizeof state.text, "ended with status %d", glance->exit_status);
    else
        text_append(state.text, sizeof state.text, "ended");
    if (glance && glance->finished && !glance->complete)
        text_append(state.text, sizeof state.text, ", with events missing");
    return state;
}

struct short_text clock_text(int64_t time_us)
{
    struct short_text text = {""};
    long long seconds = MAX(time_us, 0) / 1000000;
    if (seconds >= 3600)
        text_append(text.text, sizeof text.text, "%lld:%02lld:%02lld", seconds / 3600, seconds / 60 % 60,
                    seconds % 60);
    else
        text_append(text.text, sizeof text.text, "%lld:%02lld", seconds / 60, seconds % 60);
    return text;
}
