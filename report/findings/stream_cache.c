// A pool caches by stream, so each stream keeps its own copy. What that costs is found by replaying on one
// stream.
#include "report/findings/findings.h"
#include "report/remedies/table.h"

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
    struct holding workspaces, most_workspaces; // that cuBLAS has, one for each stream and thread
    const struct site *workspace_site;
};

struct stream_evidence {
    const struct catalog *catalog;
    struct stream_growth *growths;
};

static uint64_t worthwhile_for(const struct pool *pool)
{
    return MAX(128 * MIB, pool->peak.reserved / 4);
}

static void follow_workspace(struct stream_growth *growth, const struct event *event)
{
    bool born = event->type == EVENT_ALLOCATE;
    growth->workspaces.bytes += born ? event->size : -event->size;
    growth->workspaces.count += born ? 1 : UINT64_MAX;
    if (growth->workspaces.bytes > growth->most_workspaces.bytes) {
        growth->most_workspaces = growth->workspaces;
        growth->workspace_site = event->site;
    }
}

static bool follow(void *evidence, const struct event *event)
{
    const struct stream_evidence *found = evidence;
    const struct site *site = event_allocation_site(event);
    FOR_EACH (growth, found->growths) {
        if (site->pool != growth->pool)
            continue;
        if (event->allocation && event->type != EVENT_FREE &&
            text_equal(found->catalog->labels[event->allocation->label].operation, OPERATION_CUBLAS))
            follow_workspace(growth, event);
        if (site->private_pool || event_segment_change(event) <= 0)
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

static bool uses_many_streams(const struct finding_context *context, row_id pool)
{
    const struct site *first = NULL;
    FOR_EACH (site, context->gpu->sites) {
        if ((*site)->pool == pool && first && (*site)->stream != first->stream)
            return true;
        first = !first && (*site)->pool == pool ? *site : first;
    }
    return false;
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    struct stream_evidence *found = evidence;
    found->catalog = context->catalog;
    FOR_EACH (id, catalog_pools_on(context->catalog, context->gpu->gpu)) {
        const struct pool *pool = &context->catalog->pools[*id];
        if (remedies_of(pool->framework)->new_stream && pool->peak.reserved >= worthwhile_for(pool) &&
            uses_many_streams(context, *id))
            arrput(found->growths, (struct stream_growth){.pool = *id});
    }
    return (struct follower){found->growths ? follow : NULL, found, .skips = SKIPS_FREES};
}

static void forget(void *evidence)
{
    struct stream_evidence *found = evidence;
    FOR_EACH (growth, found->growths) {
        hmfree(growth->streams);
        hmfree(growth->by_line);
    }
    arrfree(found->growths);
}

// The pool counts these as live, so no simulation on one stream would show them.
static void examine_workspaces(struct finding_context *context, const struct stream_growth *growth)
{
    const struct pool *pool = &context->catalog->pools[growth->pool];
    struct holding held = growth->most_workspaces;
    if (hmlen(growth->streams) < MANY_STREAMS || held.count / 2 < MANY_STREAMS ||
        held.bytes < worthwhile_for(pool))
        return;
    struct finding *finding =
        finding_add(context, SEVERITY_WARNING, growth->workspace_site, held.bytes,
                    "%s cuBLAS workspaces, one for each stream, take %s; the last was made%s",
                    count_text(held.count).text, size_text(held.bytes).text,
                    site_suffix(context->catalog, growth->workspace_site).text);
    FINDING_SAY(
        finding->evidence,
        "%s keeps one for each stream and thread that has multiplied matrices, until the process ends.",
        pool_framework(pool)->title);
    FINDING_SAY(finding->fixes, "make one %s and reuse it", remedies_of(pool->framework)->new_stream);
}

static bool examine(struct finding_context *context, const struct stream_growth *growth)
{
    row_id id = growth->pool;
    const struct pool *pool = &context->catalog->pools[id];
    ptrdiff_t streams = hmlen(growth->streams);
    if (streams < 2 || sub_saturating(pool->peak.reserved, pool->peak.requested) < worthwhile_for(pool))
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
    FINDING_SAY(finding->fixes, "make one %s and reuse it, or allocate outside the stream's `with` block",
                remedies_of(pool->framework)->new_stream);
    finding_offer_replay(context, finding, id, "--one-stream");
    return true;
}

static bool detect(struct finding_context *context, void *evidence)
{
    FOR_EACH (growth, ((struct stream_evidence *)evidence)->growths) {
        examine_workspaces(context, growth);
        if (!examine(context, growth))
            return false;
    }
    return true;
}

const struct finding_kind stream_cache_finding = {
    "stream-cache", sizeof(struct stream_evidence), watch, forget, detect, .needs = NEEDS_REQUESTS};
