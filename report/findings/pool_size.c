// Sizes for a pool that never gives memory back, as RMM's and JAX's do.
#include "report/findings/verdict.h"
#include "report/remedies/table.h"

// The trace ends at the first call to starve. Libraries load more code and take more memory after that one.
#define GENEROUS_HEADROOM (2 * GIB)
#define LEAST_HEADROOM (256 * MIB)

static struct sizing sizing_of(const struct catalog *catalog, row_id pool, uint64_t size)
{
    return remedies_of(catalog->pools[pool].framework)->size(catalog, pool, size);
}

// The first of two sizes that holds `least`, and gets past the failure where a replay can tell.
static bool choose(struct finding_context *context, const struct event *cause, row_id id,
                   const uint64_t sizes[2], uint64_t least, uint64_t *chosen)
{
    const struct pool *pool = &context->catalog->pools[id];
    *chosen = 0;
    for (int i = 0; i < 2 && !*chosen; i++) {
        uint64_t size = round_down(sizes[i], 2 * MIB);
        struct line_text config = sizing_of(context->catalog, id, size).remedy.config;
        bool passes = size && size >= least && context->catalog->gpus[pool->gpu].total_bytes;
        struct replay_spec spec = {.pool = id, .config = config.text};
        struct run_result result = {.outcome = OUTCOME_OK};
        bool own = cause->site->pool == id && cause == &context->gpu->failed_request.cause;
        if (passes && !pool->opaque &&
            !(own ? verdict_simulate(context, spec, true, &result)
                  : replay_gets_past(context->trace, spec, cause->number, &passes, context->error)))
            return false;
        passes &= result.outcome == OUTCOME_OK;
        *chosen = passes ? size : 0;
    }
    return true;
}

// What the pool holds, and what it could have taken besides.
static uint64_t within_reach(const struct event *cause, const struct pool_state *state)
{
    return state->level.reserved + (cause->free_bytes == UNKNOWN_BYTES ? 0 : cause->free_bytes);
}

bool pool_size_smaller(struct finding_context *context, const struct event *cause,
                       const struct pool_state *state, uint64_t headroom, uint64_t *size)
{
    uint64_t most = sub_saturating(within_reach(cause, state), headroom);
    return choose(context, cause, state->pool, (uint64_t[]){sub_saturating(most, GENEROUS_HEADROOM), most},
                  context->catalog->pools[state->pool].peak.requested, size);
}

bool pool_size_larger(struct finding_context *context, const struct event *cause,
                      const struct pool_state *state, uint64_t *size)
{
    uint64_t reach = within_reach(cause, state), least = state->level.requested + cause->size;
    // Where it had that much, it was in pieces, and only a replay could show that less than this will do.
    if (context->catalog->pools[state->pool].opaque && least <= state->level.reserved)
        least = state->level.reserved + cause->size;
    uint64_t ample =
        round_up(2 * MAX(state->level.reserved + cause->size, context->gpu->projection.need), 2 * MIB);
    return choose(context, cause, state->pool,
                  (uint64_t[]){MIN(ample, sub_saturating(reach, GENEROUS_HEADROOM)),
                               MIN(ample, sub_saturating(reach, LEAST_HEADROOM))},
                  least, size);
}

static void offer(const struct sizing *sizing, uint64_t size, struct finding *finding)
{
    FINDING_SAY(finding->fixes, "size %s at %s: %s", sizing->subject, size_text(size).text,
                sizing->remedy.line.text);
}

void pool_size_offer(const struct finding_context *context, row_id id, uint64_t size, struct finding *finding)
{
    struct sizing sizing = sizing_of(context->catalog, id, size);
    offer(&sizing, size, finding);
    if (!context->catalog->pools[id].opaque)
        finding_offer_replay(context, finding, id, "--config=%s", sizing.remedy.config.text);
}

void pool_size_offer_larger(const struct finding_context *context, const struct event *cause,
                            const struct pool_state *state, uint64_t size, struct finding *finding)
{
    // Any maximum is a guess at what comes after the failure, so the surer fix has none.
    const struct remedies *remedies = remedies_of(context->catalog->pools[state->pool].framework);
    struct line_text line = {""};
    if (remedies->uncapped && within_reach(cause, state) > size + GENEROUS_HEADROOM)
        line = remedies->uncapped(context->catalog, state->pool, size);
    if (*line.text)
        FINDING_SAY(finding->fixes, "size %s at %s, and let it grow: %s",
                    pool_title(&context->catalog->pools[state->pool]), size_text(size).text, line.text);
    pool_size_offer(context, state->pool, size, finding);
}

bool site_makes_pool(const struct site *site)
{
    return remedies_size_first(site, 0, &(struct sizing){0});
}

void pool_size_offer_first(const struct event *cause, struct finding *finding)
{
    uint64_t free_bytes = cause->free_bytes == UNKNOWN_BYTES ? 0 : MIN(cause->free_bytes, cause->size);
    uint64_t size = round_down(free_bytes - MIN(free_bytes / 4, GENEROUS_HEADROOM), 2 * MIB);
    struct sizing sizing;
    if (size && remedies_size_first(cause->site, size, &sizing))
        offer(&sizing, size, finding);
}
