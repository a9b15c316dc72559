// A pool caches by stream, so each stream keeps its own copy. What that costs is found by replaying on one
// stream.
#include "report/findings/findings.h"

enum {
    // Two or three are how copies and compute overlap.
    MANY_STREAMS = 4
};

// How one pool grew.
struct stream_growth {
    row_id pool;
    struct {
        uint64_t key;
        bool value;
    } * streams;
    struct {
        row_id key;
        uint64_t value; // bytes taken on streams after the first
    } * by_line;
    const struct site *most;
};

static uint64_t worthwhile_for(const struct pool *pool)
{
    return MAX(128 * MIB, pool->peak.reserved / 4);
}

static bool follow(void *evidence, const struct event *event)
{
    const struct site *site = event->site;
    if (site->private_pool || event_segment_change(event) <= 0)
        return true;
    FOR_EACH (growth, *(struct stream_growth **)evidence) {
        if (site->pool != growth->pool)
            continue;
        hmput(growth->streams, site->stream, true);
        uint64_t bytes =
            hmget(growth->by_line, site->line) + (site->stream == growth->streams->key ? 0 : event->size);
        hmput(growth->by_line, site->line, bytes);
        if (!growth->most || bytes > hmget(growth->by_line, growth->most->line))
            growth->most = site;
    }
    return true;
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    struct stream_growth **growths = evidence;
    static const char *const names[] = {POOL_PYTORCH, POOL_CUPY};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        row_id id = context_pool(context, names[i]);
        const struct pool *pool = &context->catalog->pools[id];
        if (id && sub_saturating(pool->peak.reserved, pool->peak.requested) >= worthwhile_for(pool))
            arrput(*growths, (struct stream_growth){.pool = id});
    }
    return (struct follower){*growths ? follow : NULL, growths};
}

static void forget(void *evidence)
{
    struct stream_growth **growths = evidence;
    FOR_EACH (growth, *growths) {
        hmfree(growth->streams);
        hmfree(growth->by_line);
    }
    arrfree(*growths);
}

static bool examine(struct finding_context *context, const struct stream_growth *growth)
{
    row_id id = growth->pool;
    const struct pool *pool = &context->catalog->pools[id];
    ptrdiff_t streams = hmlen(growth->streams);
    if (streams < 2)
        return true;
    // Thin history reserves less on any number of streams, so it is compared with itself.
    struct run_result result, plain = {.peak = pool->peak};
    if (context->catalog->run.trimmed_event &&
        !replay_simulate(context->trace, (struct replay_spec){.pool = id, .config = ""}, &plain,
                         context->error))
        return false;
    if (!replay_simulate(context->trace, (struct replay_spec){.pool = id, .one_stream = true}, &result,
                         context->error))
        return false;
    uint64_t saved = sub_saturating(plain.peak.reserved, result.peak.reserved);
    if (saved < worthwhile_for(pool) || result.outcome != OUTCOME_OK)
        return true;
    struct finding *finding = finding_add(
        context, streams >= MANY_STREAMS ? SEVERITY_WARNING : SEVERITY_NOTE, growth->most, saved,
        "%td streams each keep a cache of their own, which costs %s%s%s", streams, size_text(saved).text,
        growth->most->line || growth->most->backward ? "; most was taken" : "",
        site_suffix(context->catalog, growth->most).text);
    FINDING_SAY(finding->evidence, "%s reserved %s for %s live; simulated on one stream, it reserves %s.",
                pool_title(pool), size_text(pool->peak.reserved).text, size_text(pool->peak.requested).text,
                size_text(result.peak.reserved).text);
    FINDING_SAY(finding->fixes,
                "make one %s.cuda.Stream() and reuse it, or allocate outside the stream's `with` block",
                text_equal(pool->name, POOL_CUPY) ? "cupy" : "torch");
    finding_offer_replay(context, finding, id, "--one-stream");
    return true;
}

static bool detect(struct finding_context *context, void *evidence)
{
    FOR_EACH (growth, *(struct stream_growth **)evidence)
        if (!examine(context, growth))
            return false;
    return true;
}

const struct finding_kind stream_cache_finding = {
    "stream-cache", sizeof(struct stream_growth *), watch, forget, detect, .needs = NEEDS_REQUESTS};
