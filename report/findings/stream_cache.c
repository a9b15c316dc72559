// A pool caches by stream, so each stream keeps its own copy. What that costs is found by replaying on one
// stream.
#include "report/findings/findings.h"

enum {
    // Two or three are how copies and compute overlap.
    MANY_STREAMS = 4
};

struct growth {
    row_id pool;
    struct {
        uint64_t key;
        bool value;
    } * streams;
    uint64_t *by_line; // bytes taken on streams after the first
    const struct site *most;
};

static bool follow(void *context, const struct event *event)
{
    struct growth *growth = context;
    const struct site *site = event->site;
    if (site->pool != growth->pool || site->private_pool || event_segment_change(event) <= 0)
        return true;
    hmput(growth->streams, site->stream, true);
    uint64_t *bytes = &growth->by_line[site->line];
    *bytes += site->stream == growth->streams->key ? 0 : event->size;
    if (!growth->most || *bytes > growth->by_line[growth->most->line])
        growth->most = site;
    return true;
}

static bool examine(struct finding_context *context, row_id id)
{
    const struct pool *pool = &context->catalog->pools[id];
    uint64_t worthwhile = MAX(128 * MIB, pool->peak.reserved / 4);
    if (!id || sub_saturating(pool->peak.reserved, pool->peak.requested) < worthwhile)
        return true;
    struct growth growth = {
        .pool = id, .by_line = heap_zeroed(arrlenu(context->catalog->frames), sizeof *growth.by_line)};
    bool ok = trace_scan_events(context->trace, pool->gpu, follow, &growth, context->error);
    ptrdiff_t streams = hmlen(growth.streams);
    hmfree(growth.streams);
    free(growth.by_line);
    if (!ok || streams < 2)
        return ok;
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
    if (saved < worthwhile || result.outcome != OUTCOME_OK)
        return true;
    struct finding *finding = finding_add(
        context, "stream-cache", streams >= MANY_STREAMS ? SEVERITY_WARNING : SEVERITY_NOTE, growth.most,
        saved, "%td streams each keep a cache of their own, which costs %s%s%s", streams,
        size_text(saved).text, growth.most->line || growth.most->backward ? "; most was taken" : "",
        site_suffix(context->catalog, growth.most).text);
    FINDING_SAY(finding->evidence, "%s reserved %s for %s live; simulated on one stream, it reserves %s.",
                pool_title(pool), size_text(pool->peak.reserved).text, size_text(pool->peak.requested).text,
                size_text(result.peak.reserved).text);
    FINDING_SAY(finding->fixes,
                "make one %s.cuda.Stream() and reuse it, or allocate outside the stream's `with` block",
                text_equal(pool->name, POOL_CUPY) ? "cupy" : "torch");
    finding_offer_replay(context, finding, id, "--one-stream");
    return true;
}

bool find_stream_cache(struct finding_context *context)
{
    return examine(context, context_pool(context, POOL_PYTORCH)) &&
           examine(context, context_pool(context, POOL_CUPY));
}
