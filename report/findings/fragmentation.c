// The pool held enough memory, in the wrong pieces. That is decided by replaying under other settings.
#include "report/findings/findings.h"

// The likeliest first.
static const char *const pytorch_remedies[] = {
    "expandable_segments:True", "max_split_size_mb:512",      "max_split_size_mb:128",
    "max_split_size_mb:32",     "roundup_power2_divisions:4",
};

static void offer(const struct inquiry *inquiry, const struct pool *pool, const char *remedy,
                  struct finding *finding)
{
    char option[128] = "";
    text_append(option, sizeof option, "--config=%s", remedy);
    FINDING_SAY(finding->fixes, "export PYTORCH_CUDA_ALLOC_CONF=%s%s%s", pool->settings ? pool->settings : "",
                pool->settings ? "," : "", remedy);
    inquiry_offer_trial(inquiry, finding, option);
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
        "out of memory by fragmentation: a request for %s failed at %s with %s idle in the pool%s%s%s",
        size_text(cause->size).text, site_text(inquiry->catalog, cause->site).text,
        size_text(state->stuck + state->releasable).text, remedy ? "; " : "", remedy ? remedy : "",
        remedy ? " gets past it" : "");
    say_pool_state(inquiry->catalog, state, finding);
    say_holders(inquiry->catalog, "Idle memory pinned by small live blocks", state->pins, finding);
    if (remedy) {
        offer(inquiry, pool, remedy, finding);
        return true;
    }
    if (text_equal(pool->name, POOL_CUPY))
        FINDING_SAY(
            finding->fixes,
            "cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc), or allocate long-lived arrays first");
    else if (pool_is_sized_once(pool))
        FINDING_SAY(finding->fixes,
                    "enlarge the pool, or allocate long-lived arrays first; gpumem tune tries its settings");
    else
        FINDING_SAY(
            finding->fixes,
            "no setting gets past it, but an allocator that wastes nothing does: allocate long-lived tensors first");
    inquiry_offer_trial(inquiry, finding, "--strategy=direct");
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
        offer(inquiry, pool, *pytorch_remedies,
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
