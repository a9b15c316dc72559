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
