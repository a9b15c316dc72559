// Much of a pool's peak had been freed, and only waited for work on another stream, or for a garbage
// collector.
#include "report/findings/garbage.h"
#include "report/findings/verdict.h"

#define WORTHWHILE (256 * MIB)

struct waiting {
    row_id pool;
    int64_t peak_event;
    struct {
        const struct site *key;
        uint64_t value;
    } * by_site;
};

static bool follow(void *evidence, const struct event *event)
{
    struct waiting *waiting = evidence;
    const struct site *site = event_allocation_site(event);
    if (site->pool == waiting->pool && site->kind == KIND_REQUEST &&
        (event->type == EVENT_FREE || event->type == EVENT_COMPLETE)) {
        uint64_t bytes =
            hmget(waiting->by_site, site) + (event->type == EVENT_FREE ? event->size : -event->size);
        hmput(waiting->by_site, site, bytes);
    }
    return event->number < waiting->peak_event;
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    struct waiting *waiting = evidence;
    FOR_EACH (pool, catalog_pools_on(context->catalog, context->gpu->gpu)) {
        const struct pool_peaks *peaks = &context->report->peaks.pools[*pool];
        if (peaks->waiting_at_peak >= MAX(WORTHWHILE, peaks->requested.value / 3))
            *waiting = (struct waiting){*pool, peaks->requested.event};
    }
    return (struct follower){waiting->pool ? follow : NULL, waiting};
}

static void forget(void *evidence)
{
    hmfree(((struct waiting *)evidence)->by_site);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct waiting *waiting = evidence;
    garbage_explain(context);
    ptrdiff_t most = 0;
    for (ptrdiff_t i = 0; i < hmlen(waiting->by_site); i++)
        most = waiting->by_site[i].value > waiting->by_site[most].value ? i : most;
    if (!waiting->by_site)
        return true;
    const struct site *site = waiting->by_site[most].key;
    const struct pool_peaks *peaks = &context->report->peaks.pools[waiting->pool];
    struct finding *finding =
        finding_add(context, SEVERITY_WARNING, site, peaks->waiting_at_peak,
                    "%s of freed blocks%s waited for another stream, beside only %s that was live",
                    size_text(peaks->waiting_at_peak).text, site_suffix(context->catalog, site).text,
                    size_text(peaks->requested.value - peaks->waiting_at_peak).text);
    FINDING_SAY(
        finding->evidence,
        "A block that another stream has used is not reused until that stream's work is done, and the host ran ahead of it. %s reserved %s.",
        pool_title(&context->catalog->pools[waiting->pool]), size_text(peaks->reserved.value).text);
    remedies_for(TROUBLE_DEFERRED_FREES, context->catalog, site, &finding->fixes);
    return true;
}

const struct finding_kind deferred_free_finding = {"deferred-free", sizeof(struct waiting), watch, forget,
                                                   detect,          .needs = NEEDS_REQUESTS};
