// A call found no memory, and `record --rescue` kept the job alive; or it would have.
#include <inttypes.h>

#include "report/findings/starving.h"
#include "report/remedies/table.h"
#include "trace/model/rescue_text.h"

enum {
    MOST_SIMULATED = 4
};

static bool describe(struct finding_context *context, const struct rescue_group *group, bool simulates)
{
    const struct event *rescue = &group->rescue;
    struct failure failure = {group->starved, .moment = group->moment};
    char times[64] = "";
    if (group->count > 1)
        text_append(times, sizeof times, " %s times; at first", count_text(group->count).text);
    struct finding *finding = finding_add(
        context, SEVERITY_WARNING, rescue->site, starving_headroom(&failure), "%s, was rescued%s %s",
        rescue_subject(context->catalog, rescue).text, *times ? times : ":", rescue_means(rescue).text);
    if (failure.cause.free_bytes != UNKNOWN_BYTES)
        FINDING_SAY(finding->evidence, "%s ran out of memory with %s free, and was called again (thread %d).",
                    rescue->site->call ? rescue->site->call : "It", size_text(failure.cause.free_bytes).text,
                    rescue->site->thread);
    const struct pool_state *idle = simulates ? starving_idle_pool(&failure) : NULL;
    if (idle) {
        bool ok = starving_offer_room(context, &failure, idle, finding);
        // A replay repeats the rescue, so it would test nothing.
        while (arrlen(finding->replays))
            free(arrpop(finding->replays));
        return ok;
    }
    if (rescue->status == RESCUED_BY_POOL) {
        starving_offer_release(context->catalog, framework_named(rescue->text), rescue->site, finding);
    } else if (rescue->status != RESCUED_BY_REPEATING) {
        // It lacked no more than the reserve, however much it asked for.
        finding->bytes = MIN(finding->bytes, rescue->address);
        FINDING_SAY(finding->evidence,
                    "A job whose sizes are fixed would have had that memory without --rescue.");
        FINDING_SAY(finding->fixes, "where the job sizes itself by the free memory, have it leave %s more",
                    size_text(finding->bytes).text);
    }
    return true;
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct rescue_group *groups = context->gpu->rescues.groups;
    FOR_EACH (group, groups)
        if (!describe(context, group,
                      group - groups < MOST_SIMULATED && group->starved.type == EVENT_STARVED &&
                          group->starved.number > context->catalog->run.trimmed_event))
            return false;
    return true;
}

const struct finding_kind rescued_finding = {"rescued", .detect = detect};

// A size that a person typed stays as it is, and then takes the reserve with it.
static bool looks_typed(uint64_t size)
{
    return size % (256 * MIB) == 0 || round_up(round_down(size, 100000000), 2 * MIB) >= size;
}

static bool flush_serves(struct finding_context *context, const struct failure *failure,
                         const struct pool_state *idle, bool *serves)
{
    const struct pool *pool = &context->catalog->pools[idle->pool];
    struct run_result result;
    int64_t event = failure->cause.number;
    struct replay_spec spec = {idle->pool, .retry_outside = true, .survived_until = event, .until = event};
    if (!remedies_of(pool->framework)->release || pool_is_sized_once(pool) || pool->opaque)
        return true;
    if (!replay_simulate(context->trace, spec, &result, context->error))
        return false;
    *serves = result.outcome == OUTCOME_OK && result.outside_retries && !result.redid_line;
    return true;
}

// A pool that caches makes do without the reserve as it would under a cap. One that is sized once must be
// made smaller by that much, which JAX's, a share of the whole GPU, is not.
static bool reserve_serves(struct finding_context *context, const struct failure *failure,
                           const struct pool_state *idle, uint64_t reserve, bool *serves)
{
    const struct pool *pool = &context->catalog->pools[idle->pool];
    if (!pool_is_sized_once(pool))
        return pool->opaque ||
               replay_gets_past(context->trace, (struct replay_spec){idle->pool, .headroom = reserve},
                                failure->cause.number, serves, context->error);
    uint64_t size = 0;
    if (pool_framework(pool)->settings_for_life && !looks_typed(idle->level.reserved) &&
        !pool_size_smaller(context, &failure->cause, idle, reserve, &size))
        return false;
    *serves = size;
    return true;
}

bool starving_offer_rescue(struct finding_context *context, const struct failure *failure,
                           const struct pool_state *idle, struct greedy_line greedy, struct finding *finding)
{
    const struct event *cause = &failure->cause;
    uint64_t total = context->catalog->gpus[context->gpu->gpu].total_bytes;
    if (context->gpu->rescues.asked || !text_equal(context->catalog->run.source, SOURCE_RECORDING) ||
        !total || cause->type != EVENT_FAILURE || site_makes_pool(cause->site) ||
        (cause->site->kind != KIND_REQUEST && !call_is_repeatable(cause->site->call)))
        return true;
    bool by_flush = false, by_reserve = false;
    bool usual = finding->bytes <= reserve_default(total);
    uint64_t reserve = usual ? reserve_default(total) : round_up(finding->bytes, GIB);
    if (idle && (!flush_serves(context, failure, idle, &by_flush) ||
                 (!by_flush && !reserve_serves(context, failure, idle, reserve, &by_reserve))))
        return false;
    bool by_line = greedy.bytes > 4 * reserve && !looks_typed(greedy.bytes);
    char size[32] = "", condition[800] = "";
    if (!usual && !by_flush)
        text_append(size, sizeof size, "=%" PRIu64 "GiB", reserve / GIB);
    if (by_reserve && pool_is_sized_once(&context->catalog->pools[idle->pool]))
        text_append(condition, sizeof condition, ", if the pool is sized by the free memory");
    else if (by_line && !by_flush && !by_reserve)
        text_append(condition, sizeof condition, ", if %s goes by the free memory",
                    site_text(context->catalog, greedy.site).text);
    if (by_flush || by_reserve || by_line)
        FINDING_SAY(finding->fixes, "with no change to the program%s: gpumem record --rescue%s", condition,
                    size);
    return true;
}
