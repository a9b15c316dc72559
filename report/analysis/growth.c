#include "report/analysis/growth.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "report/analysis/floors.h"
#include "trace/model/holder_scopes.h"

enum {
    MOST_WATCHED_LOOPS = 12,
    MOST_FOLLOWED_SOURCES = 64,
    // With nothing freed, a shorter loop is more likely a list being built.
    FEWEST_KEEPING_TURNS = 16,
    // A list that is dropped goes at once. A backward pass or a second loop uses it up bit by bit.
    FEWEST_GRADUAL_RELEASES = 3,
    // A cache has a tensor for each layer.
    FEWEST_CACHE_TENSORS = 3,
};

// Growth that a loop showed, while what becomes of it is followed.
struct suspicion {
    struct growth growth;
    uint64_t births_by_end;
    bool sizes_vary;
};

struct growth_search {
    const struct loops *loops;
    const struct lows *lows;
    const struct call_tree *tree;
    const struct site **sources;
    bool *followed;       // by source
    struct holding *held; // by source
    struct floors *watched;
    struct suspicion *suspicions;
    int64_t failure_event, last_birth;
    uint64_t *at_failure;    // by source
    uint64_t births;         // but for handles, which may trail a loop's last request
    struct garbage *garbage; // null in a language with no collector
};

static int largest_source_first(const void *a, const void *b)
{
    const struct growing_source *one = a, *two = b;
    int order = COMPARE(two->bytes, one->bytes);
    return order ? order : COMPARE(one->source, two->source);
}

static void conclude(struct growth_search *search, ptrdiff_t at)
{
    struct floors floors = search->watched[at];
    arrdel(search->watched, at);
    struct suspicion suspicion = {{floors.loop, floors.turns, floors_rising(&floors, search->sources)},
                                  search->births};
    struct growth *growth = &suspicion.growth;
    // The last turn's own temporaries may still be live.
    FOR_EACH (source, growth->sources)
        source->reached = MAX(source->last.bytes,
                              MIN(search->held[source->source].bytes, source->last.bytes + source->rate));
    ARRAY_SORT(growth->sources, largest_source_first);
    growth->ends_in_failure = floors.end != floors.loop->last_event;
    if (growth->sources) {
        suspicion.sizes_vary =
            !floors.sources[growth->sources->source].size && !kind_is_handle(growth->sources->site->kind);
        arrput(search->suspicions, suspicion);
    }
    free(floors.sources);
}

static bool is_as_large(uint64_t size, uint64_t pieces)
{
    return pieces && size >= pieces - pieces / 50 && size <= pieces + pieces / 10;
}

// One allocation as large as all the pieces joins them.
static void follow_join(const struct growth_search *search, struct growth *growth, uint64_t size)
{
    uint64_t all = 0;
    ptrdiff_t count = MIN(arrlen(growth->sources), MOST_FOLLOWED_SOURCES);
    for (struct growing_source *source = growth->sources; source < growth->sources + count; source++) {
        all += search->held[source->source].bytes;
        source->handed_on |= !source->by_size && is_as_large(size, search->held[source->source].bytes);
    }
    FOR_EACH (source, is_as_large(size, all) ? growth->sources : NULL)
        source->handed_on |= !source->by_size;
}

static void follow_release(const struct growth_search *search, struct growth *growth, int32_t freed)
{
    for (ptrdiff_t i = 0; i < MIN(arrlen(growth->sources), MOST_FOLLOWED_SOURCES); i++) {
        struct growing_source *source = &growth->sources[i];
        if (source->source != freed)
            continue;
        source->releases += source->released_after != search->last_birth;
        source->released_after = search->last_birth;
        source->handed_on |= source->releases >= FEWEST_GRADUAL_RELEASES &&
                             search->held[freed].bytes < source->bytes / 2 &&
                             (uint64_t)source->releases * 4 >= MIN(growth->turns, 64);
    }
}

static void reach(struct growth_search *search, int64_t event)
{
    for (ptrdiff_t i = arrlen(search->watched) - 1; i >= 0; i--)
        if (!floors_reach(&search->watched[i], event, search->held))
            conclude(search, i);
}

