#include "report/analysis/failing_step.h"

#include "lib/containers.h"
#include "lib/size.h"

enum {
    MOST_MOVES = 1 << 18
};

// Smaller requests are scalars and flags, which say nothing of an input's size.
#define SIZEABLE (4 * KIB)

static void record(struct step_record *record, const struct event *event, uint64_t live_bytes)
{
    const struct turn *turn = &record->turn;
    const struct site *site = event_allocation_site(event);
    if (event->number <= turn->start)
        record->base = live_bytes;
    if (!turn->start || event->number < turn->start || (turn->end && event->number >= turn->end) ||
        (site->thread != turn->thread && turn->thread != EVERY_THREAD && !site->backward))
        return;
    record->too_long |= arrlen(record->moves) == MOST_MOVES;
    if (!record->too_long)
        arrput(record->moves,
               ((struct move){site, event->allocation ? event->allocation->event : event->number, event->size,
                              event->type == EVENT_FREE}));
}

static void note_sizes(struct failing_step *step, const struct event *event)
{
    for (ptrdiff_t i = 0; event->size >= SIZEABLE && i < arrlen(step->attempts->kept); i++) {
        const struct event_range *range = &step->attempts->kept[i].range;
        uint64_t *size = event->number >= range->end ? &step->sizes[i].next : &step->sizes[i].first;
        if (event->number >= range->start && !*size)
            *size = event->size;
    }
}

static void note_record(struct failing_step *step, int64_t event)
{
    const struct turn_starts *starts = &step->attempt->loop->cycle->starts;
    if (event >= step->next_turn) {
        uint64_t turns = turn_starts_by(starts, event);
        step->record_turns += turns > 0;
        step->next_turn = turns < starts->count ? turn_starts_event(starts, turns) : INT64_MAX;
    }
    step->earlier_peak = step->live_bytes;
    step->second_peak = step->record_turns <= 2 ? step->live_bytes : step->second_peak;
}

static bool follow(void *state, const struct event *event)
{
    struct failing_step *step = state;
    const struct event *cause = &step->attempt->cause;
    const struct site *site = event_allocation_site(event);
    bool failure = event_out_of_memory(event), last = event->number == cause->number;
    if (site->pool != cause->site->pool || !(event->allocation || failure) || event->type == EVENT_COMPLETE ||
        !site_requests(step->tree->catalog, site))
        return !last;
    if (event->type != EVENT_FREE)
        note_sizes(step, event);
    if (failure && !last) {
        // The peak of a step that failed is no measure of a usual one.
        if (!event->recovered && event->number < step->now.turn.start)
            step->earlier_peak = 0;
        return true;
    }
    record(&step->now, event, step->live_bytes);
    record(&step->before[0], event, step->live_bytes);
    record(&step->before[1], event, step->live_bytes);
    if (event->type == EVENT_ALLOCATE) {
        hmputs(step->live, ((struct live_request){event->number, site, event->size}));
        step->live_bytes += event->size;
        if (event->number < step->now.turn.start && step->live_bytes > step->earlier_peak)
            note_record(step, event->number);
    } else if (!last) {
        (void)hmdel(step->live, event->allocation->event);
        step->live_bytes -= event->size;
    }
    return !last;
}

struct follower failing_step_start(struct failing_step *step, const struct attempts *attempts)
{
    const struct failed_attempt *attempt = attempts->request;
    *step = (struct failing_step){attempts->loops->search.tree, attempts, attempt};
    if (!attempt)
        return (struct follower){0};
    step->sizes = heap_zeroed(arrlenu(attempts->kept), sizeof *step->sizes);
    step->now.turn = attempt->step.turn;
    step->before[0].turn = attempt->step.done[0];
    step->before[1].turn = attempt->step.done[1];
    return (struct follower){follow, step, attempts->loops->gpu};
}

void failing_step_free(struct failing_step *step)
{
    arrfree(step->now.moves);
    arrfree(step->before[0].moves);
    arrfree(step->before[1].moves);
    hmfree(step->live);
    free(step->sizes);
}

const char *part_title(enum part part)
{
    static const char *const titles[PART_COUNT] = {
        [PART_WEIGHTS] = "weights",
        [PART_CHECKPOINT] = "tensors loaded from a checkpoint",
        [PART_GRADIENTS] = "gradients",
        [PART_OPTIMIZER_STATE] = "the optimizer's state",
        [PART_OPTIMIZER_TEMPORARIES] = "the optimizer's temporaries",
        [PART_ACTIVATIONS] = "activations",
        [PART_OTHER] = "other tensors",
    };
    return titles[part];
}

enum part failing_step_part_of(const struct failing_step *step, const struct site *site, int64_t birth)
{
    bool own = birth >= step->now.turn.start;
    switch (call_site_of(step->tree, site)->activity) {
    case ACTIVITY_WEIGHTS:
        return PART_WEIGHTS;
    case ACTIVITY_CHECKPOINT:
        return PART_CHECKPOINT;
    case ACTIVITY_BACKWARD:
        return PART_GRADIENTS;
    case ACTIVITY_OPTIMIZER_STATE:
        return PART_OPTIMIZER_STATE;
    case ACTIVITY_OPTIMIZER:
        return own ? PART_OPTIMIZER_TEMPORARIES : PART_OPTIMIZER_STATE;
    case ACTIVITY_FORWARD:
        return own ? PART_ACTIVATIONS : PART_OTHER;
    default:
        return own && call_site_of(step->tree, site)->node && step->attempt->loop &&
                       loop_runs_model(step->attempt->loop)
                   ? PART_ACTIVATIONS
                   : PART_OTHER;
    }
}

void failing_step_parts(const struct failing_step *step, struct part_total parts[PART_COUNT])
{
    struct site_total {
        struct site_part {
            const struct site *site;
            size_t part;
        } key;
        uint64_t bytes;
    } *totals = NULL;
    uint64_t most[PART_COUNT] = {0};
    const struct event *cause = &step->attempt->cause;
    memset(parts, 0, PART_COUNT * sizeof *parts);
    for (ptrdiff_t i = 0; i <= hmlen(step->live); i++) {
        struct live_request request = i < hmlen(step->live)
                                          ? step->live[i]
                                          : (struct live_request){cause->number, cause->site, cause->size};
        enum part part = failing_step_part_of(step, request.site, request.key);
        // What a backward pass fails to get is as often an activation's gradient, and those go with the
        // batch.
        if (request.key == cause->number && part == PART_GRADIENTS &&
            parts[PART_ACTIVATIONS].bytes > request.size)
            part = PART_ACTIVATIONS;
        struct site_total total = {{request.site, part}};
        total.bytes = hmgets(totals, total.key).bytes + request.size;
        hmputs(totals, total);
        parts[part].bytes += request.size;
        if (total.bytes > most[part]) {
            most[part] = total.bytes;
            parts[part].largest = request.site;
        }
    }
    hmfree(totals);
}
