// Follows the life of the recorded pool: its settings, and when the program makes and drops it.
#include "lib/text.h"
#include "replay/engine/state.h"
#include "replay/strategy/pytorch/pool.h"

bool replay_spec_repeats(const struct replay_spec *spec, const struct pool *pool)
{
    return !spec->config &&
           (spec->recorded_settings || (text_equal(spec->strategy->name, pool->strategy) && !pool->settings));
}

static bool is_rmm(const struct engine *engine)
{
    return text_equal(engine->catalog->pools[engine->spec->pool].name, POOL_RMM);
}

// The recorded key that must give way to something else.
static const char *outdone_key(const struct engine *engine, const char *text)
{
    // A recording has PyTorch's limit as an event of its own.
    if (engine->allocator.strategy != &bfc_strategy)
        return "per_process_memory_fraction";
    // The limit in bytes is the exact one, but on another GPU it would have come from the share.
    bool by_share =
        text_has(text, "mem_fraction") && (engine->spec->capacity || !text_has(text, "memory_limit"));
    return by_share ? "memory_limit" : "mem_fraction";
}

// The user's settings stay on top of the recorded ones.
static bool configure(struct engine *engine, const char *text)
{
    struct allocator *allocator = &engine->allocator;
    engine->failed =
        !(allocator_follow(allocator, engine->spec->recorded_settings ? text : NULL,
                           outdone_key(engine, text), engine->error) ||
          FAIL_WITHIN(engine->error, "the recorded settings cannot be followed; name a --strategy")) ||
        !allocator_configure(allocator, engine->spec->config, engine->error);
    return !engine->failed;
}

bool recorded_renew(struct engine *engine, const struct gpumem_strategy *strategy)
{
    allocator_destroy(&engine->allocator);
    device_clear(&engine->device);
    engine->allocator.strategy = strategy;
    allocator_create(&engine->allocator);
    return configure(engine, engine->life.settings);
}

bool recorded_settings(struct engine *engine, const struct event *event)
{
    const struct replay_spec *spec = engine->spec;
    struct pool_life *life = &engine->life;
    life->settings = event->text;
    life->growth = 0;
    if (!spec->recorded_settings)
        return true;
    // RMM's pools have their settings for life, so these are a new pool's.
    life->announced = is_rmm(engine) && !event->site->restored;
    if (is_rmm(engine) && !engine->device.reserved && !engine->live) {
        const struct gpumem_strategy *kind =
            text_has(event->text, "arena_size") ? &rmm_arena_strategy : &rmm_pool_strategy;
        life->started = false;
        return recorded_renew(engine, spec->config ? spec->strategy : kind);
    }
    if (engine->allocator.strategy->settings == pytorch_setting_list)
        pytorch_reset_settings(engine->allocator.pool);
    return configure(engine, event->text);
}

bool recorded_start(struct engine *engine, const struct event *event)
{
    struct pool_life *life = &engine->life;
    // A second pool beside the first shows by its segment. The replay has the two as one.
    bool due = !life->started || (life->announced && event->type == EVENT_SEGMENT_ALLOCATE);
    life->started = true;
    life->announced = false;
    if (!due || allocator_start(&engine->allocator))
        return true;
    engine->result->failure.at_start = true;
    return engine_end(engine, OUTCOME_OOM,
                      &(struct event){.type = EVENT_SEGMENT_ALLOCATE,
                                      .number = event->number,
                                      .site = event->site,
                                      .size = engine->device.last_refused});
}

bool recorded_growth(struct engine *engine, const struct event *event)
{
    if (event->type == EVENT_SEGMENT_ALLOCATE) {
        engine->device.recorded.address = event->address;
        engine->device.recorded.size = event->size;
    }
    if (!event->site->restored && !recorded_start(engine, event))
        return false;
    if (!engine->spec->recorded_settings || event->site->private_pool || event->type == engine->life.growth)
        return true;
    // The segments show whether this setting was in effect, whatever the program asked for.
    engine->life.growth = event->type;
    return configure(engine, event->type == EVENT_SEGMENT_MAP ? "expandable_segments:True"
                                                              : "expandable_segments:False");
}

bool recorded_release(struct engine *engine, const struct event *event)
{
    const struct gpumem_strategy *strategy = engine->allocator.strategy;
    engine->released = true;
    // A private pool gives nothing back while its owner lives.
    if (event->site->private_pool)
        allocator_close_private_pool(&engine->allocator, event->site->private_pool);
    // The driver's pool shrinks when the program trims it or waits, and only that shows.
    if (strategy == &async_strategy &&
        text_equal(engine->catalog->pools[event->site->pool].name, POOL_DRIVER))
        engine_release_idle(engine, 0);
    if (!is_rmm(engine) || engine->recorded.reserved || engine->live)
        return true;
    // The program has dropped its pool. Or the pool is making room below its maximum, and then goes on from
    // empty.
    engine_release_idle(engine, 0);
    engine->life.started = engine->spec->recorded_settings && strategy == &rmm_pool_strategy;
    return recorded_renew(engine, strategy);
}
