// A call failed for want of memory while a pool held some that it did not need.
#include <inttypes.h>

#include "report/findings/starving.h"
#include "report/findings/verdict.h"
#include "report/remedies/table.h"
#include "trace/model/failures.h"
#include "trace/model/ggml.h"

// The line that took nearly all that was free, where it still holds it.
static struct greedy_line still_held(struct greedy_line found, const struct failure *failure)
{
    const struct pool_state *state = found.site ? moment_pool(&failure->moment, found.site->pool) : NULL;
    FOR_EACH (held, state ? state->lines : NULL)
        if (held->line == found.site->line && held->holding.bytes >= found.bytes)
            return found;
    return (struct greedy_line){0};
}

const struct pool_state *starving_idle_pool(const struct failure *failure)
{
    const struct event *cause = &failure->cause;
    uint64_t shortfall =
        cause->size ? MAX(sub_saturating(cause->size, cause->free_bytes), 2 * MIB) : 16 * MIB;
    const struct pool_state *idlest = NULL;
    FOR_EACH (state, failure->moment.pools) {
        uint64_t idle = state->releasable + state->stuck;
        if (state->pool != failure->cause.site->pool && idle >= shortfall &&
            (!idlest || idle > idlest->releasable + idlest->stuck))
            idlest = state;
    }
    return idlest;
}

static struct finding *describe(struct finding_context *context, const struct failure *failure,
                                const struct pool_state *idle, uint64_t headroom)
{
    const struct event *cause = &failure->cause;
    const struct site *site = failure_site(failure);
    struct line_text status = failure_status(failure);
    char who[128] = "";
    if (site->kind == KIND_REQUEST)
        text_append(who, sizeof who, "a request to %s", pool_title(&context->catalog->pools[site->pool]));
    struct finding *finding = finding_add(
        context, failure->attempt->survived ? SEVERITY_WARNING : SEVERITY_ERROR, site, headroom,
        "out of memory outside %s%s%s: %s needed %s at %s",
        *who && idle ? pool_title(&context->catalog->pools[idle->pool]) : "the pool",
        *status.text ? ", reported as " : "", status.text, *who ? who : site_action(site),
        cause->size ? size_text(cause->size).text : "memory", site_text(context->catalog, site).text);
    char free_then[64] = "";
    if (cause->free_bytes != UNKNOWN_BYTES)
        text_append(free_then, sizeof free_then, " with %s free", size_text(cause->free_bytes).text);
    if (cause->type == EVENT_FAILURE && cause->site->entry)
        FINDING_SAY(finding->evidence, "Beneath it, %s gave %s%s (thread %d).", cause->site->call,
                    cause->text ? cause->text : "status 2", free_then, cause->site->thread);
    else
        FINDING_SAY(finding->evidence, "It failed%s (thread %d).", free_then, cause->site->thread);
    FINDING_SAY(finding->evidence, "It needs at least %s of headroom%s.", size_text(headroom).text,
                cause->size ? "" : "; that is a guess, since the call never said how much it needed");
    if (failure->attempt->survived)
        FINDING_SAY(finding->evidence, "The job went on, without what that call was for.");
    context_close(context, failure, finding);
    return finding;
}

static bool gets_past(struct finding_context *context, const struct failure *failure, struct replay_spec spec,
                      bool *passes)
{
    return replay_gets_past(context->trace, spec, failure->cause.number, passes, context->error);
}

