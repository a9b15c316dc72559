#include "report/findings/verdict.h"

#include <inttypes.h>
#include <stdio.h>

#include "report/findings/holders.h"
#include "report/findings/stack.h"
#include "report/remedies/table.h"

static const struct pool *failed_pool(const struct finding_context *context)
{
    return &context->catalog->pools[context->gpu->failed_request.cause.site->pool];
}

const struct pool_state *verdict_pool(const struct finding_context *context)
{
    const struct failure *failure = &context->gpu->failed_request;
    return moment_pool(&failure->moment, failure->cause.site->pool);
}

bool verdict_can_simulate(const struct finding_context *context)
{
    const struct pool *pool = failed_pool(context);
    return verdict_pool(context) && !pool->opaque && pool_shows_segments(pool) &&
           !pool_framework(pool)->is_driver;
}

bool verdict_simulate(struct finding_context *context, struct replay_spec spec, bool whole,
                      struct run_result *result)
{
    struct script script = projection_script(&context->gpu->projection, &context->gpu->failing_step, whole);
    spec.pool = script.pool;
    spec.script = &script;
    spec.until = spec.survived_until = script.from_event;
    return replay_simulate(context->trace, spec, result, context->error);
}

uint64_t verdict_grown_bytes(const struct finding_context *context)
{
    uint64_t most = 0;
    FOR_EACH (growth, context->gpu->growths.all)
        most = MAX(most, growth->at_failure);
    return most;
}

struct short_text verdict_step_text(const struct finding_context *context)
{
    const struct failed_attempt *attempt = context->gpu->failed_request.attempt;
    struct short_text text = {"the first step"};
    if (attempt->loop)
        snprintf(text.text, sizeof text.text, "%s %.16s", unit_name(attempt->loop->unit, 1),
                 count_text(attempt->step.number).text);
    return text;
}

static bool is_limited(const struct finding_context *context)
{
    return failed_pool(context)->limit && failed_pool(context)->limit == context->gpu->projection.room;
}

struct line_text verdict_room_text(const struct finding_context *context)
{
    struct line_text text = {""};
    text_append(text.text, sizeof text.text,
                is_limited(context) ? "the pool's limit of %s" : "the %s that the pool could have",
                size_text(context->gpu->projection.room).text);
    return text;
}

bool verdict_say_settings(struct finding_context *context, struct finding *finding)
{
    const struct projection *projection = &context->gpu->projection;
    const char *const *settings = remedies_of(failed_pool(context)->framework)->against_fragmentation;
    struct run_result result = {.outcome = OUTCOME_OOM};
    if (!settings || !verdict_can_simulate(context))
        return true;
    const struct growth *growth = projection->growth;
    if (((growth && growth->rate) || projection->inputs_rise) &&
        !verdict_simulate(context, (struct replay_spec){.config = *settings}, false, &result))
        return false;
    if (result.outcome != OUTCOME_OK) {
        FINDING_SAY(finding->evidence,
                    "No allocator setting helps: none gets a projection to the end of this step.");
        return true;
    }
    uint64_t rate = growth ? growth->rate * (growth->sources->by_size ? 2 : 1)
                           : projection->added / 2 / MAX(context->gpu->failing_step.record_turns, 1);
    uint64_t turns = 1 + sub_saturating(projection->room, projection->need) / MAX(rate, 1);
    FINDING_SAY(finding->evidence,
                "No allocator setting mends it: in a projection, %s buys about %s more %s.", *settings,
                count_text(turns).text,
                unit_name((growth ? growth->loop : context->gpu->failed_request.attempt->loop)->unit, turns));
    return true;
}

void verdict_close(struct finding_context *context, struct finding *finding)
{
    const struct failure *failure = &context->gpu->failed_request;
    context_close(context, failure, finding);
    if (verdict_pool(context))
        say_pool_state(context->catalog, verdict_pool(context), finding);
    struct line_text label = request_label_text(context->catalog, failure->cause.label, failure->cause.shape);
    if (*label.text)
        FINDING_SAY(finding->evidence, "The request that failed was for a tensor%s.", label.text);
    say_stack(context->catalog, failure->cause.site,
              *label.text ? "It came from" : "The request that failed came from", finding);
}

bool verdict_offer_limit(struct finding_context *context, struct finding *finding)
{
    const struct projection *projection = &context->gpu->projection;
    const struct event *cause = &context->gpu->failed_request.cause;
    const struct remedies *remedies = remedies_of(failed_pool(context)->framework);
    const struct gpu *gpu = &context->catalog->gpus[context->gpu->gpu];
    if (!is_limited(context) || cause->free_bytes == UNKNOWN_BYTES || cause->free_bytes <= cause->size)
        return true;
    if (pool_framework(failed_pool(context))->is_driver && remedies->cap)
        FINDING_SAY(
            finding->fixes, "raise the pool's limit, since the GPU had %s free: %s",
            size_text(cause->free_bytes).text,
            remedies->cap(gpu, false, projection->room + cause->free_bytes / 10 * 9, gpu->total_bytes).text);
    if (!verdict_can_simulate(context))
        return true;
    if (!projection->from_earlier_step || projection->inputs_rise || !remedies->cap || !gpu->total_bytes) {
        FINDING_SAY(
            finding->fixes,
            "raise the pool's limit, since the GPU had %s free; the trace ends too soon to say by how much",
            size_text(cause->free_bytes).text);
        return true;
    }
    // What the pool takes when nothing holds it back is enough, with some to spare for a projection's error.
    struct run_result result;
    if (!verdict_simulate(context, (struct replay_spec){.pool_limit = SIZE_UNLIMITED}, true, &result))
        return false;
    uint64_t limit = round_up(result.peak.reserved + result.peak.reserved / 10, 64 * MIB);
    if (result.outcome != OUTCOME_OK || limit > projection->room + cause->free_bytes)
        return true;
    FINDING_SAY(finding->fixes, "raise the pool's limit to %s, which carries the projection: %s",
                size_text(limit).text,
                remedies->cap(gpu, site_is_python(cause->site), limit, gpu->total_bytes).text);
    finding_offer_replay(context, finding, cause->site->pool, "--pool-limit=%" PRIu64 "MiB", limit / MIB);
    return true;
}
