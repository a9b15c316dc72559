#include "trace/follow/cycles.h"

#include "lib/array.h"
#include "lib/containers.h"
#include "lib/size.h"

// Stands on a trail for the allocations that a line makes by itself, between its calls. One line makes them
// at several points of a turn, so it never heads a cycle.
#define ITSELF UINT64_MAX

enum {
    // Sizes that never come again would make both grow with the trace.
    LONGEST_LEVEL = 512,
    MOST_CYCLES = 1 << 14,
    // The requests of a burst come a microsecond or two apart, and a call from Python takes longer than this.
    LONGEST_PAUSE_US = 30,
};

// The operation of a graph whose request for a size starts a turn. The first to ask may never ask again, so
// others are tried beside it, each for twice as long as the last.
struct marker {
    row_id operation, tried;
    uint32_t misses;
};

struct stop {
    struct call_point at;
    int32_t depth;
    bool spoilt;
    struct marker marker;
    int64_t run_start, start; // of the run, and of the turn
    uint64_t returns;
    struct work before; // the turn
};

struct trail {
    int32_t key;        // its thread
    struct stop *stops; // each depth's in turn, where the last of one is the caller of the next
    row_id *nodes;      // the stack that it stands at, by depth less one
    int64_t first_event, event, time_us;
    row_id first_node;
    uint64_t number;  // among the threads that started there, from 1
    uint64_t largest; // that it has asked for
    bool failed;
    int64_t burst_start; // or 0
    row_id operation;    // of the latest request, in a graph
    bool another_output; // of the operation before
};

static bool same(struct call_point a, struct call_point b)
{
    return a.node == b.node && a.size == b.size;
}

static struct cycle *cycle_for(struct cycle_search *search, struct cycle_key key)
{
    if (hmlen(search->cycles) < MOST_CYCLES && hmgeti(search->cycles, key) < 0)
        hmputs(search->cycles, (struct cycle){key});
    return hmgetp_null(search->cycles, key);
}

static void add_work(struct work *sum, const struct work *now, const struct work *before)
{
    sum->births += now->births - before->births;
    sum->frees += now->frees - before->frees;
    for (int i = 0; i < ACTIVITY_COUNT; i++)
        sum->by_activity[i] += now->by_activity[i] - before->by_activity[i];
}

static void add_to_body(struct cycle *cycle, row_id node)
{
    FOR_EACH (known, cycle->body)
        if (*known == node)
            return;
    arrput(cycle->body, node);
}

static void start_turn(struct cycle *cycle, const struct trail *trail, const struct stop *head, int64_t start)
{
    bool new_run = cycle->key.shape == CYCLE_WHOLE ? !head->returns : cycle->run_start != head->run_start;
    if (new_run) {
        cycle->runs++;
        cycle->run_start = head->run_start;
        turn_starts_add(&cycle->starts, head->run_start);
    }
    cycle->longest_turn = MAX(cycle->longest_turn, start - cycle->starts.last);
    turn_starts_add(&cycle->starts, start);
    cycle->many_threads |= cycle->returns && cycle->thread != trail->key;
    cycle->thread = trail->key;
    cycle->returns++;
    // A body seldom changes, so it is looked at less and less often.
    for (const struct stop *stop = head;
         !(cycle->returns & (cycle->returns - 1)) && stop <= &arrlast(trail->stops); stop++)
        if (stop->at.size != ITSELF)
            add_to_body(cycle, (row_id)stop->at.node);
}

static void count_return(struct cycle_search *search, const struct trail *trail, const struct stop *head,
                         int64_t start)
{
    const struct stop *tail = &arrlast(trail->stops);
    tail -= tail->at.size == ITSELF;
    // Where a failure cut a turn short, its last line says nothing of an outer loop.
    struct cycle *outer =
        head->spoilt ? NULL : cycle_for(search, (struct cycle_key){head->at, tail->at, CYCLE_OUTER});
    if (outer)
        start_turn(outer, trail, head, start);
    struct cycle *cycle = cycle_for(search, (struct cycle_key){head->at, .shape = CYCLE_WHOLE});
    if (!cycle)
        return;
    if (!head->spoilt) {
        cycle->done[1] = cycle->done[0];
        cycle->done[0] = (struct turn){head->start, start, trail->key, !cycle->done[1].start};
    }
    cycle->failed_turns += head->spoilt;
    cycle->longest_run = MAX(cycle->longest_run, head->returns + 2);
    add_work(&cycle->work, &search->work, &head->before);
    start_turn(cycle, trail, head, start);
}

static void push(struct cycle_search *search, struct trail *trail, struct call_point at, int32_t depth,
                 int64_t event)
{
    arrput(trail->stops,
           ((struct stop){at, depth, false, {trail->operation}, event, event, .before = search->work}));
}