// For a pool that keeps what it takes.
static bool offer_size(struct finding_context *context, const struct failure *failure,
                       const struct pool_state *state, struct finding *finding)
{
    const struct pool *pool = &context->catalog->pools[state->pool];
    const struct remedies *remedies = remedies_of(pool->framework);
    const struct remedy *growing = remedies->growing;
    uint64_t size;
    if (!pool_size_smaller(context, &failure->cause, state, finding->bytes, &size))
        return false;
    if (size)
        pool_size_offer(context, state->pool, size, finding);
    // Growing, it would keep what it had at its peak, so that helps only where a smaller size does.
    bool grows = size && growing && !text_has(pool->settings, growing->config.text);
    if (grows && !pool->opaque &&
        !gets_past(context, failure,
                   (struct replay_spec){.pool = state->pool, .config = growing->config.text}, &grows))
        return false;
    if (grows)
        FINDING_SAY(finding->fixes, "let it grow as it needs: %s", growing->line.text);
    if (!size)
        FINDING_SAY(
            finding->fixes,
            "no size holds its peak of %s and leaves that room, so use one that gives memory back: %s",
            size_text(pool->peak.requested).text,
            remedies_way_line(remedies_way(remedies, "direct"), context->catalog, state->pool));
    return true;
}

// A backward pass is shown at its forward line, long before it runs.
static const char *moment_of(const struct site *site)
{
    return site->backward ? "backward()" : "that line";
}

void starving_offer_release(const struct catalog *catalog, enum framework_id framework,
                            const struct site *site, struct finding *finding)
{
    const char *release = remedies_release(catalog, site->process, framework, site_is_python(site));
    if (release)
        FINDING_SAY(finding->fixes, "release the idle memory just before %s: %s", moment_of(site), release);
}

// For a pool that can give memory back. Each fix is offered only where a simulation gets past the failure
// with it.
static bool offer_release(struct finding_context *context, const struct failure *failure,
                          const struct pool_state *state, struct finding *finding)
{
    const struct event *cause = &failure->cause;
    const struct pool *pool = &context->catalog->pools[state->pool];
    const struct gpu *gpu = &context->catalog->gpus[pool->gpu];
    bool python = site_is_python(failure_site(failure));
    const struct remedies *remedies = remedies_of(pool->framework);
    uint64_t headroom = finding->bytes,
             free_bytes = cause->free_bytes == UNKNOWN_BYTES ? 0 : cause->free_bytes;
    bool by_retry = state->releasable + free_bytes >= outside_oom_need(cause), by_headroom = false;
    bool replayable = remedies->cap && !pool->opaque && gpu->total_bytes;
    if (replayable &&
        (!gets_past(context, failure, (struct replay_spec){.pool = state->pool, .retry_outside = true},
                    &by_retry) ||
         !gets_past(context, failure, (struct replay_spec){.pool = state->pool, .headroom = headroom},
                    &by_headroom)))
        return false;
    if (by_retry)
        starving_offer_release(context->catalog, pool->framework, failure_site(failure), finding);
    if (by_retry && state->releasable + free_bytes < cause->size)
        FINDING_SAY(finding->evidence,
                    "Before that line made its own temporaries, the idle memory could be released.");
    if (by_retry && replayable)
        finding_offer_replay(context, finding, state->pool, "--retry-outside");
    if (by_headroom) {
        uint64_t limit = sub_saturating(state->level.reserved + free_bytes, headroom);
        FINDING_SAY(finding->fixes, "cap the pool at start-up: %s",
                    remedies->cap(gpu, python, limit, gpu->total_bytes).text);
        finding_offer_replay(context, finding, state->pool, "--headroom=%" PRIu64 "MiB", headroom / MIB);
    }
    if (by_retry || by_headroom)
        return true;

    struct replay_spec paged = {.pool = state->pool, .config = remedies->paging, .retry_outside = true};
    bool by_pages = false;
    if (replayable && remedies->paging && !gets_past(context, failure, paged, &by_pages))
        return false;
    if (by_pages) {
        char *line = remedies->settings_line(context->catalog, state->pool, paged.config);
        FINDING_SAY(finding->fixes, "%s so that idle pages can go, and just before %s call %s", line,
                    moment_of(failure_site(failure)),
                    remedies_release(context->catalog, gpu->process, pool->framework, python));
        free(line);
        finding_offer_replay(context, finding, state->pool, "--config=%s --retry-outside", paged.config);
    } else {
        FINDING_SAY(finding->fixes, "free the blocks that pin the idle memory, or keep %s less live",
                    size_text(headroom).text);
    }
    return true;
}

