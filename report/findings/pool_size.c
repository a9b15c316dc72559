// The fix for a pool that never gives memory back, as RMM's and JAX's do: a size that leaves room.
#include <inttypes.h>

#include "report/findings/findings.h"

// The trace ends at the first call to starve. Libraries load more code and take more memory after that one.
#define GENEROUS_HEADROOM (2 * GIB)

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

static void say_size(const struct pool *pool, uint64_t size, uint64_t total, struct finding *finding)
{
    if (text_equal(pool->name, POOL_JAX)) {
        FINDING_SAY(finding->fixes, "size the pool at %s: export XLA_PYTHON_CLIENT_MEM_FRACTION=0.%03" PRIu64,
                    size_text(size).text, size * 1000 / MAX(total, size + 1));
        FINDING_SAY(finding->fixes, "let it grow as it needs: export XLA_PYTHON_CLIENT_PREALLOCATE=false");
    } else if (text_equal(pool->strategy, "rmm-arena")) {
        FINDING_SAY(finding->fixes,
                    "size the arena at %s: rmm.mr.ArenaMemoryResource(upstream, arena_size=%" PRIu64 ")",
                    size_text(size).text, size);
    } else {
        FINDING_SAY(finding->fixes,
                    "size the pool at %s: rmm.reinitialize(pool_allocator=True, initial_pool_size=%" PRIu64
                    ", maximum_pool_size=%" PRIu64 ")",
                    size_text(size).text, size, size);
    }
}

bool offer_pool_size(struct inquiry *inquiry, const struct incident *incident, const struct pool_state *state,
                     struct finding *finding)
{
    const struct pool *pool = &inquiry->catalog->pools[state->pool];
    const struct event *cause = &incident->cause;
    uint64_t reachable = state->level.reserved + (cause->free_bytes == UNKNOWN_BYTES ? 0 : cause->free_bytes);
    // A replay follows one pool, so it cannot judge another's request.
    bool replayable = !pool->opaque && cause->site->kind != KIND_REQUEST;
    const uint64_t headrooms[] = {finding->bytes + GENEROUS_HEADROOM, finding->bytes};
    for (size_t i = 0; i < COUNT_OF(headrooms); i++) {
        uint64_t size = round_down(excess(reachable, headrooms[i]), 2 * MIB);
        struct line_text config = config_for(pool, size);
        bool passes = size && size >= pool->peak.requested;
        if (passes && replayable &&
            !replay_gets_past(inquiry->trace, (struct plan){.pool = state->pool, .config = config.text},
                              cause->number, &passes, inquiry->error))
            return false;
        if (!passes)
            continue;
        say_size(pool, size, inquiry->catalog->gpus[pool->gpu].total_bytes, finding);
        char option[sizeof config.text + 16] = "";
        text_append(option, sizeof option, "--config=%s", config.text);
        if (replayable)
            inquiry_offer_trial(inquiry, finding, option);
        break;
    }
    return true;
}