static void leave(struct cycle_search *search, const struct stop *stop)
{
    search->left_start = stop->start;
    search->left_births = stop->before.births;
}

// A compiled function's layers ask for one size again and again, and are no turns.
static bool is_same_call(const struct trail *trail, struct stop *size)
{
    struct marker *marker = &size->marker;
    if (trail->another_output || (trail->burst_start && size->start >= trail->burst_start))
        return true;
    if (trail->operation == marker->operation || trail->operation == marker->tried)
        return false;
    if (!(marker->misses & (marker->misses + 1)))
        marker->tried = trail->operation;
    marker->misses++;
    return true;
}

// Goes to a point within the call that the trail is in at this depth.
static void step_to(struct cycle_search *search, struct trail *trail, struct call_point at, int32_t depth,
                    int64_t event)
{
    while (arrlen(trail->stops) && arrlast(trail->stops).depth > depth)
        (void)arrpop(trail->stops);
    ptrdiff_t top = arrlen(trail->stops) - 1, head = top;
    if (top >= 0 && trail->stops[top].depth == depth)
        leave(search, &trail->stops[top]);
    while (head >= 0 && trail->stops[head].depth == depth &&
           (at.size == ITSELF || !same(trail->stops[head].at, at)))
        head--;
    if (head < 0 || trail->stops[head].depth != depth) {
        // Only the latest of a line's own allocations matters, and only the latest sizes.
        if (top > head && trail->stops[top].at.size == ITSELF)
            (void)arrpop(trail->stops);
        else if (top - head == LONGEST_LEVEL)
            arrdeln(trail->stops, (size_t)head + 1, LONGEST_LEVEL / 2);
        push(search, trail, at, depth, event);
        return;
    }
    struct stop *stop = &trail->stops[head];
    if (at.size && is_same_call(trail, stop))
        return;
    // What a line made just before its call is that call's input.
    int64_t start = trail->stops[top].at.size == ITSELF ? trail->event : event;
    leave(search, stop);
    count_return(search, trail, stop, start);
    *stop = (struct stop){
        at, depth, false, {trail->operation}, stop->run_start, start, stop->returns + 1, search->work};
    arrsetlen(trail->stops, (size_t)head + 1);
}

static void move(struct cycle_search *search, struct trail *trail, row_id node, const struct event *event)
{
    const struct call_tree *tree = search->tree;
    int32_t depth = tree->nodes[node].depth, shared = depth;
    ARRAY_CLEAR(search->path);
    for (row_id at = node; shared && (shared > arrlen(trail->nodes) || trail->nodes[shared - 1] != at);
         shared--) {
        arrput(search->path, at);
        at = tree->catalog->stacks[at].caller;
    }
    bool stays = trail->stops && shared == depth && depth == arrlen(trail->nodes);
    arrsetlen(trail->nodes, (size_t)shared);
    for (bool first = true; arrlen(search->path); first = false) {
        arrput(trail->nodes, arrpop(search->path));
        (first ? step_to : push)(search, trail, (struct call_point){arrlast(trail->nodes)},
                                 (int32_t)arrlen(trail->nodes), event->number);
    }
    if (!stays)
        step_to(search, trail, (struct call_point){node, ITSELF}, depth + 1, event->number);
    uint64_t size = kind_is_handle(event->site->kind) ? 0 : event->size;
    step_to(search, trail, (struct call_point){node, size + 1}, depth + 2, event->number);
    trail->event = event->number;
}

static void follow_call(struct trail *trail, const struct call_site *site, const struct event *event)
{
    bool at_once = event->time_us - trail->time_us <= LONGEST_PAUSE_US;
    row_id operation = !site->in_graphs ? 0 : event->allocation ? event->allocation->label : event->label;
    if (!site->in_bursts)
        trail->burst_start = 0;
    else if (!trail->burst_start || !at_once)
        trail->burst_start = event->number;
    trail->another_output = at_once && operation && operation == trail->operation;
    trail->time_us = event->time_us;
    trail->operation = operation;
}

// A server may start a thread for each request, so that no thread repeats anything.
static void count_thread(struct cycle_search *search, struct trail *trail, row_id node, int64_t event)
{
    struct cycle *cycle = cycle_for(search, (struct cycle_key){{node}, .shape = CYCLE_THREADS});
    if (!cycle || !node)
        return;
    if (cycle->starts.count) {
        cycle->longest_turn = MAX(cycle->longest_turn, event - cycle->starts.last);
        cycle->done[0] = (struct turn){cycle->starts.last, event};
    }
    turn_starts_add(&cycle->starts, event);
    trail->first_node = node;
    trail->number = cycle->starts.count;
    cycle->runs = 1;
    cycle->longest_run = cycle->starts.count;
    cycle->many_threads = true;
    add_to_body(cycle, trail->nodes[0]);
}

