// A call failed for want of memory while a pool held some that it did not need.
#include <inttypes.h>

#include "report/findings/findings.h"
#include "trace/starving.h"

// Requests in a row from one line: an inference server's cache is one block, or one for each layer.
struct grab {
    const struct site *site;
    uint64_t bytes, free_before;
};

struct grab_search {
    const struct catalog *catalog;
    int64_t until;
    uint64_t free_bytes;
    struct grab current, greediest;
};

static bool follow_grabs(void *context, const struct event *event)
{
    struct grab_search *search = context;
    if (event->type == EVENT_CHECK && event->free_bytes != UNKNOWN_BYTES)
        search->free_bytes = event->free_bytes;
    if (!event->allocation || !site_requests(search->catalog, event->allocation->site))
        return event->number < search->until;
    struct grab *grab = &search->current;
    if (event->type != EVENT_ALLOCATE || !grab->site || grab->site->line != event->site->line)
        *grab = (struct grab){0};
    if (event->type == EVENT_ALLOCATE) {
        grab->site = event->site;
        grab->bytes += event->size;
        // A pool's segment is checked before its request is seen, and a program's own allocation after.
        uint64_t left =
            event->site->kind == KIND_REQUEST ? search->free_bytes : excess(search->free_bytes, event->size);
        grab->free_before = grab->bytes + left;
        if (grab->bytes > search->greediest.bytes)
            search->greediest = *grab;
    }
    return event->number < search->until;
}

// Finds a line that took nearly all that was free, and still holds it.
static bool find_grab(struct inquiry *inquiry, const struct incident *incident, struct grab *grab)
{
    struct grab_search search = {.catalog = inquiry->catalog, .until = incident->cause.number};
    *grab = (struct grab){0};
    if (!trace_scan(inquiry->trace, inquiry->gpu->gpu, follow_grabs, &search, inquiry->error))
        return false;
    struct grab found = search.greediest;
    if (!found.site || found.bytes < found.free_before / 5 * 4 ||
        found.bytes < inquiry->catalog->gpus[inquiry->gpu->gpu].total_bytes / 10)
        return true;
    const struct pool_state *state = moment_pool(&incident->moment, found.site->pool);
    FOR_EACH (holder, state ? state->holders : NULL)
        if (holder->line == found.site->line && holder->holding.bytes >= found.bytes)
            *grab = found;
    return true;
}

static const struct pool_state *idlest_pool(const struct incident *incident, uint64_t shortfall)
{
    const struct pool_state *idlest = NULL;
    FOR_EACH (state, incident->moment.pools) {
        uint64_t idle = state->releasable + state->stuck;
        if (state->pool != incident->cause.site->pool && idle >= shortfall &&
            (!idlest || idle > idlest->releasable + idlest->stuck))
            idlest = state;
    }
    return idlest;
}

static struct finding *describe(struct inquiry *inquiry, const struct incident *incident, uint64_t headroom)
{
    const struct event *cause = &incident->cause;
    const struct site *site = incident_site(incident);
    struct line_text status = incident_status(incident);
    struct finding *finding = inquiry_add(
        inquiry, "starved-outside-pool", SEVERITY_ERROR, site, headroom,
        "out of memory outside the pool%s%s: %s needed %s at %s", *status.text ? ", reported as " : "",
        status.text, site_action(site), cause->size ? size_text(cause->size).text : "memory",
        site_text(inquiry->catalog, site).text);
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
    inquiry_close(inquiry, incident);
    return finding;
}

static const char *release_call(const struct pool *pool, const struct site *site)
{
    if (text_equal(pool->name, POOL_CUPY))
        return "cupy.get_default_memory_pool().free_all_blocks()";
    if (text_equal(pool->name, POOL_OWN))
        return "cudaMemPoolTrimTo(pool, 0)";
    return site->stack ? "torch.cuda.empty_cache()" : "c10::cuda::CUDACachingAllocator::emptyCache();";
}

static void offer_limit(const struct inquiry *inquiry, const struct pool *pool, const struct site *site,
                        uint64_t limit, struct finding *finding)
{
    const struct gpu *gpu = &inquiry->catalog->gpus[pool->gpu];
    double fraction =
        (double)(limit * 1000 / gpu->total_bytes) / 1000; // NOLINT(bugprone-integer-division): rounds down
    if (text_equal(pool->name, POOL_CUPY))
        FINDING_SAY(finding->fixes,
                    "cap the pool at start-up: cupy.get_default_memory_pool().set_limit(size=%" PRIu64 ")",
                    round_down(limit, MIB));
    else if (site->stack)
        FINDING_SAY(finding->fixes,
                    "cap the pool at start-up: torch.cuda.set_per_process_memory_fraction(%.3f)", fraction);
    else
        FINDING_SAY(finding->fixes,
                    "cap the pool at start-up: c10::cuda::CUDACachingAllocator::setMemoryFraction(%.3f, %d);",
                    fraction, gpu->ordinal);
}

