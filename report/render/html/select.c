// The first pass over the trace: what deserves the page's room.
#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/render/html/sources.h"
#include "report/render/html/tags.h"
#include "trace/model/lines.h"

// Of each run of `stride` events, a view keeps the one after which its memory stood highest.
struct climb {
    struct ledger ledger;
    uint64_t requested; // of all its pools
    int64_t stretch;
    uint64_t highest;
    int64_t last_event;
    size_t blocks;
};

struct phase {
    struct phase_key {
        uint64_t process, id;
    } key;
    int64_t begin, end, begin_us, end_us;
    const char *name;
};

struct selection {
    struct page *page;
    struct sources sources;
    int64_t stride;
    struct climb *climbs; // by view
    struct level *levels; // by pool
    cJSON *failures;
    int failure_counts[2]; // by whether they were recovered from
    struct phase *open_phases, *phases;
    int64_t shortest_phase; // in events
    int64_t end_us;
};

static void add_notable(struct view *view, int64_t event)
{
    if (event)
        arrput(view->points, ((struct point){event, true}));
}

static bool moves_memory(const struct event *event)
{
    if (event->allocation)
        return event->type != EVENT_FREE && event->size && !kind_is_handle(event->allocation->site->kind);
    return event_segment_change(event) || event->type == EVENT_MEASUREMENT || event->type == EVENT_SAMPLE;
}

// A checkpoint is one state, however many events it takes to tell.
static int64_t stretch_of(const struct selection *selection, const struct event *event)
{
    int64_t cut = selection->page->catalog->run.trimmed_event;
    return event_restores(event)  ? -1
           : event->number <= cut ? 1 + event->number / (cut / THIN_POINTS + 1)
                                  : 1 + THIN_POINTS + (event->number - cut) / selection->stride;
}

static void climb_on(struct selection *selection, int number, const struct event *event)
{
    const struct catalog *catalog = selection->page->catalog;
    struct view *view = &selection->page->views[number];
    struct climb *climb = &selection->climbs[number];
    ledger_follow(&climb->ledger, catalog, event);
    struct level *level = &selection->levels[event_allocation_site(event)->pool];
    climb->requested -= level->requested;
    level_apply(level, catalog, event);
    climb->requested += level->requested;
    climb->blocks += event->type == EVENT_ALLOCATE;
    climb->blocks -= event->type == EVENT_COMPLETE;
    view->most_blocks = MAX(view->most_blocks, climb->blocks);
    if (!moves_memory(event))
        return;
    uint64_t height = climb->requested;
    FOR_EACH (account, climb->ledger.accounts)
        height += (uint64_t)MAX(account->bytes, 0);
    int64_t stretch = stretch_of(selection, event);
    if (stretch != climb->stretch)
        arrput(view->points, (struct point){0});
    if (stretch != climb->stretch || height > climb->highest) {
        arrlast(view->points).event = event->number;
        climb->highest = height;
    }
    climb->stretch = stretch;
    climb->last_event = event->number;
}

// A row of "failures" is its view, event and time, whether it was recovered from, what failed, and its line.
static void note_failure(struct selection *selection, int view, const struct event *event)
{
    struct page *page = selection->page;
    const struct site *site = event->site;
    if (selection->failure_counts[event->recovered]++ >= MOST_FAILURES)
        return;
    const char *call = event->type == EVENT_LIBRARY_FAILURE && site->entry ? site->entry : site->call;
    char what[200] = "";
    text_append(what, sizeof what, "%s", call ? call : "A request");
    if (event->size && event_out_of_memory(event))
        text_append(what, sizeof what, " for %s", size_text(event->size).text);
    text_append(what, sizeof what, " failed%s%s", event->text ? ": " : "", event->text ? event->text : "");
    PAGE_ROW(selection->failures, view, event->number, event->time_us, event->recovered,
             page_text(page, what), page_text(page, site_text(page->catalog, site).text));
}

// Where there are too many phases, the short ones go.
static void keep_phase(struct selection *selection, struct phase phase)
{
    if (phase.end - phase.begin >= selection->shortest_phase)
        arrput(selection->phases, phase);
    while (arrlen(selection->phases) > MOST_PHASES) {
        selection->shortest_phase += selection->shortest_phase / 2 + 1;
        size_t kept = 0;
        FOR_EACH (other, selection->phases)
            if (other->end - other->begin >= selection->shortest_phase)
                selection->phases[kept++] = *other;
        arrsetlen(selection->phases, kept);
    }
}

