#include "trace/follow/loops.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/lines.h"
#include "trace/model/recovery.h"

enum {
    MOST_LOOPS = 128,
    // One statement often makes a few blocks of one size.
    FEWEST_TURNS_BY_SIZE = 10,
    // How often one layer allocates from the same stack.
    MOST_CALLS_IN_A_LAYER = 4,
    MOST_PLAIN_LAYERS = 64,
};

#define SMALLEST_WEIGHT (64 * KIB)

struct weight_size {
    uint64_t key, count;
};

// What a snapshot starts with is mostly weights too.
static void count_weight(struct loops *loops, const struct event *event, enum activity activity)
{
    if (activity != ACTIVITY_WEIGHTS && !event->site->restored)
        return;
    loops->weights++;
    struct weight_size more = {event->size, hmgets(loops->weight_sizes, event->size).count + 1};
    if (event->size >= SMALLEST_WEIGHT)
        hmputs(loops->weight_sizes, more);
}

static bool follow(void *state, const struct event *event)
{
    struct loops *loops = state;
    const struct call_tree *tree = loops->search.tree;
    struct call_site *site = call_site_of(tree, event_allocation_site(event));
    bool born = event->type == EVENT_ALLOCATE;
    if (born && event->site->kind == KIND_REQUEST)
        count_weight(loops, event, site->activity);
    if (!site->marks_steps)
        return true;
    if (born || event->type == EVENT_DROPPED) {
        site->first_event = site->first_event ? site->first_event : event->number;
        site->last_event = event->number;
    }
    // Trimmed history has too few allocations to show their order, so there they are only counted.
    if (event->number <= tree->catalog->run.trimmed_event) {
        uint64_t dropped = event->type == EVENT_DROPPED ? MIN(event->address, (uint64_t)event->number) : 0;
        site->trimmed_births += dropped + born;
        loops->trimmed_work.births += dropped + born;
        loops->trimmed_work.by_activity[site->activity] += dropped + born;
        loops->trimmed_work.frees += dropped + (event->type == EVENT_FREE);
        return true;
    }
    site->births += born;
    if (site->in_graphs && born)
        loops->graph_moved = event->number;
    else if (site->in_graphs && event_out_of_memory(event))
        loops->graph_stopped = loops->graph_moved;
    if (event->allocation || (event_out_of_memory(event) && !failure_has_fallback(tree->catalog, event)))
        cycles_follow(&loops->search, event);
    return true;
}

struct follower loops_start(struct loops *loops, const struct call_tree *tree, row_id gpu)
{
    *loops = (struct loops){gpu, .search.tree = tree};
    return (struct follower){follow, loops, gpu, SKIPS_COMPLETIONS};
}

bool loop_runs_model(const struct loop *loop)
{
    return loop->work.by_activity[ACTIVITY_FORWARD] || loop->work.by_activity[ACTIVITY_BACKWARD];
}

bool loops_tell_growth(const struct loops *loops)
{
    FOR_EACH (loop, loops->all)
        if (loop->turns >= FEWEST_TELLING_TURNS)
            return true;
    return false;
}

static struct cycle *whole_of(struct loops *loops, const struct cycle *cycle)
{
    struct cycle_key key = {cycle->key.head, .shape = CYCLE_WHOLE};
    return cycle->key.shape == CYCLE_OUTER ? hmgetp_null(loops->search.cycles, key) : (struct cycle *)cycle;
}

// The line that made the call in which it repeats.
static row_id scope_of(const struct call_tree *tree, const struct cycle *cycle)
{
    row_id node = (row_id)cycle->key.head.node;
    return cycle->key.shape == CYCLE_THREADS ? 0
           : cycle->key.head.size            ? node
                                             : tree->catalog->stacks[node].caller;
}

// What was allocated beneath a cycle's lines.
struct contents {
    struct work work;
    int64_t first_event, last_event;
    uint64_t trimmed_births, most_forward_births;
};

