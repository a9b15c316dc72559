#include "report/analysis/suspicions.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/holder_scopes.h"

enum {
    // With nothing freed, a shorter loop is more likely a list being built.
    FEWEST_KEEPING_TURNS = 16,
    // A cache has a tensor for each layer.
    FEWEST_CACHE_TENSORS = 3,
};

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

// Whether the holder is a variable of a function that the turns call.
static bool is_within_turns(const struct growth_search *search, const struct growth *growth,
                            const struct holder_chain *holder)
{
    FOR_EACH (site, search->sources)
        if (call_tree_beneath(search->tree, call_site_of(search->tree, *site)->node,
                              growth->loop->cycle->body) &&
            holder_is_on_stack(search->tree->catalog, holder, *site))
            return true;
    return false;
}

// Whether about half of the turns that did not fail were still under way as the last began. Each thread also
// has handles of its own.
static bool turns_overlap(const struct growth_search *search, const struct growth *growth)
{
    const struct catalog *catalog = search->tree->catalog;
    const struct cycle *cycle = growth->loop->cycle;
    if (!cycle->many_threads)
        return false;
    uint64_t at_work =
        cycles_threads_at_work(&search->loops->search, turn_starts_event(&cycle->starts, growth->turns - 1));
    // While the job runs, a thread that waits has no later event to show that it is still at work.
    FOR_EACH (holder, catalog->holders) {
        uint64_t calls = holder_count_calls(catalog, holder);
        if (calls > at_work && is_within_turns(search, growth, holder))
            at_work = calls;
    }
    uint64_t failed = growth->turns == growth->loop->turns ? cycle->failed_turns : 0;
    return growth->turns < FEWEST_TELLING_TURNS + 2 * at_work + failed;
}

// What calls hold while they still run has not been left behind. Holders tell that best.
static bool is_under_way(const struct growth_search *search, const struct growth *growth,
                         const struct growing_source *source, bool overlap)
{
    const struct catalog *catalog = search->tree->catalog;
    uint64_t gained = sub_saturating(source->last.count, source->first.count);
    bool outlives_calls = false;
    uint64_t awaiting = 0; // in this walk
    row_id walk = 0;
    FOR_EACH (made, source->by_size ? NULL : catalog->holder_sites) {
        const struct site *site = &catalog->sites[made->site];
        const struct holder_chain *holder = &catalog->holders[made->holder];
        if (site->gpu != source->site->gpu || call_site_of(search->tree, site)->source != source->source)
            continue;
        awaiting =
            (holder->walk == walk ? awaiting : 0) + (holder->kind == HOLDER_COROUTINES ? made->tensors : 0);
        walk = holder->walk;
        if (awaiting > gained / 2 || (holder_is_in_many_calls(holder) && holder->tensors >= gained))
            return true;
        if (overlap && !outlives_calls)
            outlives_calls = holder->kind != HOLDER_EXCEPTION && holder->tensors > MAX(gained / 2, 1) &&
                             !holder_is_on_stack(catalog, holder, site) &&
                             !is_within_turns(search, growth, holder);
    }
    return overlap && !outlives_calls;
}

// Whether two stacks are the same from their allocations up to the loop, whoever called its function.
static bool run_the_same_loop(const struct call_tree *tree, const struct loop *loop, row_id one, row_id two)
{
    const struct stack *stacks = tree->catalog->stacks;
    row_id head = (row_id)loop->cycle->key.head.node;
    while (head && stacks[head].frame != loop->line)
        head = stacks[head].caller;
    for (; one && two && stacks[one].frame == stacks[two].frame; two = stacks[two].caller) {
        if (tree->nodes[one].depth == tree->nodes[head].depth)
            return true;
        one = stacks[one].caller;
    }
    return false;
}

// A function that fills a list and drops it in each of many calls does no worse when it is called once from
// another line, as for a warm-up or a last evaluation.
static bool is_routine(const struct growth_search *search, const struct growth *growth,
                       const struct growing_source *source)
{
    const struct source_totals *own = &search->totals[source->source];
    if (source->by_size || growth->ends_in_failure || search->at_failure[source->source])
        return false;
    FOR_EACH (site, search->sources) {
        const struct call_site *twin = call_site_of(search->tree, *site);
        const struct source_totals *other = &search->totals[twin->source];
        if (other->made.count <= own->made.count ||
            other->made.count < FEWEST_TELLING_TURNS * other->most_live ||
            2 * other->most_live < own->most_live)
            continue;
        double sizes = (double)other->made.bytes / (double)other->made.count * (double)own->made.count;
        if (2 * sizes >= (double)own->made.bytes && sizes <= 2 * (double)own->made.bytes &&
            run_the_same_loop(search->tree, growth->loop, call_site_of(search->tree, source->site)->node,
                              twin->node))
            return true;
    }
    return false;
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
    bool overlap = turns_overlap(search, growth);
    growth->is_cache = growth->loop->unit == UNIT_TOKEN;
    for (ptrdiff_t i = arrlen(growth->sources) - 1; i >= 0; i--) {
        struct growing_source *source = &growth->sources[i];
        bool in_model = call_site_of(search->tree, source->site)->activity == ACTIVITY_FORWARD;
        growth->is_cache |=
            source->by_size && has_stacks && (in_model || source->last.count >= FEWEST_CACHE_TENSORS);
        if (source->handed_on || (source->by_size && !has_stacks) ||
            is_under_way(search, growth, source, overlap) || is_routine(search, growth, source)) {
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

void suspicions_judge(struct growth_search *search, struct growths *growths)
{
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
}
