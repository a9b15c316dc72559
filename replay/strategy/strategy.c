#include "replay/strategy/strategy.h"

#include "lib/text.h"

const struct strategy *const strategies[] = {&direct_strategy,
                                             &caching_strategy,
                                             &expandable_strategy,
                                             &cupy_strategy,
                                             &async_strategy,
                                             &guard_strategy,
                                             NULL};

bool strategy_named(const char *name, const struct strategy **strategy, struct error *error)
{
    char names[256] = "";
    for (const struct strategy *const *known = strategies; *known; known++) {
        *strategy = *known;
        if (text_equal(name, (*known)->name))
            return true;
        text_append(names, sizeof names, "%s%s", *names ? ", " : "", (*known)->name);
    }
    return FAIL(error, "unknown strategy '%s'; the strategies are %s", name, names);
}

bool strategy_configure(const struct strategy *strategy, void *pool, const char *text, struct error *error)
{
    if (!text || !*text)
        return true;
    if (!strategy->configure)
        return FAIL(error, "the strategy '%s' has no settings, so it cannot take '%s'", strategy->name, text);
    return strategy->configure(pool, text, false, error);
}
