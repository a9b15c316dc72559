#include "replay/tune/workload.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/follow/other_processes.h"
#include "trace/model/failures.h"

struct workload_scan {
    struct workload *job;
    struct level level;
    const struct site *last_request;
    uint64_t managed;
};

static bool follow(void *context, const struct event *event)
{
    struct workload_scan *scan = context;
    struct workload *job = scan->job;
    const struct catalog *catalog = job->catalog;
    const struct site *site = event_allocation_site(event);
    bool ours = site->pool == job->pool;
    bool ran_out = event_is_request_oom(catalog, event);
    bool refused = ran_out && ours;
    job->neighbour_failed |= ran_out && !ours;
    if (ours)
        level_apply(&scan->level, catalog, event);
    uint64_t live = scan->level.requested + (refused ? event->size : 0);
    if (live > job->floor) {
        job->floor = live;
        job->floor_event = *event;
    }
    if (ours && event->type == EVENT_ALLOCATE && site_requests(catalog, site)) {
        job->many_streams |= scan->last_request && scan->last_request->stream != site->stream;
        scan->last_request = site;
    }
    job->hidden_retries += ours && event->type == EVENT_RETRY;
    job->python |= site->stack != 0;
    if (!job->fault && event_is_fatal(event))
        job->fault = event->text;
    // Only PyTorch asks this, and its own allocators answer.
    if ((event->type == EVENT_QUERY || event->type == EVENT_ANSWER) &&
        text_equal(event->text, QUERY_LARGEST_BLOCK) &&
        !text_equal(catalog->pools[site->pool].name, POOL_PYTORCH) &&
        !text_equal(job->framework, POOL_PYTORCH))
        job->pluggable = event->type == EVENT_QUERY;
    if (!job->failure.site && (refused || event_is_outside_oom(catalog, event)))
        job->failure = *event;
    if (event->allocation && site->kind == KIND_MANAGED && event->type != EVENT_FREE)
        scan->managed += event->type == EVENT_ALLOCATE ? event->size : -event->size;
    if (event->type == EVENT_MEASUREMENT)
        job->others =
            MAX(job->others, others_at_check(event, catalog->gpus[site->gpu].total_bytes, scan->managed));
    return true;
}

const char *workload_variable(const struct workload *job, const char *name)
{
    return catalog_fact(job->catalog, job->process, FACT_ENVIRONMENT, name);
}

bool workload_survey(struct trace *trace, row_id id, struct workload *job, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    const struct pool *pool = &catalog->pools[id];
    bool recording = text_equal(catalog->run.source, SOURCE_RECORDING);
    *job = (struct workload){.catalog = catalog,
                             .pool = id,
                             .process = catalog->gpus[pool->gpu].process,
                             .framework = pool->name,
                             .python = !recording,
                             .cut_short = !catalog->run.finished || catalog->run.exit_status > 0,
                             .outside_known = recording || catalog->gpus[pool->gpu].total_bytes};
    // With this backend, PyTorch's requests show as the program's own.
    if (text_equal(pool->name, POOL_DRIVER) &&
        (text_has(workload_variable(job, "PYTORCH_CUDA_ALLOC_CONF"), "cudaMallocAsync") ||
         text_has(workload_variable(job, "PYTORCH_ALLOC_CONF"), "cudaMallocAsync")))
        job->framework = POOL_PYTORCH;
    if (!trace_scan(trace, pool->gpu, follow, &(struct workload_scan){job}, error))
        return false;
    job->framework = job->pluggable ? POOL_PYTORCH : job->framework;
    job->cut_short |= job->failure.site || job->fault || job->neighbour_failed;
    return true;
}
