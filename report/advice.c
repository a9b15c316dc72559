#include "report/advice.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/controls.h"
#include "trace/model/lines.h"

#define WARN(advice, ...) arrput((advice)->warnings, heap_format(__VA_ARGS__))

enum {
    MOST_HOLDERS = 4
};

static const struct {
    const char *name, *text;
} objections[] = {
    [OBJECTION_FRAMEWORK] = {"framework", "another library's pool"},
    [OBJECTION_NO_POOL] = {"no-pool", "no pool, so slow"},
    [OBJECTION_MANAGED] = {"managed", "gives no managed memory"},
    [OBJECTION_VERSION] = {"version", "may need a newer PyTorch"},
    [OBJECTION_CONFLICT] = {"conflict", "a known conflict"},
    [OBJECTION_FIXED_SIZE] = {"fixed-size", "cannot grow past the trace's end"},
    [OBJECTION_SMALL_GAIN] = {"small-gain", "gains under 1%"},
    [OBJECTION_MODEL] = {"model-error", "within its model's error"},
    [OBJECTION_ADDRESS_ORDER] = {"address-order", "fits only by luck of addresses"},
    [OBJECTION_OTHER_RANK] = {"other-rank", "another rank runs out"},
};

const char *objection_name(enum objection objection)
{
    return objections[objection].name;
}

const char *objection_text(enum objection objection)
{
    return objections[objection].text;
}

struct holder_search {
    const struct catalog *catalog;
    int64_t until;
    struct holding *holdings;
};

static bool follow_holders(void *context, const struct event *event)
{
    struct holder_search *search = context;
    if (event->number < search->until)
        holdings_follow(search->holdings, search->catalog, event);
    return event->number < search->until;
}

// The request that fails counts too: it may be the one to shrink.
static bool find_holders(struct trace *trace, struct advice *advice, struct error *error)
{
    const struct workload *job = &advice->search.job;
    const struct catalog *catalog = job->catalog;
    const struct run_result *result = &advice->search.candidates->result;
    const struct pool *pool = &catalog->pools[job->pool];
    struct event last = {.number = result->failure.event,
                         .site = &catalog->sites[result->failure.site],
                         .size = result->failure.size};
    // What the job holds at its floor must shrink too, where that is more than fits.
    if (!result->failure.recorded && job->floor_event.number >= last.number)
        last = job->floor_event;
    struct holder_search search = {catalog, last.number, holdings_create(catalog)};
    bool ok = trace_scan(trace, pool->gpu, follow_holders, &search, error);
    search.holdings[last.site - catalog->sites].bytes += last.size;
    search.holdings[last.site - catalog->sites].count++;
    advice->holders = held_lines_of_pool(search.holdings, catalog, job->pool);
    free(search.holdings);
    if (arrlen(advice->holders) == 1 && !advice->holders->line)
        ARRAY_CLEAR(advice->holders);
    while (arrlen(advice->holders) > MOST_HOLDERS ||
           (arrlen(advice->holders) && arrlast(advice->holders).holding.bytes < job->floor / 50))
        (void)arrpop(advice->holders);
    return ok;
}

static uint64_t shortfall(const struct search *search, const struct candidate *candidate,
                          struct margin margin)
{
    if (!margin.known)
        return 0;
    uint64_t spare =
        candidate_starves(&search->job, candidate) ? search_spare(candidate->result.failure.size) : 0;
    return round_up((uint64_t)-margin.bytes + spare, 2 * MIB);
}

// A search follows one pool, and takes what another holds as given.
static row_id find_neighbour(const struct search *search, uint64_t shrink)
{
    const struct catalog *catalog = search->job.catalog;
    for (row_id id = 1; shrink && !search->margin.of_limit && id < arrlen(catalog->pools); id++) {
        const struct pool *pool = &catalog->pools[id];
        if (id != search->job.pool && pool->gpu == catalog->pools[search->job.pool].gpu &&
            catalog_pool_counts(catalog, id) && pool->peak.reserved >= shrink)
            return id;
    }
    return 0;
}