static struct contents contents_of(const struct loops *loops, const row_id *body)
{
    const struct call_tree *tree = loops->search.tree;
    struct contents contents = {.first_event = INT64_MAX};
    FOR_EACH (each, tree->gpus[loops->gpu].sites) {
        const struct call_site *site = call_site_of(tree, *each);
        if (!site->last_event || (*each)->backward || !call_tree_beneath(tree, site->node, body))
            continue;
        contents.first_event = MIN(contents.first_event, site->first_event);
        contents.last_event = MAX(contents.last_event, site->last_event);
        contents.trimmed_births += site->trimmed_births;
        contents.work.births += site->births;
        contents.work.by_activity[site->activity] += site->births;
        if (site->activity == ACTIVITY_FORWARD)
            contents.most_forward_births = MAX(contents.most_forward_births, site->births);
    }
    return contents;
}

// Repeated layers have weights of one size, so no model has more of them than of its commonest large weight.
static uint64_t most_layers(const struct loops *loops)
{
    struct weight_size heaviest = {0};
    for (ptrdiff_t i = 0; i < hmlen(loops->weight_sizes); i++)
        if ((double)loops->weight_sizes[i].key * (double)loops->weight_sizes[i].count >
                (double)heaviest.key * (double)heaviest.count &&
            loops->weight_sizes[i].count > 1)
            heaviest = loops->weight_sizes[i];
    return heaviest.count;
}

// The program's own walk through a model: no weights need have been used twice in a run.
static bool goes_over_layers(const struct loops *loops, const struct cycle *whole, const struct cycle *inner,
                             struct contents contents)
{
    const struct work *work = &whole->work;
    // With no stacks, a forward pass shows by how much of its many allocations it keeps.

    if (!loops->search.tree->gpus[loops->gpu].has_stacks)
        return 4 * work->frees < 3 * work->births && (whole->longest_run <= loops->weights ||
                                                      work->births > MOST_CALLS_IN_A_LAYER * whole->returns);
    uint64_t calls = contents.most_forward_births, runs = whole->starts.count - inner->returns;
    return calls && (!work->by_activity[ACTIVITY_BACKWARD] || runs > whole->runs) &&
           calls <= MOST_CALLS_IN_A_LAYER * whole->starts.count && calls <= (most_layers(loops) + 1) * runs &&
           inner->returns > runs;
}

// Leaves out at little cost most of what repeats.
static bool may_be_steps(struct loops *loops, const struct cycle *cycle)
{
    const struct call_tree *tree = loops->search.tree;
    const struct cycle *whole = whole_of(loops, cycle);
    if (!whole ||
        cycle->starts.count <
            (cycle == whole && cycle->key.shape == CYCLE_WHOLE ? 2 : FEWEST_TELLING_TURNS) ||
        (cycle->key.head.size && cycle->starts.count < FEWEST_TURNS_BY_SIZE * cycle->runs))
        return false;
    enum activity within = tree->nodes[scope_of(tree, cycle)].activity;
    // A loop that does nothing but call a model shows only inside it, with more turns than any model has
    // layers.
    if (within == ACTIVITY_FORWARD)
        return cycle == whole && cycle->longest_run > MAX(loops->weights, MOST_PLAIN_LAYERS) &&
               2 * cycle->work.frees >= cycle->work.births;
    // Likewise one that only calls cuDF, whose own walk over the columns keeps most of what it makes.
    if (within == ACTIVITY_TABLE)
        return 3 * cycle->work.frees >= 2 * cycle->work.births && cycle == whole;
    return within < ACTIVITY_FORWARD;
}

// The tail that most returns come from is the innermost loop's.
static const struct cycle *commonest_tail(const struct loops *loops, const struct cycle *cycle)
{
    const struct cycle *commonest = cycle;
    for (const struct cycle *other = loops->search.cycles;
         other < loops->search.cycles + hmlen(loops->search.cycles); other++)
        if (other->key.shape == CYCLE_OUTER &&
            !memcmp(&other->key.head, &cycle->key.head, sizeof other->key.head) &&
            (commonest->key.shape != CYCLE_OUTER || other->returns > commonest->returns ||
             (other->returns == commonest->returns && other < commonest)))
            commonest = other;
    return commonest;
}

static row_id line_at(const struct catalog *catalog, row_id node)
{
    bool python = !catalog->frames[catalog->stacks[node].frame].module;
    return line_choose(catalog,
                       python ? &(struct site){.stack = node} : &(struct site){.native_stack = node});
}

