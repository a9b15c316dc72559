#include "replay/tune/workload.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "replay/engine/spec.h"
#include "replay/tune/frameworks.h"
#include "trace/follow/other_processes.h"
#include "trace/model/failures.h"

struct workload_scan {
    struct workload *workload;
    struct level level;
    const struct site *last_request;
    uint64_t managed;
    int64_t survived_until;
};

static bool follow(void *context, const struct event *event)
{
    struct workload_scan *scan = context;
    struct workload *workload = scan->workload;
    bool counts = event->number >= scan->survived_until && !workload->fault;
    const struct catalog *catalog = workload->catalog;
    const struct site *site = event_allocation_site(event);
    bool ours = site->pool == workload->pool;
    bool ran_out = counts && event_is_request_oom(catalog, event);
    bool refused = ran_out && ours;
    workload->neighbour_failed |= ran_out && !ours;
    if (ours)
        level_apply(&scan->level, catalog, event);
    uint64_t live = scan->level.requested + (refused ? event->size : 0);
    if (live > workload->floor) {
        workload->floor = live;
        workload->floor_event = *event;
    }
    if (ours && event->type == EVENT_ALLOCATE && site_requests(catalog, site)) {
        workload->many_streams |= scan->last_request && scan->last_request->stream != site->stream;
        scan->last_request = site;
    }
    workload->hidden_retries += ours && event->type == EVENT_RETRY;
    workload->python |= site->stack != 0;
    if (!workload->fault && event_is_fatal(event))
        workload->fault = event->text;
    // The own allocators of a framework that asks this can answer it.
    if ((event->type == EVENT_QUERY || event->type == EVENT_ANSWER) &&
        text_equal(event->text, QUERY_LARGEST_BLOCK) &&
        !tunings[catalog->pools[site->pool].framework].asks_largest_block &&
        !tunings[workload->framework].asks_largest_block)
        workload->pluggable = event->type == EVENT_QUERY;

    if (!workload->failure.site && (refused || (counts && event_is_outside_oom(catalog, event))))
        workload->failure = *event;
    if (event->allocation && site->kind == KIND_MANAGED && event->type != EVENT_FREE)
        scan->managed += event->type == EVENT_ALLOCATE ? event->size : -event->size;
    if (event->type == EVENT_MEASUREMENT)
        workload->others = MAX(workload->others,
                               others_at_check(event, catalog->gpus[site->gpu].total_bytes, scan->managed));
    return true;
}

bool workload_is_long(const struct workload *workload)
{
    return workload->catalog->pools[workload->pool].requests > UINT64_C(2) * SHORT_REPLAY_REQUESTS;
}

const char *workload_variable(const struct workload *workload, const char *name)
{
    return catalog_fact(workload->catalog, workload->process, FACT_ENVIRONMENT, name);
}

// The driver's pool may be the backend of a framework, whose requests then show as the program's own.
static enum framework_id framework_over_driver(const struct workload *workload)
{
    for (enum framework_id id = 0; id < FRAMEWORK_COUNT; id++)
        for (const char *const *name = tunings[id].backend_variables; *name; name++)
            if (text_has(workload_variable(workload, *name), "cudaMallocAsync"))
                return id;
    return workload->framework;
}

static enum framework_id framework_that_asks(void)
{
    enum framework_id id = FRAMEWORK_COUNT - 1;
    while (id && !tunings[id].asks_largest_block)
        id--;
    return id;
}

bool workload_read(struct trace *trace, const struct script *script, int64_t survived_until,
                   struct workload *workload, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    row_id id = script->pool;
    const struct pool *pool = &catalog->pools[id];
    bool recording = text_equal(catalog->run.source, SOURCE_RECORDING);
    *workload = (struct workload){.catalog = catalog,
                                  .pool = id,
                                  .process = catalog->gpus[pool->gpu].process,
                                  .framework = pool->framework,
                                  .python = !recording,
                                  .cut_short = !catalog->run.finished || catalog->run.exit_status > 0,
                                  .outside_known = recording || catalog->gpus[pool->gpu].total_bytes};
    if (pool_framework(pool)->is_driver)
        workload->framework = framework_over_driver(workload);
    // It reads on to the trace's end, which may have a fault.
    struct script skips = {id, script->skipped, script->skipped_count};
    struct workload_scan scan = {workload, .survived_until = survived_until};
    struct script_reader reader = {&skips, catalog, {follow, &scan}};
    bool ok = trace_scan(trace, pool->gpu, script_follow, &reader, error);
    script_reader_free(&reader);
    if (!ok)
        return false;
    workload->floor = MAX(workload->floor, script->need);
    workload->framework = workload->pluggable ? framework_that_asks() : workload->framework;
    workload->cut_short |= workload->failure.site || workload->fault || workload->neighbour_failed;
    return true;
}