static bool needs_other_pool(const struct candidate *candidate)
{
    return candidate->objection == OBJECTION_FRAMEWORK || candidate->objection == OBJECTION_NO_POOL;
}

// A doubtful setting of the framework's own comes before another pool, or none.
static void find_last_resort(struct advice *advice)
{
    const struct search *search = &advice->search;
    FOR_EACH (candidate, search->set_aside) {
        bool better =
            !advice->last_resort || (needs_other_pool(advice->last_resort) && !needs_other_pool(candidate));
        char *lines = better && candidate_fits(candidate)
                          ? framework_lines(&search->job, candidate, search->capacity)
                          : NULL;
        if (lines) {
            free(advice->last_lines);
            advice->last_resort = candidate;
            advice->last_lines = lines;
        }
    }
}

static bool find_grab(struct trace *trace, struct advice *advice, struct error *error)
{
    const struct workload *job = &advice->search.job;
    row_id gpu = job->catalog->pools[job->pool].gpu;
    struct greedy_line *greedy = &advice->greedy;
    if (!greedy_line_find(trace, gpu, job->failure.site ? job->failure.number : INT64_MAX, greedy, error))
        return false;
    // Any request can happen to be the last that fits, and a line that went on until it failed had measured
    // nothing.
    const struct site *failed = job->failure.site;
    bool telling = greedy->bytes >= job->catalog->gpus[gpu].total_bytes / 4 ||
                   greedy->bytes >= greedy->free_before / 20 * 19;
    if (!telling ||
        (greedy->site && failed && failed->pool == greedy->site->pool && failed->line == greedy->site->line))
        *greedy = (struct greedy_line){0};
    uint64_t shrink =
        shortfall(&advice->search, search_recorded(&advice->search), advice->search.recorded_margin);
    advice->greedy_line_shrink = shrink < greedy->bytes ? shrink : 0;
    return true;
}

static struct line_text name_of(const struct candidate *candidate)
{
    struct line_text name = {""};
    if (candidate->size)
        text_append(name.text, sizeof name.text, "%s of %s",
                    candidate->strategy == &rmm_arena_strategy ? "an arena"
                    : candidate->recipe->fixed_size            ? "a fixed pool"
                                                               : "an initial pool",
                    size_text(candidate->size).text);
    else if (candidate->recipe)
        text_append(name.text, sizeof name.text, "%s",
                    *candidate->config                 ? candidate->config
                    : candidate_is_modelled(candidate) ? "the driver's stream-ordered pool"
                                                       : "the default allocator");
    if (candidate->pool_limit)
        text_append(name.text, sizeof name.text, "%sa cap of %s on the pool", *name.text ? " with " : "",
                    size_text(candidate->pool_limit).text);
    return name;
}

static char *summarise_change(const struct search *search)
{
    const struct candidate *best = search->candidates, *recorded = search_recorded(search);
    uint64_t peak = best->result.peak.reserved;
    const char *about = candidate_is_modelled(best) ? "about " : "";
    if (best->result.failures_passed)
        return heap_format("%s gets past the failure", name_of(best).text);
    if (!recorded || !candidate_fits(recorded) || recorded->result.peak.reserved <= peak)
        return heap_format("%s fits, with a peak of %s%s%s", name_of(best).text, about, size_text(peak).text,
                           recorded ? ", where the recorded settings do not" : "");
    uint64_t before = recorded->result.peak.reserved;
    return heap_format("%s lowers the peak from %s to %s%s, by %s (%.1f%%)", name_of(best).text,
                       size_text(before).text, about, size_text(peak).text, size_text(before - peak).text,
                       100.0 * (double)(before - peak) / (double)before);
}