// Each fix is offered only where a simulation gets past the failure with it.
static bool offer_fixes(struct inquiry *inquiry, const struct incident *incident,
                        const struct pool_state *state, struct finding *finding)
{
    const struct pool *pool = &inquiry->catalog->pools[state->pool];
    const struct event *cause = &incident->cause;
    const struct site *site = incident_site(incident);
    if (pool_is_sized_once(pool))
        return offer_pool_size(inquiry, incident, state, finding);
    uint64_t headroom = finding->bytes;
    bool by_retry = state->releasable + cause->free_bytes >= starving_need(cause), by_headroom = false;
    bool replayable = cause->site->kind != KIND_REQUEST && !text_equal(pool->name, POOL_OWN) &&
                      inquiry->catalog->gpus[pool->gpu].total_bytes;
    if (replayable &&
        (!replay_gets_past(inquiry->trace, (struct plan){.pool = state->pool, .retry_outside = true},
                           cause->number, &by_retry, inquiry->error) ||
         !replay_gets_past(inquiry->trace, (struct plan){.pool = state->pool, .headroom = headroom},
                           cause->number, &by_headroom, inquiry->error)))
        return false;
    if (by_retry)
        FINDING_SAY(finding->fixes, "release the idle memory just before that line: %s",
                    release_call(pool, site));
    if (by_retry && replayable)
        inquiry_offer_trial(inquiry, finding, "--retry-outside");
    if (by_headroom) {
        char option[64] = "";
        text_append(option, sizeof option, "--headroom=%" PRIu64 "MiB", headroom / MIB);
        offer_limit(inquiry, pool, site, excess(state->level.reserved + cause->free_bytes, headroom),
                    finding);
        inquiry_offer_trial(inquiry, finding, option);
    }
    if (!by_retry && !by_headroom && text_equal(pool->name, POOL_PYTORCH))
        FINDING_SAY(
            finding->fixes,
            "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True so that idle pages can go, and call %s first",
            release_call(pool, site));
    return true;
}

// What a library holds with no handle yet is what the failing call had got before it failed.
static uint64_t taken_so_far(const struct incident *incident)
{
    const char *library = incident->cause.site->library;
    FOR_EACH (handles, incident->moment.handles)
        if (handles->library == library)
            return 0;
    FOR_EACH (account, incident->moment.ledger.accounts)
        if (library && account->library == library)
            return (uint64_t)MAX(account->bytes, 0);
    return 0;
}

static bool diagnose(struct inquiry *inquiry, const struct incident *incident)
{
    const struct event *cause = &incident->cause;
    if (!inquiry_is_open(inquiry, incident))
        return true;
    uint64_t need = starving_need(cause);
    // The call that failed is seldom the last to need memory.
    uint64_t headroom = round_up(taken_so_far(incident) + need + MIN(need, GIB) + 16 * MIB, 32 * MIB);
    const struct pool_state *idle =
        idlest_pool(incident, cause->size ? MAX(excess(need, cause->free_bytes), 2 * MIB) : 16 * MIB);
    struct grab grab = {0};
    bool is_request = incident == &inquiry->gpu->failed_request;
    // A request that its own limit refused would not have been helped by another pool's memory.
    if (is_request && cause->free_bytes > need + 32 * MIB)
        return true;
    if (!is_request && !find_grab(inquiry, incident, &grab))
        return false;
    if (!idle && !grab.site)
        return true;

    struct finding *finding = describe(inquiry, incident, headroom);
    if (grab.site) {
        struct line_text line = site_text(inquiry->catalog, grab.site);
        FINDING_SAY(finding->evidence, "%s took %s of the %s that was free.", line.text,
                    size_text(grab.bytes).text, size_text(grab.free_before).text);
        FINDING_SAY(finding->fixes, "make the allocation at %s at least %s smaller", line.text,
                    size_text(headroom).text);
    }
    if (idle) {
        say_pool_state(inquiry->catalog, idle, finding);
        if (!pool_is_sized_once(&inquiry->catalog->pools[idle->pool]))
            say_holders(inquiry->catalog, "Idle memory pinned by small live blocks", idle->pins, finding);
    }
    if (idle && !offer_fixes(inquiry, incident, idle, finding))
        return false;
    const struct library *library = library_named(cause->site->library);
    if (library && library_creator(library, cause->site->entry))
        FINDING_SAY(finding->fixes, "have each thread use %s once at start-up, before the pool has grown",
                    library->name);
    return true;
}

bool find_starved_outside_pool(struct inquiry *inquiry)
{
    return diagnose(inquiry, &inquiry->gpu->starved_call) && diagnose(inquiry, &inquiry->gpu->failed_request);
}
