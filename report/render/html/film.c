// The second pass over the trace: each view's state at its points, told as changes. data.js reads it back.
//
// "points" has for each its event and time, whether it is a moment, and the counters that changed.
// "moments" has for each the sources that changed, and the edits to the segment map.
// A list of changes is each one's number plus 1 and its amounts, and ends with 0.
#include "lib/containers.h"
#include "lib/size.h"
#include "report/render/html/pieces.h"

// A figure that the timeline draws. Its name is one of gpumem's or the catalog's, so addresses tell them
// apart.
struct counter {
    struct counter_key {
        const char *measure, *name;
        int64_t pool, band;
    } key;
    int64_t shown;
};

struct pool_film {
    row_id id;
    struct level level;
    uint64_t bands[MOST_BANDS + 1], limit;
    struct layout layout;
};

struct film {
    const struct view *view;
    size_t next; // point
    int64_t event, time_us, now_us;
    struct ledger ledger;
    struct pool_film *pools;
    struct holding *holdings, *shown; // by source
    struct counter *counters;
    struct piece *pieces;
    uint64_t visited; // blocks and segments, for all moments so far
    struct packer points, moments;
};

struct shoot {
    const struct page *page;
    struct film *films; // by view
};

static void put_counter(struct film *film, struct counter_key key, int64_t value)
{
    ptrdiff_t at = hmgeti(film->counters, key);
    if (value == (at < 0 ? 0 : film->counters[at].shown))
        return;
    if (at < 0) {
        at = hmlen(film->counters);
        hmputs(film->counters, (struct counter){key});
    }
    packer_put(&film->points, (uint64_t)at + 1);
    packer_put_change(&film->points, value - film->counters[at].shown);
    film->counters[at].shown = value;
}

static void put_counters(struct film *film, const struct catalog *catalog)
{
    FOR_EACH (account, film->ledger.accounts)
        put_counter(film, (struct counter_key){"account", account_title(account, catalog), account->pool},
                    account->bytes);
    FOR_EACH (pool, film->pools) {
        for (int band = 0; band <= MOST_BANDS; band++)
            put_counter(film, (struct counter_key){"live", NULL, pool->id, band}, (int64_t)pool->bands[band]);
        put_counter(film, (struct counter_key){"reserved", NULL, pool->id}, (int64_t)pool->level.reserved);
        put_counter(film, (struct counter_key){"limit", NULL, pool->id}, (int64_t)pool->limit);
    }
    put_counter(film, (struct counter_key){"beside", "other processes"}, (int64_t)film->ledger.others_bytes);
    put_counter(film, (struct counter_key){"beside", "managed memory"}, (int64_t)film->ledger.managed);
    put_counter(film, (struct counter_key){"beside", "pinned host memory"}, (int64_t)film->ledger.pinned);
    packer_put(&film->points, 0);
}

static void put_moment(struct film *film, const struct page *page)
{
    for (size_t source = 0; source < page->sources; source++) {
        struct holding now = film->holdings[source], *shown = &film->shown[source];
        if (now.bytes == shown->bytes && now.count == shown->count)
            continue;
        packer_put(&film->moments, source + 1);
        packer_put_change(&film->moments, (int64_t)(now.bytes - shown->bytes));
        packer_put_change(&film->moments, (int64_t)(now.count - shown->count));
        *shown = now;
    }
    packer_put(&film->moments, 0);
    struct piece *pieces = NULL;
    FOR_EACH (pool, film->pools) {
        pieces_add(&pieces, page, pool->id, &pool->layout, MOST_PIECES / MAX(arrlenu(page->views), 1));
        film->visited += arrlenu(pool->layout.slots) + arrlenu(pool->layout.spans);
    }
    pieces_put_changes(&film->moments, film->pieces, pieces);
    arrfree(film->pieces);
    film->pieces = pieces;
}

// Moments are taken whenever they have not used more than their share so far, so they spread evenly.
static bool can_afford_moment(const struct film *film, const struct page *page)
{
    double progress = 0.02 + 0.98 * (double)film->next / (double)arrlen(film->view->points);
    double share = progress / (double)arrlen(page->views);
    uint64_t packed = packer_packed_bytes(&film->points) + packer_packed_bytes(&film->moments);
    return (double)packed < share * (double)page->packed_room &&
           (double)packer_unpacked_bytes(&film->moments) < share * MOST_UNPACKED_BYTES &&
           (double)film->visited < share * MOST_PIECES_VISITED;
}

// Takes the points up to this event.
static void reach(struct film *film, const struct page *page, int64_t event)
{
    const struct point *points = film->view->points;
    for (; film->next < arrlenu(points) && points[film->next].event <= event; film->next++) {
        const struct point *point = &points[film->next];
        bool is_moment = point->notable || can_afford_moment(film, page);
        packer_put(&film->points, (uint64_t)(point->event - film->event));
        packer_put(&film->points, (uint64_t)(film->now_us - film->time_us));
        packer_put(&film->points, is_moment);
        film->event = point->event;
        film->time_us = film->now_us;
        put_counters(film, page->catalog);
        if (is_moment)
            put_moment(film, page);
    }
}

