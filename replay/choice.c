// Which of a trace's pools to replay.
#include <string.h>
#include <strings.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/replay.h"
#include "trace/follow/failures.h"

// A job of many ranks would have too long a list.
#define CHOICES_SHOWN 8

int replay_rank_of(const struct catalog *catalog, row_id process)
{
    FOR_EACH (other, catalog->processes)
        if (other > catalog->processes && other->rank >= 0)
            return catalog->processes[process].rank;
    return process - 1;
}

static bool is_asked_for(const struct catalog *catalog, const struct pool *pool,
                         const struct replay_options *options)
{
    const struct gpu *gpu = &catalog->gpus[pool->gpu];
    return (options->rank < 0 || options->rank == replay_rank_of(catalog, gpu->process)) &&
           (options->gpu < 0 || options->gpu == gpu->ordinal) &&
           (!options->gpu_uuid ||
            (gpu->uuid && !strncasecmp(gpu->uuid, options->gpu_uuid, strlen(options->gpu_uuid)))) &&
           (!options->pool || text_equal(options->pool, pool->name));
}

// The first rank to fail takes the others with it.
bool nominee_comes_first(const struct nominee *nominee, const struct nominee *other)
{
    const struct pool *pool = nominee->pool, *rival = other->pool;
    if (!pool || !rival)
        return pool;
    if (pool->opaque != rival->opaque)
        return rival->opaque;
    if (nominee->failed_us != other->failed_us)
        return nominee->failed_us < other->failed_us;
    // A log of requests shows no reserved bytes.
    return pool_outranks(pool, rival) ||
           (!pool_outranks(rival, pool) && pool->peak.requested > rival->peak.requested);
}

static struct nominee nominate(const struct catalog *catalog, const struct gpu_failures *failures,
                               const struct replay_options *options)
{
    struct nominee best = {0};
    for (row_id id = 1; id < arrlen(catalog->pools); id++) {
        struct nominee next = {&catalog->pools[id]};
        if (__builtin_add_overflow(failures[next.pool->gpu].failed_us, MAX(catalog->run.started_us, 0),
                                   &next.failed_us))
            next.failed_us = INT64_MAX;
        if (catalog_pool_counts(catalog, id) && is_asked_for(catalog, next.pool, options) &&
            nominee_comes_first(&next, &best))
            best = next;
    }
    return best;
}

bool replay_nominate(struct trace *trace, const struct replay_options *options, struct nominee *nominee,
                     struct error *error)
{
    struct gpu_failures *failures;
    if (!gpu_failures_find(trace, &failures, error))
        return false;
    *nominee = nominate(trace_catalog(trace), failures, options);
    free(failures);
    return true;
}

static bool refuse_choice(const struct trace *trace, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    char choices[900] = "";
    int count = 0;
    for (row_id id = 1; id < arrlen(catalog->pools); id++) {
        const struct gpu *gpu = &catalog->gpus[catalog->pools[id].gpu];
        if (!catalog_pool_counts(catalog, id) || count++ >= CHOICES_SHOWN)
            continue;
        text_append(choices, sizeof choices, "%s--rank=%d --gpu=%d", count > 1 ? ", " : "",
                    replay_rank_of(catalog, gpu->process), gpu->ordinal);
        text_append(choices, sizeof choices, gpu->uuid ? " (%s on %.12s)" : " (%s)", catalog->pools[id].name,
                    gpu->uuid);
    }
    if (!count)
        return FAIL(error, "%s holds no GPU allocations, so there is nothing to replay", trace_path(trace));
    return FAIL(error, "%s has no such rank, GPU or pool; it has %s%s", trace_path(trace), choices,
                count > CHOICES_SHOWN ? " and more" : "");
}

static bool can_replay(const struct trace *trace, const struct pool *pool,
                       const struct replay_options *options, struct error *error)
{
    const char *flag = pool_framework(pool)->requests_flag;
    char fix[128] = "";
    if (flag)
        text_append(fix, sizeof fix, ". Record the job again with `gpumem record --%s`", flag);
    if (pool->opaque)
        return FAIL(
            error,
            "%s: %s is opaque: the trace has its segments but not its requests, so there is nothing to replay%s",
            trace_path(trace), pool_title(pool), fix);
    if (options->headroom && !options->capacity && !trace_catalog(trace)->gpus[pool->gpu].total_bytes)
        return FAIL(error, "%s does not say how large the GPU was, so --headroom needs --capacity too",
                    trace_path(trace));
    return true;
}

bool replay_choose_pool(struct trace *trace, const struct replay_options *options, struct replay *replay,
                        struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    const struct pool *pools = catalog->pools;
    struct gpu_failures *failures;
    if (!gpu_failures_find(trace, &failures, error))
        return false;
    const struct pool *best = nominate(catalog, failures, options).pool;
    row_id chosen = best ? (row_id)(best - pools) : 0;
    const struct gpu_failures *on_gpu = &failures[pools[chosen].gpu];
    replay->spec.pool = chosen;
    replay->spec.probes = on_gpu->accesses;
    replay->recording_failed = on_gpu->starved || on_gpu->refused;
    replay->spec.survived_until =
        MAX(on_gpu->survived_until, options->script ? options->script->from_event : 0);
    replay->recorded_status = on_gpu->fault;
    replay->recorded_fault = on_gpu->fault_name;
    free(failures);
    return chosen ? can_replay(trace, &pools[chosen], options, error) : refuse_choice(trace, error);
}
