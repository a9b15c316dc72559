// The second pass over the trace: each view's state at its points, told as changes. data.js reads it back.
//
// "points" has for each its event and time, whether it is a moment, and the counters that changed.
// "moments" has for each the sources and tags that changed, and the edits to the segment map.
// A list of changes is each one's number plus 1 and its amounts, and ends with 0.
#include "lib/containers.h"
#include "lib/size.h"
#include "report/render/html/segment_map.h"
#include "report/render/html/tags.h"

// A figure that the timeline draws. Its name is one of gpumem's or the catalog's, so addresses tell them
// apart.
struct counter {
    struct counter_key {
        const char *measure, *name;
        int64_t pool, band;
    } key;
    int64_t shown;
};

struct pool_series {
    row_id id;
    struct level level;
    uint64_t bands[MOST_BANDS + 1], limit;
    uint64_t roles[ROLE_COUNT], modules[MOST_BANDS + 1]; // the second by band
    struct block_map layout;
};

struct series {
    const struct view *view;
    size_t next; // point
    int64_t event, time_us, now_us;
    struct ledger ledger;
    struct pool_series *pools;
    struct holding *holdings, *shown; // by source, and then by tag
    struct counter *counters;
    struct piece *segment_map;
    uint64_t visited; // blocks and segments, for all moments so far
    struct varint_stream points, moments;
};

struct shoot {
    const struct page *page;
    struct series *films; // by view
    uint64_t births;      // of requests
    int32_t *tags;        // by slot
};

static size_t holding_count(const struct page *page)
{
    return page->sources + arrlenu(page->tags->all);
}

static void put_counter(struct series *series, struct counter_key key, int64_t value)
{
    ptrdiff_t at = hmgeti(series->counters, key);
    if (value == (at < 0 ? 0 : series->counters[at].shown))
        return;
    if (at < 0) {
        at = hmlen(series->counters);
        hmputs(series->counters, (struct counter){key});
    }
    varint_stream_put(&series->points, (uint64_t)at + 1);
    varint_stream_put_change(&series->points, value - series->counters[at].shown);
    series->counters[at].shown = value;
}

static void put_bands(struct series *series, const char *measure, row_id pool, const uint64_t *bytes,
                      int count)
{
    for (int band = 0; band < count; band++)
        put_counter(series, (struct counter_key){measure, NULL, pool, band}, (int64_t)bytes[band]);
}

static void put_counters(struct series *series, const struct catalog *catalog)
{
    FOR_EACH (account, series->ledger.accounts)
        put_counter(series, (struct counter_key){"account", account_title(account, catalog), account->pool},
                    account->bytes);
    FOR_EACH (pool, series->pools) {
        put_bands(series, "live", pool->id, pool->bands, COUNT_OF(pool->bands));
        put_bands(series, "roles", pool->id, pool->roles, COUNT_OF(pool->roles));
        put_bands(series, "modules", pool->id, pool->modules, COUNT_OF(pool->modules));
        put_counter(series, (struct counter_key){"reserved", NULL, pool->id}, (int64_t)pool->level.reserved);
        put_counter(series, (struct counter_key){"limit", NULL, pool->id}, (int64_t)pool->limit);
    }
    put_counter(series, (struct counter_key){"beside", "other processes"},
                (int64_t)series->ledger.others_bytes);
    put_counter(series, (struct counter_key){"beside", "managed memory"}, (int64_t)series->ledger.managed);
    put_counter(series, (struct counter_key){"beside", "pinned host memory"}, (int64_t)series->ledger.pinned);
    varint_stream_put(&series->points, 0);
}

