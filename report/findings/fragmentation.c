// The pool held enough memory, in the wrong pieces. That is so only where another setting carries the whole
// projection.
#include "report/findings/crowd.h"
#include "report/findings/verdict.h"
#include "report/remedies/table.h"
#include "trace/model/pytorch_rules.h"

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

// What gets the job through, as a replay's options and in words.
struct cure {
    const char *setting, *strategy;
    uint64_t size;
};

static bool carries(struct finding_context *context, struct replay_spec spec, bool *passes)
{
    struct run_result result;
    bool ok = verdict_simulate(context, spec, true, &result);
    *passes = ok && result.outcome == OUTCOME_OK;
    return ok;
}

static bool find_cure(struct finding_context *context, const struct pool *pool, struct cure *cure)
{
    const struct remedies *remedies = remedies_of(pool->framework);
    bool passes = false;
    for (const char *const *setting = remedies->against_fragmentation; setting && *setting && !passes;
         setting++) {
        if (!carries(context, (struct replay_spec){.config = *setting}, &passes))
            return false;
        cure->setting = passes ? *setting : NULL;
    }
    struct replay_spec other = {0};
    if (!passes && remedies->less_fragmenting) {
        if (!strategy_named(remedies->less_fragmenting, &other.strategy, context->error) ||
            !carries(context, other, &passes))
            return false;
        cure->strategy = passes ? remedies->less_fragmenting : NULL;
    }
    return !pool_is_sized_once(pool) ||
           pool_size_larger(context, &context->gpu->failed_request.cause, verdict_pool(context), &cure->size);
}

static void say_projection(const struct finding_context *context, struct finding *finding)
{
    const struct projection *projection = &context->gpu->projection;
    if (projection->from_earlier_step)
        FINDING_SAY(finding->evidence, "Finished from the one before it, %s needs %s live, within %s.%s",
                    verdict_step_text(context).text, size_text(projection->need).text,
                    verdict_room_text(context).text,
                    projection->steps_vary
                        ? " The steps vary in size, so a larger one than any so far may need more."
                        : "");
    else
        FINDING_SAY(finding->evidence,
                    "No earlier step shows what the job would have asked for next, so it may yet need more.");
    if (projection->growth && projection->growth->bytes >= MIB)
        FINDING_SAY(
            finding->evidence,
            "Each %s also keeps %s more%s. The projection includes %s more of them, and a longer job must stop that.",
            unit_name(projection->growth->loop->unit, 1), size_text(projection->growth->rate).text,
            site_suffix(context->catalog, projection->growth->sources->site).text,
            count_text(projection->horizon).text);
}

static bool explain_failure(struct finding_context *context, const struct failure *failure)
{
    const struct event *cause = &failure->cause;
    const struct pool *pool = &context->catalog->pools[cause->site->pool];
    const struct pool_state *state = verdict_pool(context);
    const struct projection *projection = &context->gpu->projection;
    struct cure cure = {0};
    // A pool that is sized once and too small is short of capacity, though a larger size mends that too.
    uint64_t room = state && pool_is_sized_once(pool) ? state->level.reserved : projection->room;
    // No allocator packs blocks quite without gaps, whatever one simulation says.
    if (!state || !verdict_can_simulate(context) || projection->need + projection->added > room - room / 100)
        return true;
    // The projection finishes one step, and not those that are under way beside it.
    if (crowd_at_failure(context).count)
        return true;
    if (!find_cure(context, pool, &cure))
        return false;
    if (!cure.setting && !cure.strategy && !cure.size)
        return true;

    struct finding *finding = finding_add(
        context, SEVERITY_ERROR, cause->site, state->stuck,
        "out of memory by fragmentation: a request for %s failed%s with %s idle in the pool%s%s%s",
        size_text(cause->size).text, site_suffix(context->catalog, cause->site).text,
        size_text(state->stuck + state->releasable).text, cure.setting ? "; " : "",
        cure.setting ? cure.setting : "", cure.setting ? " gets past it" : "");
    say_projection(context, finding);
    say_held_lines(context->catalog, "Idle memory pinned by small live blocks", state->pins, finding);
    verdict_close(context, finding);
    if (cure.setting)
        offer(context, state->pool, cure.setting, finding);
    if (cure.size)
        pool_size_offer_larger(context, cause, state, cure.size, finding);
    if (cure.strategy) {
        FINDING_SAY(finding->fixes, "%s", remedies_way(remedies_of(pool->framework), cure.strategy)->line);
        finding_offer_replay(context, finding, state->pool, "--strategy=%s", cure.strategy);
    }
    return true;
}

static bool note_waste(struct finding_context *context, row_id id)
{
    const struct pool *pool = &context->catalog->pools[id];
    // Thin history fragments less under any setting.
    uint64_t worthwhile =
        MAX(256 * MIB, pool->peak.reserved / (context->catalog->run.trimmed_event ? 5 : 10));
    // In a profile, what looks like waste may be the caches of streams or graphs.
    if (!id || !text_equal(pool->strategy, "caching") ||
        text_equal(context->catalog->run.source, PYTORCH_PROFILE) ||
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
           note_waste(context, context_settable_pool(context));
}

const struct finding_kind fragmentation_finding = {"fragmentation", .detect = detect,
                                                   .needs = NEEDS_REQUESTS};