static void spoil_turns(struct cycle_search *search, struct trail *trail)
{
    if (trail->number && !trail->failed)
        cycle_for(search, (struct cycle_key){{trail->first_node}, .shape = CYCLE_THREADS})->failed_turns++;
    trail->failed = true;
    FOR_EACH (stop, trail->stops)
        stop->spoilt = true;
}

void cycles_follow(struct cycle_search *search, const struct event *event)
{
    if (event->type == EVENT_FREE) {
        search->work.frees++;
        return;
    }
    const struct site *site = event->site;
    const struct call_site *known = call_site_of(search->tree, site);
    // A backward pass runs for the thread that moved last, and is part of its turn.
    if (!site->backward) {
        // Which of its threads runs an operation of a graph is chance.
        int32_t thread = known->in_graphs ? EVERY_THREAD : site->thread;
        if (!search->latest || search->latest->key != thread) {
            if (hmgeti(search->trails, thread) < 0)
                hmputs(search->trails, ((struct trail){thread, .first_event = event->number}));
            search->latest = hmgetp(search->trails, thread);
        }
        follow_call(search->latest, known, event);
        search->latest->largest = MAX(search->latest->largest, event->size);
        bool new_thread = !search->latest->stops;
        move(search, search->latest, known->node, event);
        if (new_thread)
            count_thread(search, search->latest, known->node, event->number);
    }
    if (event->type == EVENT_ALLOCATE) {
        search->work.births++;
        search->work.by_activity[known->activity]++;
    } else if (search->latest) {
        spoil_turns(search, search->latest);
    }
}

// The trail still has a loop's head once the loop has ended, so what counts is where in the call it stands
// now.
static bool is_under_way(const struct trail *trail, const struct stop *head, const struct cycle *cycle)
{
    const struct stop *now = head;
    while (now < &arrlast(trail->stops) && now[1].depth == head->depth)
        now++;
    FOR_EACH (node, cycle->body)
        if (*node == now->at.node || now->at.size)
            return true;
    return false;
}

// A thread's whole life is a turn where it asks for twice as much as any that started alike before it. One
// like the others may have failed only because they are still at work, which their trails do not show.
static void add_thread_turn(struct cycle_search *search, const struct trail *trail, struct open_turn **open)
{
    struct cycle_key key = {{trail->first_node}, .shape = CYCLE_THREADS};
    struct open_turn turn = {
        hmgeti(search->cycles, key), {trail->first_event, 0, trail->key}, .number = trail->number};
    size_t found = 0;
    for (const struct trail *other = trail; trail->number && other > search->trails;) {
        other--;
        if (other->first_node != trail->first_node || other->failed)
            continue;
        if (other->largest > trail->largest / 2)
            return;
        if (found < COUNT_OF(turn.done) && other->event < trail->first_event)
            turn.done[found++] =
                (struct turn){other->first_event, trail->first_event, other->key, other->number == 1};
    }
    if (found)
        arrput(*open, turn);
}

struct open_turn *cycles_open_turns(struct cycle_search *search)
{
    struct open_turn *open = NULL;
    FOR_EACH (stop, search->latest ? search->latest->stops : NULL) {
        struct cycle_key key = {stop->at, .shape = CYCLE_WHOLE};
        const struct cycle *cycle = hmgetp_null(search->cycles, key);
        if (cycle && is_under_way(search->latest, stop, cycle))
            arrput(open, ((struct open_turn){cycle - search->cycles,
                                             {stop->start, 0, search->latest->key},
                                             {cycle->done[0], cycle->done[1]},
                                             cycle->starts.count + !stop->returns}));
    }
    if (search->latest)
        add_thread_turn(search, search->latest, &open);
    return open;
}

uint64_t cycles_threads_at_work(const struct cycle_search *search, int64_t event)
{
    uint64_t count = 0;
    for (ptrdiff_t i = 0; i < hmlen(search->trails); i++)
        count += search->trails[i].first_event < event && search->trails[i].event > event;
    return count;
}

void cycles_free(struct cycle_search *search)
{
    for (ptrdiff_t i = 0; i < hmlen(search->cycles); i++) {
        arrfree(search->cycles[i].starts.samples);
        arrfree(search->cycles[i].body);
    }
    for (ptrdiff_t i = 0; i < hmlen(search->trails); i++) {
        arrfree(search->trails[i].stops);
        arrfree(search->trails[i].nodes);
    }
    hmfree(search->cycles);
    hmfree(search->trails);
    arrfree(search->path);
}