static bool follow(void *state, const struct event *event)
{
    struct growth_search *search = state;
    if (search->garbage)
        garbage_follow(search->garbage, event);
    reach(search, event->number);
    for (ptrdiff_t i = 0; event->number == search->failure_event && i < arrlen(search->sources); i++)
        search->at_failure[i] = search->held[i].bytes;
    if (!event->allocation)
        return true;
    int32_t source = call_site_of(search->tree, event->allocation->site)->source;
    if (!search->followed[source])
        return true;
    bool born = event->type == EVENT_ALLOCATE;
    struct holding *held = &search->held[source];
    *held = born ? (struct holding){held->bytes + event->size, held->count + 1}
                 : (struct holding){held->bytes - event->size, held->count - 1};
    search->births += born && !kind_is_handle(event->site->kind);
    search->last_birth = born ? event->number : search->last_birth;
    // A workspace comes once, from the stack of the tensor that needs it, and would distort that one's sizes.
    bool workspace = born && search->tree->catalog->labels[event->allocation->label].role == ROLE_WORKSPACE;
    FOR_EACH (floors, workspace ? NULL : search->watched)
        floors_follow(floors, source, event, *held);
    FOR_EACH (suspicion, search->suspicions) {
        if (suspicion->growth.ends_in_failure)
            continue;
        if (born && event->size >= MIB)
            follow_join(search, &suspicion->growth, event->size);
        else if (!born)
            follow_release(search, &suspicion->growth, source);
    }
    return search->watched || search->suspicions || search->garbage;
}

static void watch(struct growth_search *search, const struct loop *loop, uint64_t turns, int64_t end)
{
    if (turns < FEWEST_TELLING_TURNS)
        return;
    struct floors floors;
    floors_start(&floors, loop, turns, end, arrlenu(search->sources));
    if (floors_may_rise(&floors, search->lows))
        arrput(search->watched, floors);
    else
        free(floors.sources);
}

static bool ends_growth(const struct loop *loop, const struct failed_attempt *attempt)
{
    bool within = attempt->cause.number <= loop->last_event;
    for (const struct loop *own = attempt->loop; own; own = own->outer)
        within |= own == loop || (own->outer && own->outer == loop->outer);
    return within && turn_starts_by(&loop->cycle->starts, attempt->cause.number) >= FEWEST_TELLING_TURNS;
}

// Whether that covers all of its turns.
static bool watch_until(struct growth_search *search, const struct loop *loop, int64_t failure)
{
    uint64_t turns = turn_starts_by(&loop->cycle->starts, failure);
    watch(search, loop, turns, failure - (failure == loop->last_event));
    return turns == loop->turns;
}

// A full GPU ends growth as surely as a cache's bound does, so a loop is also judged up to its first failure.
// That may be a mere probe, and then it is the failure after the longest lull that the growth led to.
static void watch_loop(struct growth_search *search, const struct loop *loop, const struct attempts *attempts)
{
    const struct turn_starts *starts = &loop->cycle->starts;
    const struct failed_attempt *first = NULL, *freshest = NULL;
    FOR_EACH (attempt, attempts->kept) {
        if (!ends_growth(loop, attempt))
            continue;
        if (!first)
            first = attempt;
        else if (!freshest || attempt_lull(attempt) > attempt_lull(freshest))
            freshest = attempt;
    }
    if ((first && watch_until(search, loop, first->cause.number)) ||
        (freshest && attempt_lull(freshest) > attempt_lull(first) &&
         watch_until(search, loop, freshest->cause.number)))
        return;
    // A last turn far longer than the rest is more of them, without the line that told them apart and kept
    // memory.
    if ((loop->last_event - starts->last) / 2 <= loop->cycle->longest_turn)
        watch(search, loop, loop->turns, loop->last_event);
}

static int most_work_first(const void *a, const void *b)
{
    const struct loop *one = *(const struct loop *const *)a, *two = *(const struct loop *const *)b;
    return one->work.births != two->work.births ? COMPARE(two->work.births, one->work.births)
                                                : COMPARE(one, two);
}

// A pool's segments only hold its requests, and a mapping only shows memory that is counted already.
static bool can_leak(const struct call_tree *tree, const struct site *site)
{
    return call_site_of(tree, site)->follows_program || site->kind == KIND_REQUEST ||
           (site->library && (kind_fills_pools(site->kind) || site->kind == KIND_MODULE));
}