static void follow_phase(struct selection *selection, const struct event *event)
{
    struct phase_key key = {(uint64_t)event->site->process, event->address};
    if (event->type == EVENT_PHASE_BEGIN) {
        struct phase phase = {key, .begin = event->number, .begin_us = event->time_us, .name = event->text};
        hmputs(selection->open_phases, phase);
    } else if (hmgeti(selection->open_phases, key) >= 0) {
        struct phase phase = hmgets(selection->open_phases, key);
        phase.end = event->number;
        phase.end_us = event->time_us;
        keep_phase(selection, phase);
        (void)hmdel(selection->open_phases, key);
    }
}

// A row of "phases" is its process, its first and last event, their times, and its name.
static void add_phases(struct selection *selection)
{
    struct page *page = selection->page;
    for (ptrdiff_t i = 0; i < hmlen(selection->open_phases); i++) {
        selection->open_phases[i].end = page->catalog->run.last_event;
        selection->open_phases[i].end_us = selection->end_us;
        keep_phase(selection, selection->open_phases[i]);
    }
    cJSON *rows = cJSON_AddArrayToObject(page->data, "phases");
    FOR_EACH (phase, selection->phases)
        PAGE_ROW(rows, (int64_t)phase->key.process, phase->begin, phase->end, phase->begin_us, phase->end_us,
                 page_text(page, phase->name));
    cJSON_AddBoolToObject(page->data, "phases_thinned", selection->shortest_phase > 0);
}

static bool visit(void *context, const struct event *event)
{
    struct selection *selection = context;
    int view = selection->page->view_of[event_allocation_site(event)->gpu];
    selection->end_us = MAX(selection->end_us, event->time_us);
    if (event->type == EVENT_PHASE_BEGIN || event->type == EVENT_PHASE_END)
        follow_phase(selection, event);
    if (view < 0)
        return true;
    if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        note_failure(selection, view, event);
    sources_follow(&selection->sources, selection->page->catalog, event);
    climb_on(selection, view, event);
    return true;
}

static int in_order(const void *a, const void *b)
{
    const struct point *one = a, *two = b;
    return one->event != two->event ? COMPARE(one->event, two->event) : COMPARE(two->notable, one->notable);
}

static void finish_points(const struct page *page, struct view *view, const struct climb *climb)
{
    const struct gpu_report *gpu = &page->report->gpus[view->gpu];
    add_notable(view, gpu->peak.event);
    add_notable(view, gpu->chosen.event);
    add_notable(view, gpu->failed_request.moment.event);
    add_notable(view, gpu->starved_call.moment.event);
    add_notable(view, climb->last_event);
    FOR_EACH (pool, page->report->pools)
        if (page->catalog->pools[pool->pool].gpu == view->gpu)
            add_notable(view, page->catalog->pools[pool->pool].peak_event);
    ARRAY_SORT(view->points, in_order);
    size_t kept = 0;
    FOR_EACH (point, view->points)
        if (!kept || view->points[kept - 1].event != point->event)
            view->points[kept++] = *point;
    arrsetlen(view->points, kept);
}

bool page_select(struct page *page, struct error *error)
{
    const struct run *run = &page->catalog->run;
    struct selection selection = {
        .page = page,
        .stride = (run->last_event - run->trimmed_event) / MOST_POINTS * MAX(arrlen(page->views), 1) + 1,
        .climbs = heap_zeroed(arrlenu(page->views), sizeof *selection.climbs),
        .levels = heap_zeroed(arrlenu(page->catalog->pools), sizeof *selection.levels),
        .failures = cJSON_AddArrayToObject(page->data, "failures"),
    };
    json_count(page->data, "stride", (uint64_t)selection.stride);
    json_count(page->data, "trimmed_event", (uint64_t)run->trimmed_event);
    sources_init(&selection.sources, page->catalog);
    struct followers followers = {0};
    followers_add(&followers, tags_start(page->tags, page));
    followers_add(&followers, (struct follower){visit, &selection});
    bool ok = followers_pass(&followers, page->trace, error);
    tags_choose(page->tags, page);
    sources_choose(&selection.sources, page);
    add_phases(&selection);
    for (size_t i = 0; i < arrlenu(page->views); i++) {
        finish_points(page, &page->views[i], &selection.climbs[i]);
        ledger_free(&selection.climbs[i].ledger);
    }
    sources_free(&selection.sources);
    free(selection.climbs);
    free(selection.levels);
    hmfree(selection.open_phases);
    arrfree(selection.phases);
    return ok;
}