static void put_moment(struct series *series, const struct page *page)
{
    for (size_t source = 0; source < holding_count(page); source++) {
        struct holding now = series->holdings[source], *shown = &series->shown[source];
        if (now.bytes == shown->bytes && now.count == shown->count)
            continue;
        varint_stream_put(&series->moments, source + 1);
        varint_stream_put_change(&series->moments, (int64_t)(now.bytes - shown->bytes));
        varint_stream_put_change(&series->moments, (int64_t)(now.count - shown->count));
        *shown = now;
    }
    varint_stream_put(&series->moments, 0);
    struct piece *segment_map = NULL;
    FOR_EACH (pool, series->pools) {
        segment_map_add(&segment_map, page, pool->id, &pool->layout,
                        MOST_PIECES / MAX(arrlenu(page->views), 1));
        series->visited += arrlenu(pool->layout.slots) + pool->layout.span_count;
    }
    segment_map_put_changes(&series->moments, series->segment_map, segment_map);
    arrfree(series->segment_map);
    series->segment_map = segment_map;
}

// Moments are taken whenever they have not used more than their share so far, so they spread evenly.
static bool can_afford_moment(const struct series *series, const struct page *page)
{
    double progress = 0.02 + 0.98 * (double)series->next / (double)arrlen(series->view->points);
    double share = progress / (double)arrlen(page->views);
    uint64_t packed =
        varint_stream_packed_bytes(&series->points) + varint_stream_packed_bytes(&series->moments);
    return (double)packed < share * (double)page->packed_room &&
           (double)varint_stream_unpacked_bytes(&series->moments) < share * MOST_UNPACKED_BYTES &&
           (double)series->visited < share * MOST_PIECES_VISITED;
}

// Takes the points up to this event.
static void reach(struct series *series, const struct page *page, int64_t event)
{
    const struct point *points = series->view->points;
    for (; series->next < arrlenu(points) && points[series->next].event <= event; series->next++) {
        const struct point *point = &points[series->next];
        bool is_moment = point->notable || can_afford_moment(series, page);
        varint_stream_put(&series->points, (uint64_t)(point->event - series->event));
        varint_stream_put(&series->points, (uint64_t)(series->now_us - series->time_us));
        varint_stream_put(&series->points, is_moment);
        series->event = point->event;
        series->time_us = series->now_us;
        put_counters(series, page->catalog);
        if (is_moment)
            put_moment(series, page);
    }
}

static void follow_pool(struct pool_series *pool, const struct catalog *catalog, const struct event *event,
                        int band, const struct tag *tag)
{
    uint64_t requested = pool->level.requested;
    level_apply(&pool->level, catalog, event);
    pool->bands[band] += pool->level.requested - requested;
    if (tag) {
        pool->roles[tag->role] += pool->level.requested - requested;
        pool->modules[tag->band] += pool->level.requested - requested;
    }
    block_map_follow(&pool->layout, catalog, event);
    if (event->type == EVENT_LIMIT)
        pool->limit = event->size;
}

// -1 where the event is none of a request's, or the page has no tags.
static int32_t follow_tag(struct shoot *shoot, const struct event *event)
{
    const struct page *page = shoot->page;
    const struct allocation *request = event->allocation;
    if (!page->tags->known || !request || !site_requests(page->catalog, request->site))
        return -1;
    while (arrlenu(shoot->tags) <= request->slot)
        arrput(shoot->tags, -1);
    if (event->type == EVENT_ALLOCATE)
        shoot->tags[request->slot] = tag_of(page->tags, request, shoot->births++);
    return shoot->tags[request->slot];
}

static void hold(struct holding *holding, const struct event *event)
{
    bool born = event->type == EVENT_ALLOCATE;
    holding->bytes += born ? event->size : -event->size;
    holding->count += born ? 1 : UINT64_MAX;
}