struct follower growths_start(struct growths *growths, const struct loops *loops,
                              const struct attempts *attempts, const struct lows *lows)
{
    const struct call_tree *tree = loops->search.tree;
    const struct site **sources = tree->gpus[loops->gpu].sources;
    size_t count = arrlenu(sources) + 1;
    struct growth_search *search = HEAP_NEW(struct growth_search);
    *search = (struct growth_search){loops,
                                     lows,
                                     tree,
                                     sources,
                                     heap_zeroed(count, sizeof(bool)),
                                     heap_zeroed(count, sizeof(struct holding)),
                                     .failure_event = attempts->request ? attempts->request->cause.number
                                                      : attempts->call  ? attempts->call->cause.number
                                                                        : 0,
                                     .at_failure = heap_zeroed(count, sizeof(uint64_t))};
    *growths = (struct growths){.search = search};
    search->garbage = garbage_start(&growths->garbage, tree, loops->gpu) ? &growths->garbage : NULL;
    FOR_EACH (site, tree->gpus[loops->gpu].sites)
        search->followed[call_site_of(tree, *site)->source] |= can_leak(tree, *site);
    const struct loop **busiest = NULL;
    FOR_EACH (loop, loops->all)
        arrput(busiest, loop);
    ARRAY_SORT(busiest, most_work_first);
    for (ptrdiff_t i = 0; i < MIN(arrlen(busiest), MOST_WATCHED_LOOPS); i++)
        watch_loop(search, busiest[i], attempts);
    arrfree(busiest);
    return (struct follower){search->watched || search->garbage ? follow : NULL, search, loops->gpu,
                             SKIPS_COMPLETIONS};
}

// A loop that does little but make what it keeps fills a list: weights, a cache for each layer, a data set.
static bool builds_a_list(const struct growth_search *search, const struct suspicion *suspicion)
{
    const struct growth *growth = &suspicion->growth;
    const struct work *work = &growth->loop->work;
    uint64_t kept = 0, later = growth->ends_in_failure ? 0 : search->births - suspicion->births_by_end;
    bool shapes = suspicion->sizes_vary;
    FOR_EACH (source, growth->sources) {
        kept += sub_saturating(source->last.count, source->first.count);
        shapes |= source->site->kind == KIND_GRAPH_EXEC;
    }
    // A warm-up runs the model once for each shape, and the job then goes on to use what that made.
    if (shapes && !work->by_activity[ACTIVITY_BACKWARD] && kept && later >= 2 * kept)
        return true;
    if (loop_runs_model(growth->loop) || 4 * kept < work->births)
        return false;
    if (2 * work->frees < growth->turns - 1)
        return growth->turns < FEWEST_KEEPING_TURNS || later || suspicion->sizes_vary;
    return 2 * later >= kept;
}

// Whether about half of the turns had not ended as the last began. Each thread also has handles of its own.
static bool turns_overlap(const struct growth_search *search, const struct growth *growth)
{
    const struct cycle *cycle = growth->loop->cycle;
    int64_t last = turn_starts_event(&cycle->starts, growth->turns - 1);
    return cycle->many_threads &&
           growth->turns < FEWEST_TELLING_TURNS + 2 * cycles_threads_at_work(&search->loops->search, last);
}

// What calls hold while they still run has not been left behind. Holders tell that best.
static bool is_under_way(const struct growth_search *search, const struct growth *growth,
                         const struct growing_source *source)
{
    const struct catalog *catalog = search->tree->catalog;
    uint64_t gained = sub_saturating(source->last.count, source->first.count);
    bool outlives_calls = false;
    FOR_EACH (made, source->by_size ? NULL : catalog->holder_sites) {
        const struct site *site = &catalog->sites[made->site];
        const struct holder_chain *holder = &catalog->holders[made->holder];
        if (site->gpu != source->site->gpu || call_site_of(search->tree, site)->source != source->source)
            continue;
        if (holder_is_in_many_calls(holder) && holder->tensors >= gained)
            return true;
        outlives_calls |= holder->kind != HOLDER_EXCEPTION && holder->tensors > MAX(gained / 2, 1) &&
                          !holder_is_on_stack(catalog, holder, site);
    }
    return !outlives_calls && turns_overlap(search, growth);
}

// The failing step may hold far more from the same stack than the steps before it left.
static uint64_t most_by_failure(const struct growth_search *search, const struct growth *growth,
                                const struct growing_source *source)
{
    uint64_t turns = turn_starts_by(&growth->loop->cycle->starts, search->failure_event);
    return source->by_size ? UINT64_MAX
           : !turns        ? 0
                    : 2 * (source->last.bytes + source->rate * (1 + sub_saturating(turns, growth->turns)));
}

