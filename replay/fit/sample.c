#include "replay/fit/sample.h"

#include "lib/containers.h"
#include "replay/replay.h"
#include "trace/model/failures.h"

struct reader {
    struct sample *sample;
    int32_t *by_slot;
};

static int32_t add_request(struct sample *sample, const struct event *event, row_id label)
{
    arrput(sample->requests, ((struct sampled_request){.site = event->site,
                                                       .bytes = MAX(event->size, 1),
                                                       .label = label,
                                                       .born = (int32_t)arrlen(sample->moves),
                                                       .ended = NEVER,
                                                       .requests_lived = NEVER}));
    return (int32_t)arrlen(sample->requests) - 1;
}

static void take_request(struct reader *reader, const struct event *event)
{
    struct sample *sample = reader->sample;
    size_t slot = event->allocation->slot;
    while (arrlenu(reader->by_slot) <= slot)
        arrput(reader->by_slot, -1);
    if (event->type == EVENT_ALLOCATE)
        reader->by_slot[slot] = add_request(sample, event, event->allocation->label);
    int32_t index = reader->by_slot[slot];
    if (index < 0)
        return;
    if (event->type == EVENT_FREE)
        sample->requests[index].requests_lived = (int32_t)arrlen(sample->requests) - 1 - index;
    if (event->type == EVENT_COMPLETE)
        sample->requests[index].ended = (int32_t)arrlen(sample->moves);
    arrput(sample->moves,
           ((struct sampled_move){event->number, event->time_us, event->site, index, event->type}));
}

static void take_other(struct sample *sample, const struct event *event)
{
    struct other_event other = {*event};
    if (event->allocation) {
        other.allocation = *event->allocation;
        sample->unused_slot = MAX(sample->unused_slot, other.allocation.slot + 1);
    }
    arrput(sample->moves, ((struct sampled_move){.index = (int32_t)arrlen(sample->others)}));
    arrput(sample->others, other);
}

static bool follow(void *state, const struct event *event)
{
    struct reader *reader = state;
    struct sample *sample = reader->sample;
    const struct workload *workload = &sample->workload;
    const struct site *site = event_allocation_site(event);
    bool request = site->pool == workload->pool && site_requests(workload->catalog, site);
    if (workload->failure.site && event->number >= workload->failure.number) {
        if (request) {
            int32_t index = add_request(sample, event, event->label);
            arrput(sample->moves, ((struct sampled_move){event->number, event->time_us, event->site, index,
                                                         EVENT_ALLOCATE}));
        }
        return false;
    }
    sample->restores |= site->restored;
    sample->abridged = arrlen(sample->requests) >= MOST_SAMPLED_REQUESTS;
    if (request && event->allocation)
        take_request(reader, event);
    else if (site->kind != KIND_REQUEST || !event->allocation)
        take_other(sample, event);
    return !sample->abridged;
}

static bool find_placement(struct sample *sample, struct error *error)
{
    const struct catalog *catalog = sample->workload.catalog;
    const struct pool *pool = &catalog->pools[sample->workload.pool];
    struct replay_options options = {.device = DEVICE_SIM,
                                     .rank = replay_rank_of(catalog, sample->workload.process),
                                     .gpu = catalog->gpus[pool->gpu].ordinal,
                                     .pool = pool->name};
    struct replay replay;
    if (!replay_run(sample->trace, &options, &replay, error))
        return false;
    sample->placement = replay.placement == PLACE_ASCENDING ? PLACE_ASCENDING : PLACE_DESCENDING;
    return true;
}

bool sample_read(struct trace *trace, row_id pool, uint64_t size, struct sample *sample, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    *sample = (struct sample){size, trace};
    if (catalog->run.trimmed_event)
        return FAIL(error, "%s is trimmed, and so lacks most of its requests; record a few steps of the job",
                    trace_path(trace));
    struct reader reader = {sample};
    bool ok = workload_read(trace, &(struct script){pool}, 0, &sample->workload, error) &&
              find_placement(sample, error) &&
              trace_scan(trace, catalog->pools[pool].gpu, follow, &reader, error);
    sample->failed = sample->workload.failure.site || sample->workload.neighbour_failed;
    arrfree(reader.by_slot);
    return ok;
}

void sample_free(struct sample *sample)
{
    arrfree(sample->requests);
    arrfree(sample->moves);
    arrfree(sample->others);
}
