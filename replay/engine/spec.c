#include "replay/engine/spec.h"

#include "lib/text.h"

bool replay_spec_repeats(const struct replay_spec *spec, const struct pool *pool)
{
    return !spec->config &&
           (spec->recorded_settings || (text_equal(spec->strategy->name, pool->strategy) && !pool->settings));
}

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[] = {"ok", "oom", "illegal-address", "unsupported"};
    return names[outcome];
}

bool order_is_worth_weighing(const struct run_result *result)
{
    uint64_t room = MIN(result->limit, result->capacity);
    return result->takes > 1 && (result->requests <= SHORT_REPLAY_REQUESTS || result->outcome != OUTCOME_OK ||
                                 result->peak.reserved > room / 4 * 3);
}
