#include "report/analysis/growth.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "report/analysis/suspicions.h"

enum {
    MOST_WATCHED_LOOPS = 12,
    MOST_FOLLOWED_SOURCES = 64,
    // A list that is dropped goes at once. A backward pass or a second loop uses it up bit by bit.
    FEWEST_GRADUAL_RELEASES = 3,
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
    struct source_totals *totals = &search->totals[source];
    if (born)
        *totals = (struct source_totals){{totals->made.bytes + event->size, totals->made.count + 1},
                                         MAX(totals->most_live, held->count)};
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
                                     .at_failure = heap_zeroed(count, sizeof(uint64_t)),
                                     .totals = heap_zeroed(count, sizeof(struct source_totals))};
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

void growths_finish(struct growths *growths)
{
    struct growth_search *search = growths->search;
    reach(search, INT64_MAX);
    garbage_finish(&growths->garbage);
    suspicions_judge(search, growths);
    arrfree(search->suspicions);
    arrfree(search->watched);
    free(search->followed);
    free(search->held);
    free(search->at_failure);
    free(search->totals);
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
