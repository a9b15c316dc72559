// The pool held enough memory, in the wrong pieces. That is decided by replaying under other settings.
#include "replay/search/controls.h"
#include "report/findings/findings.h"

// The likeliest first.
static const char *const pytorch_remedies[] = {
    "expandable_segments:True", "max_split_size_mb:512",      "max_split_size_mb:128",
    "max_split_size_mb:32",     "roundup_power2_divisions:4",
};

static void offer(const struct inquiry *inquiry, row_id id, const char *remedy, struct finding *finding)
{
    const struct catalog *catalog = inquiry->catalog;
    const char *recorded = catalog->pools[id].settings;
    char *settings =
        heap_format("%s%s%s", recorded ? recorded : "", recorded && *recorded ? "," : "", remedy);
    FINDING_SAY(finding->fixes, "export %s=%s",
                control_pytorch_variable(catalog, catalog->gpus[inquiry->gpu->gpu].process),
                text_shell_word(settings).text);
    inquiry_offer_trial(inquiry, finding, id, "--config=%s", remedy);
    free(settings);
}

// Where none of PyTorch's settings helps, or the pool is another's.
static bool offer_others(struct inquiry *inquiry, const struct event *cause, const struct pool_state *state,
                         struct finding *finding)
{
    const struct pool *pool = &inquiry->catalog->pools[state->pool];
    uint64_t size = 0;
    if (pool_is_sized_once(pool) && !pool_size_larger(inquiry, cause, state, &size))
        return false;
    if (size)
        pool_size_offer(inquiry, state->pool, size, finding);
    if (text_equal(pool->name, POOL_CUPY))
        FINDING_SAY(finding->fixes, "cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)");
    FINDING_SAY(finding->fixes,
                "allocate what lives longest first, since an allocator that wastes nothing gets past it");
    inquiry_offer_trial(inquiry, finding, state->pool, "--strategy=direct");
    return true;
}

static bool explain_failure(struct inquiry *inquiry, const struct incident *incident)
{
    const struct event *cause = &incident->cause;
    const struct pool *pool = &inquiry->catalog->pools[cause->site->pool];
    const struct pool_state *state = moment_pool(&incident->moment, cause->site->pool);
    const char *remedy = NULL;
    bool passes = false;
    if (!state || pool->opaque || !pool_shows_segments(pool) || text_equal(pool->name, POOL_OWN))
        return true;
    for (size_t i = 0; text_equal(pool->name, POOL_PYTORCH) && !passes && i < COUNT_OF(pytorch_remedies);
         i++) {
        struct plan plan = {.pool = state->pool, .config = pytorch_remedies[i]};
        if (!replay_gets_past(inquiry->trace, plan, cause->number, &passes, inquiry->error))
            return false;
        remedy = passes ? plan.config : NULL;
    }
    // With no pool at all, nothing is lost between blocks.
    if (!passes && (!pool_is_sized_once(pool) || state->releasable + state->stuck >= cause->size) &&
        !replay_gets_past(inquiry->trace, (struct plan){.pool = state->pool, .strategy = &direct_strategy},
                          cause->number, &passes, inquiry->error))
        return false;
    if (!passes)
        return true;

    inquiry_close(inquiry, incident);
    struct finding *finding = inquiry_add(
        inquiry, "fragmentation", SEVERITY_ERROR, cause->site, state->stuck,
        "out of memory by fragmentation: a request for %s failed%s with %s idle in the pool%s%s%s",
        size_text(cause->size).text, site_place(inquiry->catalog, cause->site).text,
        size_text(state->stuck + state->releasable).text, remedy ? "; " : "", remedy ? remedy : "",
        remedy ? " gets past it" : "");
    say_pool_state(inquiry->catalog, state, finding);
    say_holders(inquiry->catalog, "Idle memory pinned by small live blocks", state->pins, finding);
    if (!remedy)
        return offer_others(inquiry, cause, state, finding);
    offer(inquiry, state->pool, remedy, finding);
    return true;
}

static bool note_waste(struct inquiry *inquiry, row_id id)
{
    const struct pool *pool = &inquiry->catalog->pools[id];
    // Thin history fragments less under any setting.
    uint64_t worthwhile =
        MAX(256 * MIB, pool->peak.reserved / (inquiry->catalog->run.trimmed_event ? 5 : 10));
    if (!id || !text_equal(pool->strategy, "caching") ||
        excess(pool->peak.reserved, pool->peak.requested) < worthwhile)
        return true;
    struct run_result result;
    if (!replay_simulate(inquiry->trace, (struct plan){.pool = id, .config = *pytorch_remedies}, &result,
                         inquiry->error))
        return false;
    uint64_t saved = excess(pool->peak.reserved, result.peak.reserved);
    if (result.outcome == OUTCOME_OK && (!result.approximate || inquiry->catalog->run.trimmed_event) &&
        saved >= worthwhile)
        offer(inquiry, id, *pytorch_remedies,
              inquiry_add(inquiry, "fragmentation", SEVERITY_NOTE, NULL, saved,
                          "in %s simulation, %s lowers the reserved peak by %s to %s",
                          result.approximate ? "an approximate" : "a", *pytorch_remedies,
                          size_text(saved).text, size_text(result.peak.reserved).text));
    return true;
}

bool find_fragmentation(struct inquiry *inquiry)
{
    const struct incident *incident = &inquiry->gpu->failed_request;
    if (inquiry_is_open(inquiry, incident))
        return explain_failure(inquiry, incident);
    return incident->cause.site || inquiry->gpu->starved_call.cause.site ||
           note_waste(inquiry, inquiry_pool(inquiry, POOL_PYTORCH));
}