static char *summarise_failure(const struct advice *advice)
{
    const struct search *search = &advice->search;
    const struct catalog *catalog = search->job.catalog;
    const struct run_result *result = &search->candidates->result;
    const struct site *site = &catalog->sites[result->failure.site];
    bool sure = !advice->last_resort || needs_other_pool(advice->last_resort);
    char verdict[64] = "";
    text_append(verdict, sizeof verdict, "no setting %s%s help", advice->neighbour ? "of this pool " : "",
                sure ? "can" : "is sure to");
    if (result->failure.at_start)
        return heap_format("%s: the best needs a pool of %s, and there is no room for that", verdict,
                           size_text(result->failure.size).text);
    return heap_format("%s: under the best, %s for %s still fails%s", verdict, site_action(site),
                       size_text(result->failure.size).text, site_suffix(catalog, site).text);
}

static void warn_of_conflicts(struct advice *advice)
{
    const struct search *search = &advice->search;
    const struct candidate *best = search->candidates;
    bool chosen = conflicts_concern(&search->job, best->strategy->name) && candidate_fits(best);
    bool refused = false;
    FOR_EACH (candidate, search->set_aside)
        refused |= candidate->objection == OBJECTION_CONFLICT;
    const char *clash = chosen && candidate_is_modelled(best) ? "backend:cudaMallocAsync conflicts"
                                                              : "expandable segments conflict";
    char unknown[256] = "";
    for (const struct conflict *conflict = conflicts; conflict->with; conflict++) {
        enum likelihood likelihood = conflict->likelihood(&search->job);
        if (likelihood == CONFLICT_CERTAIN && (chosen || refused))
            WARN(advice, "%s with %s, which this job turns on by %s", clash, conflict->with,
                 conflict->switched_by);
        else if (likelihood == CONFLICT_POSSIBLE && chosen)
            WARN(advice, "%s with %s: see that %s is off", clash, conflict->with, conflict->switched_by);
        else if (likelihood == CONFLICT_UNKNOWN && chosen && advice->verdict == VERDICT_CHANGE)
            text_append(unknown, sizeof unknown, "%s%s", *unknown ? " or " : "", conflict->with);
    }
    if (*unknown)
        WARN(advice, "%s with %s, if the job uses that", clash, unknown);
    if (chosen && candidate_is_modelled(best) && best->recipe)
        WARN(advice,
             "that backend also lacks torch.cuda.MemPool, memory snapshots and torch.compile's CUDA graphs");
}

static void warn_of_ranks(struct advice *advice)
{
    const struct search *search = &advice->search;
    FOR_EACH (rank, advice->verdict == VERDICT_NO_HELP ? NULL : search->ranks) {
        const struct catalog *catalog = trace_catalog(rank->trace);
        const struct gpu *gpu = &catalog->gpus[catalog->pools[rank->pool].gpu];
        if (rank->result.outcome == OUTCOME_OK)
            continue;
        WARN(advice, "no setting fits every rank: see gpumem tune %s --rank=%d --gpu=%d",
             text_shell_word(trace_path(rank->trace)).text, replay_rank_of(catalog, gpu->process),
             gpu->ordinal);
        return;
    }
}