static void follow_pool(struct pool_film *pool, const struct catalog *catalog, const struct event *event,
                        int band)
{
    uint64_t requested = pool->level.requested;
    level_apply(&pool->level, catalog, event);
    pool->bands[band] += pool->level.requested - requested;
    layout_follow(&pool->layout, catalog, event);
    if (event->type == EVENT_LIMIT)
        pool->limit = event->size;
}

static bool visit(void *context, const struct event *event)
{
    struct shoot *shoot = context;
    const struct page *page = shoot->page;
    const struct site *site = event_origin(event);
    if (page->view_of[site->gpu] < 0)
        return true;
    struct film *film = &shoot->films[page->view_of[site->gpu]];
    struct role role = page->roles[site - page->catalog->sites];
    reach(film, page, event->number - 1);
    film->now_us = MAX(film->now_us, event->time_us);
    ledger_follow(&film->ledger, page->catalog, event);
    FOR_EACH (pool, film->pools)
        if (pool->id == site->pool)
            follow_pool(pool, page->catalog, event, role.band);
    if (event->allocation && event->type != EVENT_FREE && role.source >= 0) {
        bool born = event->type == EVENT_ALLOCATE;
        film->holdings[role.source].bytes += born ? event->size : -event->size;
        film->holdings[role.source].count += born ? 1 : UINT64_MAX;
    }
    return true;
}

static void start_film(struct film *film, const struct page *page, const struct view *view)
{
    film->view = view;
    film->holdings = heap_zeroed(page->sources, sizeof *film->holdings);
    film->shown = heap_zeroed(page->sources, sizeof *film->shown);
    for (row_id id = 1; id < arrlen(page->catalog->pools); id++)
        if (page->catalog->pools[id].gpu == view->gpu && catalog_pool_counts(page->catalog, id))
            arrput(film->pools, (struct pool_film){.id = id});
    packer_start(&film->points);
    packer_start(&film->moments);
}

static void describe_pool(cJSON *object, const struct catalog *catalog, row_id id)
{
    const struct pool *pool = &catalog->pools[id];
    json_count(object, "id", (uint64_t)id);
    json_text(object, "title", pool_title(pool));
    json_text(object, "allocator", pool->strategy);
    json_text(object, "settings", pool->settings);
    cJSON_AddBoolToObject(object, "opaque", pool->opaque);
    cJSON_AddBoolToObject(object, "shows_segments", pool_shows_segments(pool));
    json_count(object, "peak_event", (uint64_t)pool->peak_event);
    json_count(object, "limit_bytes", pool->limit);
    json_count(object, "peak_requested_bytes", pool->peak.requested);
    json_count(object, "peak_reserved_bytes", pool->peak.reserved);
}

static void describe_view(cJSON *object, const struct page *page, const struct film *film)
{
    const struct gpu *gpu = &page->catalog->gpus[film->view->gpu];
    const struct gpu_report *report = &page->report->gpus[film->view->gpu];
    const char *name;
    json_gpu(object, page->catalog, film->view->gpu);
    json_count(object, "process", (uint64_t)gpu->process);
    json_count(object, "total_bytes", gpu->total_bytes);
    json_count(object, "peak_event", (uint64_t)report->peak.event);
    json_count(object, "opening_event", (uint64_t)gpu_report_moment(report, &name)->event);
    json_text(object, "opening", name);
    cJSON_AddBoolToObject(object, "ran_out",
                          report->failed_request.cause.site || report->starved_call.cause.site);
    cJSON *pools = cJSON_AddArrayToObject(object, "pools");
    FOR_EACH (pool, film->pools)
        describe_pool(json_append_object(pools), page->catalog, pool->id);
    cJSON *counters = cJSON_AddArrayToObject(object, "counters");
    for (ptrdiff_t i = 0; i < hmlen(film->counters); i++) {
        const struct counter_key *key = &film->counters[i].key;
        cJSON *counter = json_append_object(counters);
        json_text(counter, "measure", key->measure);
        json_text(counter, "name", key->name);
        json_count(counter, "pool", (uint64_t)key->pool);
        json_count(counter, "band", (uint64_t)key->band);
    }
}

static void finish_film(struct film *film, const struct page *page, cJSON *object)
{
    reach(film, page, INT64_MAX);
    describe_view(object, page, film);
    packer_finish(&film->points, object, "points");
    packer_finish(&film->moments, object, "moments");
    FOR_EACH (pool, film->pools)
        layout_free(&pool->layout);
    arrfree(film->pools);
    ledger_free(&film->ledger);
    free(film->holdings);
    free(film->shown);
    hmfree(film->counters);
    arrfree(film->pieces);
}

bool page_film(struct page *page, struct error *error)
{
    size_t count = arrlenu(page->views);
    struct shoot shoot = {page, heap_zeroed(count, sizeof *shoot.films)};
    for (size_t i = 0; i < count; i++)
        start_film(&shoot.films[i], page, &page->views[i]);
    bool ok = trace_scan(page->trace, 0, visit, &shoot, error);
    cJSON *views = cJSON_AddArrayToObject(page->data, "views");
    for (size_t i = 0; i < count; i++)
        finish_film(&shoot.films[i], page, json_append_object(views));
    free(shoot.films);
    return ok;
}
