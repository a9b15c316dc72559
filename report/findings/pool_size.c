// Sizes for a pool that never gives memory back, as RMM's and JAX's do.
#include <inttypes.h>

#include "replay/tune/controls.h"
#include "report/findings/findings.h"

// The trace ends at the first call to starve. Libraries load more code and take more memory after that one.
#define GENEROUS_HEADROOM (2 * GIB)
#define LEAST_HEADROOM (256 * MIB)

static struct line_text config_for(const struct pool *pool, uint64_t size)
{
    struct line_text config = {""};
    const char *key = text_equal(pool->name, POOL_JAX)          ? "memory_limit"
                      : text_equal(pool->strategy, "rmm-arena") ? "arena_size"
                                                                : "initial_pool_size";
    text_append(config.text, sizeof config.text, "%s:%" PRIu64 "MiB", key, size / MIB);
    if (text_equal(pool->strategy, "rmm-pool"))
        text_append(config.text, sizeof config.text, ",maximum_pool_size:%" PRIu64 "MiB", size / MIB);
    return config;
}

// The first of two sizes that holds `least`, and gets past the failure where a replay can tell.
static bool choose(struct finding_context *context, const struct event *cause, row_id id,
                   const uint64_t sizes[2], uint64_t least, uint64_t *chosen)
{
    const struct pool *pool = &context->catalog->pools[id];
    *chosen = 0;
    for (int i = 0; i < 2 && !*chosen; i++) {
        uint64_t size = round_down(sizes[i], 2 * MIB);
        struct line_text config = config_for(pool, size);
        bool passes = size && size >= least && context->catalog->gpus[pool->gpu].total_bytes;
        if (passes && !pool->opaque &&
            !replay_gets_past(context->trace, (struct replay_spec){.pool = id, .config = config.text},
                              cause->number, &passes, context->error))
            return false;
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
    uint64_t ample = round_up(2 * (state->level.reserved + cause->size), 2 * MIB);
    return choose(context, cause, state->pool,
                  (uint64_t[]){MIN(ample, sub_saturating(reach, GENEROUS_HEADROOM)),
                               MIN(ample, sub_saturating(reach, LEAST_HEADROOM))},
                  least, size);
}

static void offer_rmm(bool arena, bool managed, uint64_t size, struct finding *finding)
{
    char bytes[32] = "";
    text_append(bytes, sizeof bytes, "%" PRIu64, size);
    struct rmm_choice choice = {.arena = arena, .managed = managed, .capped = true, .size = bytes};
    FINDING_SAY(finding->fixes, "size RMM's %s at %s: %s", arena ? "arena" : "pool", size_text(size).text,
                control_rmm(choice).text);
}

void pool_size_offer(const struct finding_context *context, row_id id, uint64_t size, struct finding *finding)
{
    const struct pool *pool = &context->catalog->pools[id];
    const struct gpu *gpu = &context->catalog->gpus[pool->gpu];
    if (text_equal(pool->name, POOL_JAX))
        FINDING_SAY(finding->fixes, "size JAX's pool at %s: export %s=%.4f", size_text(size).text,
                    control_jax_fraction_variable(context->catalog, gpu->process),
                    (double)size / (double)gpu->total_bytes);
    else
        offer_rmm(text_equal(pool->strategy, "rmm-arena"), control_is_managed(context->catalog, id), size,
                  finding);
    if (!pool->opaque)
        finding_offer_replay(context, finding, id, "--config=%s", config_for(pool, size).text);
}

bool site_makes_pool(const struct site *site)
{
    return text_equal(site->call, CALL_RMM_POOL) || text_equal(site->call, CALL_RMM_ARENA);
}

void pool_size_offer_first(const struct event *cause, struct finding *finding)
{
    uint64_t free_bytes = cause->free_bytes == UNKNOWN_BYTES ? 0 : MIN(cause->free_bytes, cause->size);
    uint64_t size = round_down(free_bytes - MIN(free_bytes / 4, GENEROUS_HEADROOM), 2 * MIB);
    if (size && site_makes_pool(cause->site))
        offer_rmm(text_equal(cause->site->call, CALL_RMM_ARENA), false, size, finding);
}
