// The strategies side by side: each simulates the pool to look at first, on a thread of its own.
#include <pthread.h>

#include "lib/containers.h"
#include "replay/replay.h"
#include "report/render/html/page.h"

struct comparison {
    struct trace *trace;
    struct replay_spec spec;
    struct run_result result;
    bool ok;
    struct error error;
    pthread_t thread;
    bool threaded;
};

static void *simulate(void *context)
{
    struct comparison *comparison = context;
    comparison->ok =
        replay_simulate(comparison->trace, comparison->spec, &comparison->result, &comparison->error);
    return NULL;
}

static void describe(cJSON *object, const struct comparison *comparison)
{
    json_text(object, "strategy", comparison->spec.strategy->name);
    json_text(object, "summary", comparison->spec.strategy->summary);
    json_text(object, "refusal", comparison->ok ? NULL : comparison->error.message);
    json_text(object, "outcome", comparison->ok ? outcome_name(comparison->result.outcome) : NULL);
    cJSON_AddBoolToObject(object, "approximate", comparison->result.approximate);
    json_count(object, "requests", comparison->result.requests);
    json_count(object, "peak_reserved_bytes", comparison->result.peak.reserved);
    json_count(object, "driver_calls", comparison->result.takes + comparison->result.returns);
}

static row_id pool_to_compare(const struct report *report)
{
    FOR_EACH (entry, report->pools) {
        const struct pool *pool = &report->catalog->pools[entry->pool];
        if (pool->gpu == report->first_gpu && pool->requests && !pool->opaque)
            return entry->pool;
    }
    return 0;
}

bool page_compare(struct page *page, struct error *error)
{
    row_id pool = pool_to_compare(page->report);
    size_t blocks = pool ? page->views[0].most_blocks : 0;
    struct comparison *comparisons = NULL;
    bool ok = true;
    for (size_t i = 0; ok && pool && blocks <= MOST_COMPARED_BLOCKS && strategies[i]; i++) {
        struct comparison comparison = {.spec = {.pool = pool, .strategy = strategies[i]}};
        // It is for finding faults, and no way to run a job.
        if (strategies[i] == &guard_strategy)
            continue;
        ok = trace_reopen(page->trace, &comparison.trace, error);
        if (ok)
            arrput(comparisons, comparison);
    }
    FOR_EACH (comparison, comparisons)
        comparison->threaded = pthread_create(&comparison->thread, NULL, simulate, comparison) == 0;
    json_count(page->data, "compared_pool", (uint64_t)pool);
    json_count(page->data, "compared_blocks", blocks);
    cJSON *rows = cJSON_AddArrayToObject(page->data, "strategies");
    FOR_EACH (comparison, comparisons) {
        if (comparison->threaded)
            pthread_join(comparison->thread, NULL);
        else
            simulate(comparison);
        describe(json_append_object(rows), comparison);
        trace_close(comparison->trace);
    }
    arrfree(comparisons);
    return ok;
}