static void consider(struct loops *loops, struct cycle *cycle)
{
    const struct call_tree *tree = loops->search.tree;
    const struct cycle *whole = whole_of(loops, cycle), *inner = commonest_tail(loops, cycle);
    if (cycle->key.shape == CYCLE_OUTER && cycle == inner && !cycle->key.head.size)
        return;
    if (cycle->key.shape == CYCLE_WHOLE && !cycle->key.head.size && inner != cycle) {
        ARRAY_CLEAR(cycle->body);
        FOR_EACH (node, inner->body)
            arrput(cycle->body, *node);
    }
    struct contents contents = contents_of(loops, cycle->body);
    struct loop loop = {cycle, .turns = cycle->starts.count,
                        .last_event = MAX(contents.last_event, cycle->starts.last),
                        .work = cycle->key.shape == CYCLE_THREADS ? loops->search.work : whole->work};
    // A graph's other operations go on after one has failed, and by then many tries have come between.
    int64_t end = loops->graph_stopped >= cycle->starts.last ? MIN(loops->graph_stopped, loop.last_event)
                                                             : loop.last_event;
    // A branch that was taken only early on, or the threads of a pool, leave one last turn that never ends.
    if ((cycle->key.shape != CYCLE_WHOLE || cycle->key.head.size) &&
        (end - cycle->starts.last) / 3 > cycle->longest_turn)
        return;
    const uint64_t *births = loop.work.by_activity;
    uint64_t building = births[ACTIVITY_WEIGHTS] + births[ACTIVITY_CHECKPOINT];
    if ((!loop_runs_model(&loop) && 2 * building > loop.work.births) ||
        (tree->nodes[scope_of(tree, cycle)].activity != ACTIVITY_FORWARD &&
         (cycle->key.shape == CYCLE_WHOLE || !tree->gpus[loops->gpu].has_stacks) &&
         goes_over_layers(loops, whole, inner, contents)))
        return;
    if (contents.trimmed_births && contents.work.births) {
        // The whole history starts and may end partway through a turn.
        uint64_t trimmed =
            (uint64_t)((double)contents.trimmed_births / (double)contents.work.births * (double)loop.turns +
                       0.5);
        turn_starts_prepend(&cycle->starts, MAX(trimmed, 1), contents.first_event);
        loop.turns = cycle->starts.count;
    }
    loop.line = line_at(tree->catalog, (row_id)cycle->key.head.node);
    arrput(loops->all, loop);
}

// A loop that ended in trimmed history shows only in counts. Of the sites that went on for about the longest,
// the rarest came once in each step.
static void consider_trimmed(struct loops *loops)
{
    const struct call_tree *tree = loops->search.tree;
    const struct call_site *marker = NULL;
    FOR_EACH (each, tree->gpus[loops->gpu].sites) {
        const struct call_site *site = call_site_of(tree, *each);
        int64_t span = site->last_event - site->first_event,
                widest = marker ? marker->last_event - marker->first_event : 0;
        bool known = site->trimmed_births < FEWEST_TURNS_BY_SIZE || !site->node ||
                     site->activity > ACTIVITY_FORWARD || span < tree->catalog->run.trimmed_event / 4;
        FOR_EACH (loop, known ? NULL : loops->all)
            known |= call_tree_beneath(tree, site->node, loop->cycle->body);
        if (!known && (!marker || span / 5 > widest / 4 ||
                       (span / 4 >= widest / 5 && site->trimmed_births < marker->trimmed_births)))
            marker = site;
    }
    if (!marker)
        return;
    struct cycle *cycle = &loops->trimmed_cycle;
    *cycle =
        (struct cycle){{{marker->node}}, .runs = 1, .longest_run = marker->trimmed_births + marker->births};
    arrput(cycle->body, marker->node);
    turn_starts_add(&cycle->starts, marker->last_event);
    turn_starts_prepend(&cycle->starts, cycle->longest_run - 1, marker->first_event);
    arrput(loops->all,
           ((struct loop){cycle, .line = line_at(tree->catalog, marker->node), .turns = cycle->longest_run,
                          .last_event = marker->last_event, .work = loops->trimmed_work}));
}

static int64_t span_of(const struct loop *loop)
{
    return loop->last_event - turn_starts_event(&loop->cycle->starts, 0);
}

static bool is_regular(const struct loop *loop)
{
    return (uint64_t)loop->cycle->longest_turn * 2 <= 3 * (uint64_t)span_of(loop) / loop->turns;
}

