// The strategies side by side: each simulates the pool to look at first, on a thread of its own.
#include <pthread.h>

#include "lib/containers.h"
#include "replay/replay.h"
#include "report/render/html/page.h"

struct trial {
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
    struct trial *trial = context;
    trial->ok = replay_simulate(trial->trace, trial->spec, &trial->result, &trial->error);
    return NULL;
}

static void describe(cJSON *object, const struct trial *trial)
{
    json_text(object, "strategy", trial->spec.strategy->name);
    json_text(object, "summary", trial->spec.strategy->summary);
    json_text(object, "refusal", trial->ok ? NULL : trial->error.message);
    json_text(object, "outcome", trial->ok ? outcome_name(trial->result.outcome) : NULL);
    cJSON_AddBoolToObject(object, "approximate", trial->result.approximate);
    json_count(object, "requests", trial->result.requests);
    json_count(object, "peak_reserved_bytes", trial->result.peak.reserved);
    json_count(object, "driver_calls", trial->result.takes + trial->result.returns);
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
    struct trial *trials = NULL;
    bool ok = true;
    for (size_t i = 0; ok && pool && strategies[i]; i++) {
        struct trial trial = {.spec = {.pool = pool, .strategy = strategies[i]}};
        // It is for finding faults, and no way to run a job.
        if (strategies[i] == &guard_strategy)
            continue;
        ok = trace_reopen(page->trace, &trial.trace, error);
        if (ok)
            arrput(trials, trial);
    }
    FOR_EACH (trial, trials)
        trial->threaded = pthread_create(&trial->thread, NULL, simulate, trial) == 0;
    json_count(page->data, "compared_pool", (uint64_t)pool);
    cJSON *rows = cJSON_AddArrayToObject(page->data, "strategies");
    FOR_EACH (trial, trials) {
        if (trial->threaded)
            pthread_join(trial->thread, NULL);
        else
            simulate(trial);
        describe(json_append_object(rows), trial);
        trace_close(trial->trace);
    }
    arrfree(trials);
    return ok;
}