// What a library holds with no handle yet is what the failing call had got before it failed.
static uint64_t taken_so_far(const struct failure *failure)
{
    const char *library = failure->cause.site->library;
    FOR_EACH (handles, failure->moment.handles)
        if (handles->library == library)
            return 0;
    FOR_EACH (account, failure->moment.ledger.accounts)
        if (library && account->library == library)
            return (uint64_t)MAX(account->bytes, 0);
    return 0;
}

// The call that failed is seldom the last to need memory.
uint64_t starving_headroom(const struct failure *failure)
{
    uint64_t need = outside_oom_need(&failure->cause);
    return round_up(taken_so_far(failure) + need + MIN(need, GIB) + 16 * MIB, 32 * MIB);
}

bool starving_offer_room(struct finding_context *context, const struct failure *failure,
                         const struct pool_state *idle, struct finding *finding)
{
    bool keeps = pool_is_sized_once(&context->catalog->pools[idle->pool]);
    say_pool_state(context->catalog, idle, finding);
    say_held_lines(context->catalog, "Idle memory pinned by small live blocks", keeps ? NULL : idle->pins,
                   finding);
    return (keeps ? offer_size : offer_release)(context, failure, idle, finding);
}

static bool diagnose(struct finding_context *context, const struct failure *failure, struct greedy_line taker)
{
    const struct event *cause = &failure->cause;
    struct greedy_line greedy = still_held(taker, failure);
    bool is_request = failure == &context->gpu->failed_request;
    if (is_request ? !context_is_open(context, failure) : !failure->attempt)
        return true;
    uint64_t need = outside_oom_need(cause), headroom = starving_headroom(failure);
    const struct pool_state *idle = starving_idle_pool(failure);

    // A request that its own limit refused would not have been helped by another pool's memory.
    if (is_request && cause->free_bytes > need + 32 * MIB)
        return true;

    // Room that a leak will take up is no fix.
    if ((!idle && !greedy.site) ||
        verdict_grown_bytes(context) > MAX(idle ? idle->releasable + idle->stuck : 0, greedy.bytes))
        return true;

    struct finding *finding = describe(context, failure, idle, headroom);
    if (greedy.site) {
        struct line_text line = site_text(context->catalog, greedy.site);
        FINDING_SAY(finding->evidence, "%s took %s of the %s that was free.", line.text,
                    size_text(greedy.bytes).text, size_text(greedy.free_before).text);
        FINDING_SAY(finding->fixes, "make the allocation at %s at least %s smaller", line.text,
                    size_text(headroom).text);
    }
    if (idle && !starving_offer_room(context, failure, idle, finding))
        return false;
    pool_size_offer_first(cause, finding);
    const struct library *library = library_named(cause->site->library);
    if (library && library_creator(library, cause->site->entry))
        FINDING_SAY(finding->fixes, "have %s use %s once at start-up, before the pool has grown",
                    cause->site->backward ? "a small backward pass" : "each thread", library->name);
    return starving_offer_rescue(context, failure, idle, taker, finding);
}

static struct follower watch(const struct finding_context *context, void *evidence)
{
    const struct event *cause = &context->gpu->starved_call.cause;
    return cause->site ? greedy_line_start(evidence, context->catalog, context->gpu->gpu, cause->number)
                       : (struct follower){0};
}

static void forget(void *evidence)
{
    greedy_line_end(evidence);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct failure *call = &context->gpu->starved_call;
    struct greedy_line greedy = greedy_line_found(evidence);
    // llama.cpp's buffers are sized by its flags, not at a line.
    if (greedy.site && site_in_llama(context->catalog, greedy.site))
        greedy = (struct greedy_line){0};
    return diagnose(context, call, greedy) &&
           diagnose(context, &context->gpu->failed_request, (struct greedy_line){0});
}

const struct finding_kind starved_outside_pool_finding = {
    "starved-outside-pool", sizeof(struct greedy_line_search), watch, forget, detect};