// Many sizes recur at one line. Of those that go on evenly for about the longest, the rarest marks its steps.
static bool is_outdone(const struct loops *loops, const struct loop *loop)
{
    struct call_point head = loop->cycle->key.head;
    FOR_EACH (other, head.size ? loops->all : NULL) {
        if (other == loop || other->cycle->key.head.node != head.node || !other->cycle->key.head.size)
            continue;
        bool alike = span_of(other) / 4 >= span_of(loop) / 5 && span_of(loop) / 4 >= span_of(other) / 5;
        int order = !alike                                  ? COMPARE(span_of(other), span_of(loop))
                    : is_regular(other) != is_regular(loop) ? COMPARE(is_regular(other), is_regular(loop))
                                                            : COMPARE(loop->turns, other->turns);
        if (order                                               ? order > 0
            : other->cycle->key.shape != loop->cycle->key.shape ? other->cycle->key.shape == CYCLE_WHOLE
                                                                : other < loop)
            return true;
    }
    return false;
}

static bool contains(const struct call_tree *tree, const struct loop *outer, const struct loop *inner)
{
    const struct call_point *head = &inner->cycle->key.head;
    return !outer->cycle->key.head.size && (call_tree_beneath(tree, (row_id)head->node, outer->cycle->body) ||
                                            (head->size && head->node == scope_of(tree, outer->cycle)));
}

// Within a model's step, a loop that runs no model goes over its parameters or its outputs.
static bool is_part_of_a_step(const struct call_tree *tree, const struct loop *loop)
{
    const struct cycle *cycle = loop->cycle;
    return (cycle->key.shape == CYCLE_WHOLE && cycle->longest_run < FEWEST_TELLING_TURNS) ||
           tree->nodes[scope_of(tree, cycle)].activity == ACTIVITY_FORWARD ||
           (loop_runs_model(loop->outer) && !loop_runs_model(loop));
}

static int fewest_turns_first(const void *a, const void *b)
{
    const struct loop *one = a, *two = b;
    return one->turns != two->turns ? COMPARE(one->turns, two->turns) : COMPARE(one->cycle, two->cycle);
}

static void nest(struct loops *loops)
{
    const struct call_tree *tree = loops->search.tree;
    struct loop *kept = NULL;
    ARRAY_SORT(loops->all, fewest_turns_first);
    arrsetcap(kept, arrlenu(loops->all));
    FOR_EACH (each, loops->all) {
        struct loop loop = *each;
        FOR_EACH (outer, kept)
            loop.outer = contains(tree, outer, &loop) ? outer : loop.outer;
        // With no stacks, only what fills most of the trace can be told from a model's layers.
        bool unsure = !tree->gpus[loops->gpu].has_stacks && 2 * loop.work.births < loops->search.work.births;
        if (!unsure && !is_outdone(loops, each) && !(loop.outer && is_part_of_a_step(tree, &loop)))
            arrput(kept, loop);
    }
    arrfree(loops->all);
    loops->all = kept;
}

static int longest_first(const void *a, const void *b)
{
    const struct cycle *one = *(struct cycle *const *)a, *two = *(struct cycle *const *)b;
    int order =
        COMPARE(two->starts.last - two->starts.samples->event, one->starts.last - one->starts.samples->event);
    return order ? order : COMPARE(one, two);
}

void loops_finish(struct loops *loops)
{
    struct cycle **likely = NULL;
    for (ptrdiff_t i = 0; i < hmlen(loops->search.cycles); i++)
        if (may_be_steps(loops, &loops->search.cycles[i]))
            arrput(likely, &loops->search.cycles[i]);
    ARRAY_SORT(likely, longest_first);
    for (ptrdiff_t i = 0; i < MIN(arrlen(likely), MOST_LOOPS); i++)
        consider(loops, likely[i]);
    arrfree(likely);
    consider_trimmed(loops);
    nest(loops);
    loops_name(loops);
}

void loops_free(struct loops *loops)
{
    cycles_free(&loops->search);
    hmfree(loops->weight_sizes);
    arrfree(loops->trimmed_cycle.body);
    arrfree(loops->trimmed_cycle.starts.samples);
    arrfree(loops->all);
}
