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

static bool examine(struct inquiry *inquiry, row_id id)
{
    const struct pool *pool = &inquiry->catalog->pools[id];
    uint64_t worthwhile = MAX(128 * MIB, pool->peak.reserved / 4);
    if (!id || excess(pool->peak.reserved, pool->peak.requested) < worthwhile)
        return true;
    struct growth growth = {
        .pool = id, .by_line = heap_zeroed(arrlenu(inquiry->catalog->frames), sizeof *growth.by_line)};
    bool ok = trace_scan_events(inquiry->trace, pool->gpu, follow, &growth, inquiry->error);
    ptrdiff_t streams = hmlen(growth.streams);
    hmfree(growth.streams);
    free(growth.by_line);
    if (!ok || streams < 2)
        return ok;
    // Thin history reserves less on any number of streams, so it is compared with itself.
    struct run_result result, plain = {.peak = pool->peak};
    if (inquiry->catalog->run.trimmed_event &&
        !replay_simulate(inquiry->trace, (struct plan){.pool = id, .config = ""}, &plain, inquiry->error))
        return false;
    if (!replay_simulate(inquiry->trace, (struct plan){.pool = id, .one_stream = true}, &result,
                         inquiry->error))
        return false;
    uint64_t saved = excess(plain.peak.reserved, result.peak.reserved);
    if (saved < worthwhile || result.outcome != OUTCOME_OK)
        return true;
    struct finding *finding = inquiry_add(
        inquiry, "stream-cache", streams >= MANY_STREAMS ? SEVERITY_WARNING : SEVERITY_NOTE, growth.most,
        saved, "%td streams each keep a cache of their own, which costs %s%s%s", streams,
        size_text(saved).text, growth.most->line || growth.most->backward ? "; most was taken" : "",
        site_place(inquiry->catalog, growth.most).text);
    FINDING_SAY(finding->evidence, "%s reserved %s for %s live; simulated on one stream, it reserves %s.",
                pool_title(pool), size_text(pool->peak.reserved).text, size_text(pool->peak.requested).text,
                size_text(result.peak.reserved).text);
    FINDING_SAY(finding->fixes,
                "make one %s.cuda.Stream() and reuse it, or allocate outside the stream's `with` block",
                text_equal(pool->name, POOL_CUPY) ? "cupy" : "torch");
    inquiry_offer_trial(inquiry, finding, id, "--one-stream");
    return true;
}

bool find_stream_cache(struct inquiry *inquiry)
{
    return examine(inquiry, inquiry_pool(inquiry, POOL_PYTORCH)) &&
           examine(inquiry, inquiry_pool(inquiry, POOL_CUPY));
}
