#include "replay/engine/recorded.h"

#include "lib/text.h"
#include "replay/strategy/pytorch/pool.h"
#include "trace/model/releases.h"

static const struct pool *pool_of(const struct recorded_pool *recorded)
{
    return &recorded->replayed->catalog->pools[recorded->replayed->spec->pool];
}

static const struct framework *framework_of(const struct recorded_pool *recorded)
{
    return pool_framework(pool_of(recorded));
}

// Null unless the strategy is PyTorch's allocator, which knows more than the plug-ins' interface can tell.
static struct pytorch_pool *as_pytorch(const struct recorded_pool *recorded)
{
    const struct allocator *allocator = &recorded->replayed->allocator;
    return allocator->strategy->settings == pytorch_setting_list ? allocator->pool : NULL;
}

// The recorded key that must give way to something else.
static const char *outdone_key(const struct recorded_pool *recorded, const char *text)
{
    // A recording has PyTorch's limit as an event of its own.
    if (recorded->replayed->allocator.strategy != &bfc_strategy)
        return "per_process_memory_fraction";
    // The limit in bytes is the exact one, but on another GPU it would have come from the share.
    bool by_share = text_has(text, "mem_fraction") &&
                    (recorded->replayed->spec->capacity || !text_has(text, "memory_limit"));
    return by_share ? "memory_limit" : "mem_fraction";
}

// The user's settings stay on top of the recorded ones.
static bool configure(struct recorded_pool *recorded, const char *text)
{
    struct replayed_pool *replayed = recorded->replayed;
    struct allocator *allocator = &replayed->allocator;
    // Advice keeps this setting of the job's, so a replay with any others has it too.
    const char *own = framework_of(recorded)->shared_settings ? pool_of(recorded)->settings : NULL;
    if (!replayed->spec->recorded_settings)
        allocator_follow_one(allocator, own, PYTORCH_RESERVE_SETTING);
    recorded->failed =
        !(allocator_follow(allocator, replayed->spec->recorded_settings ? text : NULL,
                           outdone_key(recorded, text), &recorded->error) ||
          FAIL_WITHIN(&recorded->error, "the recorded settings cannot be followed; name a --strategy")) ||
        !allocator_configure(allocator, replayed->spec->config, own, &recorded->error);
    return !recorded->failed;
}

bool recorded_renew(struct recorded_pool *recorded, const struct gpumem_strategy *strategy)
{
    struct replayed_pool *replayed = recorded->replayed;
    allocator_destroy(&replayed->allocator);
    device_clear(&replayed->device);
    replayed->allocator.strategy = strategy;
    allocator_create(&replayed->allocator);
    row_id process = replayed->catalog->gpus[pool_of(recorded)->gpu].process;
    if (as_pytorch(recorded))
        as_pytorch(recorded)->release = release_number(replayed->catalog, process, FRAMEWORK_PYTORCH);
    return configure(recorded, recorded->settings);
}

bool recorded_settings(struct recorded_pool *recorded, const struct event *event)
{
    struct replayed_pool *replayed = recorded->replayed;
    const struct replay_spec *spec = replayed->spec;
    recorded->settings = event->text;
    recorded->growth = 0;
    if (!spec->recorded_settings)
        return true;
    const struct framework *framework = framework_of(recorded);
    recorded->announced = framework->settings_for_life && !event->site->restored;
    if (framework->settings_for_life && !replayed->device.reserved && !replayed->live) {
        const struct gpumem_strategy *strategy = spec->strategy;
        recorded->failed = !spec->config && framework->strategy_for &&
                           !strategy_named(framework->strategy_for(event->text), &strategy, &recorded->error);
        recorded->started = false;
        return !recorded->failed && recorded_renew(recorded, strategy);
    }
    if (as_pytorch(recorded))
        pytorch_reset_settings(as_pytorch(recorded));
    return configure(recorded, event->text);
}

void recorded_private_pool(struct recorded_pool *recorded, const struct event *event)
{
    if (as_pytorch(recorded))
        pytorch_follow_rule(as_pytorch(recorded), event->site->private_pool, event->text);
}

bool recorded_start(struct recorded_pool *recorded, const struct event *event)
{
    struct replayed_pool *replayed = recorded->replayed;
    // A second pool beside the first shows by its segment. The replay has the two as one.
    bool due = !recorded->started || (recorded->announced && event->type == EVENT_SEGMENT_ALLOCATE);
    recorded->started = true;
    recorded->announced = false;
    if (!due || allocator_start(&replayed->allocator))
        return true;
    replayed->result->failure.at_start = true;
    return replayed_end(replayed, OUTCOME_OOM,
                        &(struct event){.type = EVENT_SEGMENT_ALLOCATE,
                                        .number = event->number,
                                        .site = event->site,
                                        .size = replayed->device.last_refused});
}

bool recorded_growth(struct recorded_pool *recorded, const struct event *event)
{
    struct replayed_pool *replayed = recorded->replayed;
    if (event->type == EVENT_SEGMENT_ALLOCATE) {
        replayed->device.recorded.address = event->address;
        replayed->device.recorded.size = event->size;
    }
    if (!event->site->restored && !recorded_start(recorded, event))
        return false;
    if (!replayed->spec->recorded_settings || event->site->private_pool || event->type == recorded->growth)
        return true;
    // The segments show whether this setting was in effect, whatever the program asked for.
    recorded->growth = event->type;
    return configure(recorded, event->type == EVENT_SEGMENT_MAP ? "expandable_segments:True"
                                                                : "expandable_segments:False");
}

bool recorded_release(struct recorded_pool *recorded, const struct event *event)
{
    struct replayed_pool *replayed = recorded->replayed;
    const struct gpumem_strategy *strategy = replayed->allocator.strategy;
    replayed->released = true;
    // A private pool gives nothing back while its owner lives.
    if (event->site->private_pool)
        allocator_close_private_pool(&replayed->allocator, event->site->private_pool);
    // The driver's pool shrinks when the program trims it or waits, and only that shows.
    if (strategy == &async_strategy && site_framework(replayed->catalog, event->site)->is_driver)
        replayed_release_idle(replayed, 0);
    if (!framework_of(recorded)->settings_for_life || recorded->level.reserved || replayed->live)
        return true;
    // The program has dropped its pool. Or the pool is making room below its maximum, and then goes on from
    // empty.
    replayed_release_idle(replayed, 0);
    recorded->started = replayed->spec->recorded_settings && strategy == &rmm_pool_strategy;
    return recorded_renew(recorded, strategy);
}
