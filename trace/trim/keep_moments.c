// Runs the followers that a report runs, and keeps what they mark.
#include "lib/size.h"
#include "trace/follow/bad_accesses.h"
#include "trace/follow/failures.h"
#include "trace/follow/peaks.h"
#include "trace/trim/state.h"

struct search {
    struct trim *trim;
    struct followers followers;
    struct marks marks;
    struct gpu_accesses {
        struct bad_accesses bad;
        size_t graphs;
    } * gpus;
};

// A graph's launches beyond the cut use what it captured before.
static bool follow_graphs(void *state, const struct event *event)
{
    struct search *search = state;
    size_t *graphs = &search->gpus[event->site->gpu].graphs, most = search->trim->detail;
    if (event->type == EVENT_GRAPH && ++*graphs <= most)
        arrput(search->marks.moments, event->number);
    if (event->type == EVENT_CAPTURE && *graphs && *graphs <= most)
        arrput(search->marks.events, event->number);
    return true;
}

static bool follow_to_cut(void *context, const struct event *event)
{
    struct search *search = context;
    if (event->number > search->trim->cut)
        return false;
    return followers_follow(&search->followers, event);
}

static void keep_marks(struct trim *trim, const struct marks *marks)
{
    FOR_EACH (event, marks->moments) {
        arrput(trim->moments, *event);
        hmput(trim->pinned, *event, true);
    }
    FOR_EACH (event, marks->events)
        hmput(trim->pinned, *event, true);
    for (int64_t event = trim->stride; event < trim->cut; event += trim->stride)
        arrput(trim->moments, event);
    arrput(trim->moments, trim->cut);
    ARRAY_SORT(trim->moments, trim_compare_events);
}

bool keep_moments(struct trace *trace, struct trim *trim, struct error *error)
{
    const struct catalog *catalog = trim->catalog;
    struct search search = {.trim = trim, .gpus = heap_zeroed(arrlenu(catalog->gpus), sizeof *search.gpus)};
    struct peaks peaks;
    struct trace_failures failures;
    // Accesses are dear to follow, so a pass over the rarer events first tells where there are any.
    followers_add(&search.followers, failures_start(&failures, catalog));
    followers_add(&search.followers, (struct follower){follow_graphs, &search});
    bool ok = trace_scan_events(trace, 0, follow_to_cut, &search, error);
    followers_free(&search.followers);
    followers_add(&search.followers, peaks_start(&peaks, catalog));
    followers_add(&search.followers, usage_start(&trim->usage, catalog));
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++)
        if (failures.gpus[gpu].accesses)
            followers_add(&search.followers, bad_accesses_start(&search.gpus[gpu].bad, gpu));
    ok = ok && trace_scan(trace, 0, follow_to_cut, &search, error);

    failures_mark(&failures, &search.marks);
    peaks_mark(&peaks, &search.marks);
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++) {
        bad_accesses_mark(&search.gpus[gpu].bad, &search.marks);
        bad_accesses_free(&search.gpus[gpu].bad);
    }
    keep_marks(trim, &search.marks);
    arrfree(search.marks.moments);
    arrfree(search.marks.events);
    followers_free(&search.followers);
    peaks_free(&peaks);
    free(failures.gpus);
    free(search.gpus);
    return ok;
}
