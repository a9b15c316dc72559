// The pool held enough memory, in the wrong pieces. That is decided by replaying under other settings.
#include "report/findings/findings.h"
#include "report/remedies/table.h"

static void offer(const struct finding_context *context, row_id id, const char *remedy,
                  struct finding *finding)
{
    const struct catalog *catalog = context->catalog;
    const char *recorded = catalog->pools[id].settings;
    char *settings =
        heap_format("%s%s%s", recorded ? recorded : "", recorded && *recorded ? "," : "", remedy);
    arrput(finding->fixes, remedies_of(catalog->pools[id].framework)->settings_line(catalog, id, settings));
    finding_offer_replay(context, finding, id, "--config=%s", remedy);
    free(settings);
}

// Where no setting helps.
static bool offer_others(struct finding_context *context, const struct event *cause,
                         const struct pool_state *state, struct finding *finding)
{
    const struct pool *pool = &context->catalog->pools[state->pool];
    const struct remedies *remedies = remedies_of(pool->framework);
    uint64_t size = 0;
    if (pool_is_sized_once(pool) && !pool_size_larger(context, cause, state, &size))
        return false;
    if (size)
        pool_size_offer(context, state->pool, size, finding);
    if (remedies->less_fragmenting)
        FINDING_SAY(finding->fixes, "%s", remedies_way(remedies, remedies->less_fragmenting)->line);
    FINDING_SAY(finding->fixes,
                "allocate what lives longest first, since an allocator that wastes nothing gets past it");
    finding_offer_replay(context, finding, state->pool, "--strategy=direct");
    return true;
}

static bool explain_failure(struct finding_context *context, const struct failure *failure)
{
    const struct event *cause = &failure->cause;
    const struct pool *pool = &context->catalog->pools[cause->site->pool];
    const struct pool_state *state = moment_pool(&failure->moment, cause->site->pool);
    const char *remedy = NULL;
    bool passes = false;
    if (!state || pool->opaque || !pool_shows_segments(pool) || text_equal(pool->name, POOL_DRIVER))
        return true;
    for (const char *const *setting = remedies_of(pool->framework)->against_fragmentation;
         setting && *setting && !passes; setting++) {
        struct replay_spec spec = {.pool = state->pool, .config = *setting};
        if (!replay_gets_past(context->trace, spec, cause->number, &passes, context->error))
            return false;
        remedy = passes ? spec.config : NULL;
    }
    // With no pool at all, nothing is lost between blocks.
    if (!passes && (!pool_is_sized_once(pool) || state->releasable + state->stuck >= cause->size) &&
        !replay_gets_past(context->trace,
                          (struct replay_spec){.pool = state->pool, .strategy = &direct_strategy},
                          cause->number, &passes, context->error))
        return false;
    if (!passes)
        return true;

    context_close(context, failure);
    struct finding *finding = finding_add(
        context, SEVERITY_ERROR, cause->site, state->stuck,
        "out of memory by fragmentation: a request for %s failed%s with %s idle in the pool%s%s%s",
        size_text(cause->size).text, site_suffix(context->catalog, cause->site).text,
        size_text(state->stuck + state->releasable).text, remedy ? "; " : "", remedy ? remedy : "",
        remedy ? " gets past it" : "");
    say_pool_state(context->catalog, state, finding);
    say_held_lines(context->catalog, "Idle memory pinned by small live blocks", state->pins, finding);
    if (!remedy)
        return offer_others(context, cause, state, finding);
    offer(context, state->pool, remedy, finding);
    return true;
}

static bool note_waste(struct finding_context *context, row_id id)
{
    const struct pool *pool = &context->catalog->pools[id];
    // Thin history fragments less under any setting.
    uint64_t worthwhile =
        MAX(256 * MIB, pool->peak.reserved / (context->catalog->run.trimmed_event ? 5 : 10));
    if (!id || !text_equal(pool->strategy, "caching") ||
        sub_saturating(pool->peak.reserved, pool->peak.requested) < worthwhile)
        return true;
    const char *likeliest = *remedies_of(pool->framework)->against_fragmentation;
    struct run_result result;
    if (!replay_simulate(context->trace, (struct replay_spec){.pool = id, .config = likeliest}, &result,
                         context->error))
        return false;
    uint64_t saved = sub_saturating(pool->peak.reserved, result.peak.reserved);
    if (result.outcome == OUTCOME_OK && (!result.approximate || context->catalog->run.trimmed_event) &&
        saved >= worthwhile)
        offer(context, id, likeliest,
              finding_add(context, SEVERITY_NOTE, NULL, saved,
                          "in %s simulation, %s lowers the reserved peak by %s to %s",
                          result.approximate ? "an approximate" : "a", likeliest, size_text(saved).text,
                          size_text(result.peak.reserved).text));
    return true;
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct failure *failure = &context->gpu->failed_request;
    if (context_is_open(context, failure))
        return explain_failure(context, failure);
    return failure->cause.site || context->gpu->starved_call.cause.site ||
           note_waste(context, context_pool(context, POOL_PYTORCH));
}

const struct finding_kind fragmentation_finding = {"fragmentation", .detect = detect};