static void warn_of_checks(struct advice *advice)
{
    const struct search *search = &advice->search;
    const struct candidate *best = search->candidates;
    if (search->failure_missed && candidate_fits(best))
        WARN(advice,
             "a simulation of the recorded settings gets past the failure too, so this proves little");
    if (search->order_decides)
        WARN(advice, "it fits only in some address orders, and the driver chooses: a run may go either way");
    if (search->real.on_gpu && search->real.result.outcome != OUTCOME_OK)
        WARN(advice, "on a real GPU it ran out of memory, though the simulation did not");
    if (candidate_is_modelled(best) && best->recipe && !search->real.on_gpu)
        WARN(advice, "the driver's pool is only modelled, and its real peak may be %s higher",
             size_text(model_allowance(best->result.peak.reserved)).text);
    if (candidate_is_modelled(best) && best->recipe && search->job.many_streams)
        WARN(advice, "this takes the job's streams as one: it will need more wherever their work overlaps");
    if (search->job.hidden_retries && best->result.limit == SIZE_UNLIMITED &&
        search->capacity == CAPACITY_UNLIMITED)
        WARN(advice, "the job peaked at %s under a limit that the trace does not show: give it as --capacity",
             size_text(search->job.catalog->pools[search->job.pool].peak.reserved).text);
    if (!search->job.catalog->pools[search->job.pool].requests && !search->job.failure.site)
        WARN(advice,
             "the trace is one moment with no history, so it cannot show what a setting does to the job");
    else if (search->job.catalog->run.trimmed_event)
        WARN(advice,
             "the trace is trimmed, so all figures but the recorded one are approximate, and may be too low");
    else if (best->result.approximate)
        WARN(advice,
             "the trace starts with memory in use, which was laid out anew, so the figures are approximate");
    if (search->job.neighbour_failed && candidate_fits(best) && !best->result.failures_passed)
        WARN(advice, "a request to another pool failed, and this does not mend that: see gpumem report");
    if (search->job.fault)
        WARN(advice, "the recording ended in %s, which no setting mends: see gpumem report",
             search->job.fault);
}

static bool advise(struct trace **traces, const struct replay_options *options, progress_shower *progress,
                   struct advice *advice, struct error *error)
{
    struct search *search = &advice->search;
    *advice = (struct advice){0};
    if (!search_run(traces, options, progress, search, error) || !find_grab(search->trace, advice, error))
        return false;
    const struct candidate *best = search->candidates;
    if (search->release_helps)
        advice->release_call = control_release(search->job.framework, search->job.python);
    if (!candidate_fits(best)) {
        advice->verdict = VERDICT_NO_HELP;
        advice->shrink = shortfall(search, best, search->margin);
        advice->neighbour = find_neighbour(search, advice->shrink);
        find_last_resort(advice);
        advice->summary = summarise_failure(advice);
        if (!find_holders(search->trace, advice, error))
            return false;
    } else if (candidate_is_recorded(best)) {
        advice->verdict = VERDICT_KEEP;
        advice->summary =
            heap_format("keep the recorded settings: none is clearly better than their peak of %s",
                        size_text(best->result.peak.reserved).text);
    } else {
        advice->verdict = VERDICT_CHANGE;
        advice->summary = summarise_change(search);
        advice->lines = framework_lines(&search->job, best, search->capacity);
    }
    warn_of_conflicts(advice);
    warn_of_ranks(advice);
    warn_of_checks(advice);
    return true;
}

bool advice_build(struct trace **traces, const struct replay_options *options, progress_shower *progress,
                  struct advice *advice, struct error *error)
{
    if (!advise(traces, options, progress, advice, error))
        return false;
    const struct catalog *catalog = advice->search.job.catalog;
    const struct pool *neighbour = &catalog->pools[advice->neighbour];
    if (options->pool || !advice->neighbour || neighbour->opaque)
        return true;
    // Where one pool starves another, the setting to change may be that of the one that did not fail.
    struct replay_options beside = *options;
    beside.pool = neighbour->name;
    beside.rank = replay_rank_of(catalog, catalog->gpus[neighbour->gpu].process);
    beside.gpu = catalog->gpus[neighbour->gpu].ordinal;
    struct advice other;
    bool ok = advise(traces, &beside, progress, &other, error);
    bool helps = ok && other.verdict == VERDICT_CHANGE;
    advice_free(helps ? advice : &other);
    if (helps)
        *advice = other;
    return ok;
}

void advice_free(struct advice *advice)
{
    search_free(&advice->search);
    free(advice->summary);
    free(advice->lines);
    free(advice->last_lines);
    arrfree(advice->holders);
    FOR_EACH (warning, advice->warnings)
        free(*warning);
    arrfree(advice->warnings);
}
