#include "report/report.h"

#include "lib/containers.h"
#include "lib/size.h"

struct pass {
    struct report *report;
    struct holding *holdings;
    struct pool_report **pools; // by row_id; null for one that is not reported
};

static void list_pools(struct report *report)
{
    const struct catalog *catalog = report->catalog;
    for (row_id id = 1; id < arrlen(catalog->pools); id++) {
        if (!catalog_pool_counts(catalog, id))
            continue;
        const struct pool *pool = &catalog->pools[id];
        ptrdiff_t at = arrlen(report->pools);
        while (at && pool_outranks(pool, &catalog->pools[report->pools[at - 1].pool]))
            at--;
        arrins(report->pools, at, (struct pool_report){.pool = id});
        report->requests += pool->requests;
        report->peak = level_higher(report->peak, pool->peak);
        report->last = level_higher(report->last, pool->last);
    }
}

static void follow_kind(struct kind_report *kind, const struct event *event)
{
    if (event->type == EVENT_ALLOCATE) {
        kind->allocations++;
        kind->live_bytes += event->size;
        kind->peak_bytes = MAX(kind->peak_bytes, kind->live_bytes);
    } else if (event->type == EVENT_COMPLETE) {
        kind->live_bytes -= event->size;
    }
}

static void follow_pool(struct pass *pass, struct pool_report *pool, const struct event *event)
{
    const struct catalog *catalog = pass->report->catalog;
    struct level level = pool->timeline.last;
    level_apply(&level, catalog, event);
    if (level.requested != pool->timeline.last.requested || level.reserved != pool->timeline.last.reserved)
        timeline_add(&pool->timeline, event->time_us, level);
    if (event->type == EVENT_ALLOCATE && event->number == catalog->pools[pool->pool].peak_event) {
        pool->at_peak = holders_of_pool(pass->holdings, catalog, pool->pool);
        pool->peak_us = event->time_us;
    }
    if (!pool->failure.site && event_out_of_memory(event) && !event->recovered &&
        site_requests(catalog, event->site))
        pool->failure = *event;
}

static bool visit(void *context, const struct event *event)
{
    struct pass *pass = context;
    const struct site *site = event_origin(event);
    holdings_follow(pass->holdings, pass->report->catalog, event);
    follow_kind(&pass->report->kinds[site->kind], event);
    if (pass->pools[site->pool])
        follow_pool(pass, pass->pools[site->pool], event);
    return true;
}

bool report_build(struct trace *trace, struct report *report, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    *report = (struct report){.path = trace_path(trace), .catalog = catalog};
    list_pools(report);
    struct pass pass = {report, holdings_create(catalog),
                        heap_zeroed(arrlenu(catalog->pools), sizeof(void *))};
    FOR_EACH (pool, report->pools)
        pass.pools[pool->pool] = pool;
    bool ok = trace_scan(trace, 0, visit, &pass, error);
    free(pass.holdings);
    free(pass.pools);
    return ok;
}

void report_free(struct report *report)
{
    FOR_EACH (pool, report->pools)
        arrfree(pool->at_peak);
    arrfree(report->pools);
}