static bool visit(void *context, const struct event *event)
{
    struct shoot *shoot = context;
    const struct page *page = shoot->page;
    const struct site *site = event_allocation_site(event);
    int32_t tag = follow_tag(shoot, event);
    if (page->view_of[site->gpu] < 0)
        return true;
    struct series *series = &shoot->films[page->view_of[site->gpu]];
    struct share share = page->shares[site - page->catalog->sites];
    reach(series, page, event->number - 1);
    series->now_us = MAX(series->now_us, event->time_us);
    ledger_follow(&series->ledger, page->catalog, event);
    FOR_EACH (pool, series->pools)
        if (pool->id == site->pool)
            follow_pool(pool, page->catalog, event, share.band, tag < 0 ? NULL : &page->tags->all[tag]);
    if (!event->allocation || event->type == EVENT_FREE)
        return true;
    if (share.source >= 0)
        hold(&series->holdings[share.source], event);
    if (tag >= 0 && catalog_pool_counts(page->catalog, site->pool))
        hold(&series->holdings[page->sources + (size_t)tag], event);
    return true;
}

static void start_series(struct series *series, const struct page *page, const struct view *view)
{
    series->view = view;
    series->holdings = heap_zeroed(holding_count(page), sizeof *series->holdings);
    series->shown = heap_zeroed(holding_count(page), sizeof *series->shown);
    for (row_id id = 1; id < arrlen(page->catalog->pools); id++)
        if (page->catalog->pools[id].gpu == view->gpu && catalog_pool_counts(page->catalog, id))
            arrput(series->pools, (struct pool_series){.id = id});
    varint_stream_start(&series->points);
    varint_stream_start(&series->moments);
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

static void describe_view(cJSON *object, const struct page *page, const struct series *series)
{
    const struct gpu *gpu = &page->catalog->gpus[series->view->gpu];
    const struct gpu_report *report = &page->report->gpus[series->view->gpu];
    const char *name;
    json_gpu(object, page->catalog, series->view->gpu);
    json_count(object, "process", (uint64_t)gpu->process);
    json_count(object, "total_bytes", gpu->total_bytes);
    json_count(object, "peak_event", (uint64_t)report->peak.event);
    json_count(object, "opening_event", (uint64_t)gpu_report_moment(report, &name)->event);
    json_text(object, "opening", name);
    cJSON_AddBoolToObject(object, "ran_out",
                          report->failed_request.cause.site || report->starved_call.cause.site);
    cJSON *pools = cJSON_AddArrayToObject(object, "pools");
    FOR_EACH (pool, series->pools)
        describe_pool(json_append_object(pools), page->catalog, pool->id);
    cJSON *counters = cJSON_AddArrayToObject(object, "counters");
    for (ptrdiff_t i = 0; i < hmlen(series->counters); i++) {
        const struct counter_key *key = &series->counters[i].key;
        cJSON *counter = json_append_object(counters);
        json_text(counter, "measure", key->measure);
        json_text(counter, "name", key->name);
        json_count(counter, "pool", (uint64_t)key->pool);
        json_count(counter, "band", (uint64_t)key->band);
    }
}

static void finish_series(struct series *series, const struct page *page, cJSON *object)
{
    reach(series, page, INT64_MAX);
    describe_view(object, page, series);
    varint_stream_finish(&series->points, object, "points");
    varint_stream_finish(&series->moments, object, "moments");
    FOR_EACH (pool, series->pools)
        block_map_free(&pool->layout);
    arrfree(series->pools);
    ledger_free(&series->ledger);
    free(series->holdings);
    free(series->shown);
    hmfree(series->counters);
    arrfree(series->segment_map);
}

bool page_series(struct page *page, struct error *error)
{
    size_t count = arrlenu(page->views);
    struct shoot shoot = {page, heap_zeroed(count, sizeof *shoot.films)};
    for (size_t i = 0; i < count; i++)
        start_series(&shoot.films[i], page, &page->views[i]);
    bool ok = trace_scan(page->trace, 0, visit, &shoot, error);
    cJSON *views = cJSON_AddArrayToObject(page->data, "views");
    for (size_t i = 0; i < count; i++)
        finish_series(&shoot.films[i], page, json_append_object(views));
    free(shoot.films);
    arrfree(shoot.tags);
    return ok;
}