static void sum_up(const struct growth_search *search, struct growth *growth)
{
    // With no stacks all sizes are one source's, so only their number says anything.
    bool has_stacks = search->tree->gpus[search->loops->gpu].has_stacks;
    growth->is_cache = growth->loop->unit == UNIT_TOKEN;
    for (ptrdiff_t i = arrlen(growth->sources) - 1; i >= 0; i--) {
        struct growing_source *source = &growth->sources[i];
        bool in_model = call_site_of(search->tree, source->site)->activity == ACTIVITY_FORWARD;
        growth->is_cache |=
            source->by_size && has_stacks && (in_model || source->last.count >= FEWEST_CACHE_TENSORS);
        if (source->handed_on || (source->by_size && !has_stacks) || is_under_way(search, growth, source)) {
            arrdel(growth->sources, i);
            continue;
        }
        // What a snapshot starts with from the same stack was left by the steps before its history.
        source->at_failure =
            sub_saturating(search->at_failure[source->source], has_stacks ? 0 : source->first.bytes);
        source->at_failure = MIN(source->at_failure, most_by_failure(search, growth, source));
        growth->bytes += source->bytes;
        growth->rate += source->rate;
        growth->at_failure += source->at_failure;
    }
    const struct cycle *cycle = growth->loop->cycle;
    growth->is_vague =
        growth->loop->unit == UNIT_ROUND ||
        (cycle->key.shape == CYCLE_THREADS && arrlen(growth->sources) &&
         !call_tree_beneath(search->tree, call_site_of(search->tree, growth->sources->site)->node,
                            cycle->body));
}

// Growth shows in a loop and in those around it. The user thinks of the outermost that has a name of its own.
static int most_telling_first(const void *a, const void *b)
{
    const struct growth *one = a, *two = b;
    if (one->bytes / 4 > two->bytes || two->bytes / 4 > one->bytes)
        return COMPARE(two->bytes, one->bytes);
    int order = COMPARE(one->is_vague, two->is_vague);
    order = order ? order : COMPARE(one->loop, two->loop);
    return order ? order : COMPARE(two->turns, one->turns);
}

static int largest_first(const void *a, const void *b)
{
    const struct growth *one = a, *two = b;
    return one->bytes != two->bytes ? COMPARE(two->bytes, one->bytes) : COMPARE(one->loop, two->loop);
}

static bool is_told(const struct growth *told, const struct growth *growth)
{
    FOR_EACH (other, told)
        FOR_EACH (source, other->sources)
            if (source->source == growth->sources->source)
                return true;
    return false;
}

static struct uncollected take_uncollected(struct growth *growth, const struct garbage *garbage)
{
    struct uncollected taken = {0};
    for (ptrdiff_t i = arrlen(growth->sources) - 1; i >= 0; i--) {
        const struct growing_source *source = &growth->sources[i];
        uint64_t count = 1 + sub_saturating(source->last.count, source->first.count) / MAX(growth->turns, 1);
        if (!source->by_size && garbage_explains(garbage, source->source, count)) {
            taken = (struct uncollected){taken.bytes + source->reached, source->site};
            arrdel(growth->sources, i);
        }
    }
    return taken;
}

void growths_finish(struct growths *growths)
{
    struct growth_search *search = growths->search;
    reach(search, INT64_MAX);
    garbage_finish(&growths->garbage);
    struct growth *found = NULL;
    FOR_EACH (suspicion, search->suspicions) {
        bool builds = builds_a_list(search, suspicion);
        struct uncollected taken = take_uncollected(&suspicion->growth, &growths->garbage);
        if (!builds && taken.bytes > growths->uncollected.bytes)
            growths->uncollected = taken;
        sum_up(search, &suspicion->growth);
        if (!builds && arrlen(suspicion->growth.sources))
            arrput(found, suspicion->growth);
        else
            arrfree(suspicion->growth.sources);
    }
    ARRAY_SORT(found, most_telling_first);
    FOR_EACH (growth, found) {
        if (is_told(growths->all, growth))
            arrfree(growth->sources);
        else
            arrput(growths->all, *growth);
    }
    ARRAY_SORT(growths->all, largest_first);
    arrfree(found);
    arrfree(search->suspicions);
    arrfree(search->watched);
    free(search->followed);
    free(search->held);
    free(search->at_failure);
    free(search);
    growths->search = NULL;
}

void growths_free(struct growths *growths)
{
    FOR_EACH (growth, growths->all)
        arrfree(growth->sources);
    arrfree(growths->all);
    garbage_free(&growths->garbage);
}
