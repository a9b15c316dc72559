#include "report/analysis/projection.h"

#include "lib/containers.h"
#include "lib/size.h"

enum {
    // How many requests a step may lack that the one before had, as for a library's set-up.
    LOOKAHEAD = 48,
    // A fix must carry growth for this many times as long as the job has run.
    HORIZON = 2,
    MOST_ACCUMULATED = 8,
    // Fewer steps that each outdo all before can be chance.
    FEWEST_RISING_TURNS = 6,
};

#define SIZEABLE (4 * KIB)

struct size_map {
    struct size_key {
        int64_t source; // -1 for any
        uint64_t size;
    } key;
    uint64_t value;
};

// Goes through an earlier step, and repeats what the failing one had not reached.
struct repetition {
    const struct failing_step *step;
    const struct step_record *model, *other; // `other` may be null
    struct projection *projection;
    struct size_map *sizes;
    struct {
        int64_t key, value;
    } * ids;                   // of the model's births in the failing step
    struct live_request *live; // a hash map
    struct {
        int32_t key;
        int64_t *value;
    } * older; // by source: what was live before the failing step
    uint64_t live_bytes;
    const struct move *next; // in the model
};

static int32_t source_of(const struct failing_step *step, const struct site *site)
{
    return call_site_of(step->tree, site)->source;
}

static void add_request(struct repetition *repetition, const struct site *site, int64_t id, uint64_t size)
{
    struct projection *projection = repetition->projection;
    arrput(projection->moves, ((struct scripted_move){site, id, size}));
    hmputs(repetition->live, ((struct live_request){id, site, size}));
    repetition->live_bytes += size;
    projection->need = MAX(projection->need, repetition->live_bytes);
}

static void add_free(struct repetition *repetition, int64_t id)
{
    struct live_request request = hmgets(repetition->live, id);
    if (!request.site)
        return;
    arrput(repetition->projection->moves, ((struct scripted_move){.id = id}));
    repetition->live_bytes -= request.size;
    (void)hmdel(repetition->live, id);
}

// Sizes that last, as weights do, and those that two different steps share, do not go with the input.
static void note_constant_sizes(struct repetition *repetition)
{
    const struct failing_step *step = repetition->step;
    for (ptrdiff_t i = 0; i < hmlen(step->live); i++) {
        struct size_map constant = {{-1, step->live[i].size}, step->live[i].size};
        if (step->live[i].key < repetition->model->turn.start)
            hmputs(repetition->sizes, constant);
    }
    struct size_map *shared = NULL;
    FOR_EACH (move, repetition->other ? repetition->other->moves : NULL)
        if (!move->frees)
            hmputs(shared, ((struct size_map){{-1, move->size}, move->size}));
    uint64_t bytes[2] = {0};
    FOR_EACH (move, repetition->model->moves)
        bytes[hmgeti(shared, ((struct size_key){-1, move->size})) >= 0] += move->frees ? 0 : move->size;
    repetition->projection->steps_vary = shared && bytes[0] > bytes[1] / 4;
    for (ptrdiff_t i = 0; repetition->projection->steps_vary && i < hmlen(shared); i++)
        hmputs(repetition->sizes, shared[i]);
    hmfree(shared);
}

// With no stacks, requests pair by their order alone.
static const struct move *find_partner(const struct repetition *repetition, const struct move *move)
{
    const struct move *end = repetition->model->moves + arrlen(repetition->model->moves);
    int passed = 0;
    for (const struct move *other = repetition->next; other < end && passed < LOOKAHEAD; other++) {
        if (!other->frees &&
            source_of(repetition->step, other->site) == source_of(repetition->step, move->site))
            return other;
        passed += !other->frees;
    }
    return NULL;
}

// Pairs the failing step's requests with the model's. False where they are not the same work.
static bool align(struct repetition *repetition)
{
    const struct step_record *now = &repetition->step->now;
    const struct move *partner = NULL;
    double *scales = NULL;
    ptrdiff_t balance = 0;
    FOR_EACH (move, now->moves) {
        if (move->frees)
            continue;
        partner = find_partner(repetition, move);
        balance += partner ? 1 : -1;
        if (!partner)
            continue;
        repetition->next = partner + 1;
        hmput(repetition->ids, partner->birth, move == &arrlast(now->moves) ? -1 : move->birth);
        struct size_key any = {-1, partner->size},
                        own = {source_of(repetition->step, move->site), partner->size};
        bool fresh = hmgeti(repetition->sizes, own) < 0,
             constant = hmget(repetition->sizes, any) == move->size && move->size == partner->size;
        if (fresh && !constant && partner->size >= SIZEABLE)
            arrput(scales, (double)move->size / (double)partner->size);
        if (fresh)
            hmput(repetition->sizes, own, move->size);
        if (hmgeti(repetition->sizes, any) < 0)
            hmput(repetition->sizes, any, move->size);
    }
    ARRAY_SORT(scales, compare_doubles);
    repetition->projection->scale = scales ? scales[arrlen(scales) / 2] : 1;
    arrfree(scales);
    return partner && balance > 0;
}

static uint64_t size_for(struct repetition *repetition, const struct move *move)
{
    struct size_key keys[] = {{source_of(repetition->step, move->site), move->size}, {-1, move->size}};
    for (int i = 0; i < 2; i++)
        if (hmgeti(repetition->sizes, keys[i]) >= 0)
            return hmget(repetition->sizes, keys[i]);
    return move->size < SIZEABLE
               ? move->size
               : (uint64_t)MIN((double)move->size * repetition->projection->scale, (double)SIZE_LARGEST);
}

// The model frees what the step before it left, so this one frees the nearest thing that its own forerunner
// left.
static void free_older(struct repetition *repetition, const struct move *move)
{
    int64_t *births = hmget(repetition->older, source_of(repetition->step, move->site)), nearest = 0;
    uint64_t least = UINT64_MAX;
    FOR_EACH (birth, births) {
        struct live_request request = hmgets(repetition->live, *birth);
        uint64_t distance = MAX(request.size, move->size) - MIN(request.size, move->size);
        if (request.site && distance < least) {
            least = distance;
            nearest = *birth;
        }
        if (!least)
            break;
    }
    add_free(repetition, nearest);
}

static void repeat_rest(struct repetition *repetition)
{
    const struct failing_step *step = repetition->step;
    const struct step_record *model = repetition->model;
    for (ptrdiff_t i = 0; i < hmlen(step->live); i++) {
        int32_t source = source_of(step, step->live[i].site);
        int64_t *births = hmget(repetition->older, source);
        if (step->live[i].key < step->now.turn.start)
            arrput(births, step->live[i].key);
        hmput(repetition->older, source, births);
    }
    int64_t id = -1;
    for (const struct move *move = repetition->next; move < model->moves + arrlen(model->moves); move++) {
        // What a first step makes for good, such as an optimizer's state, is not made again.
        if (!move->frees && !(model->turn.first && hmgeti(repetition->live, move->birth) >= 0)) {
            uint64_t size = size_for(repetition, move);
            id--;
            hmput(repetition->ids, move->birth, id);
            add_request(repetition, move->site, id, size);
        } else if (move->frees && move->birth >= model->turn.start) {
            add_free(repetition, hmget(repetition->ids, move->birth));
        } else if (move->frees) {
            free_older(repetition, move);
        }
    }
}

// Of the two steps before, the one that started most like this one: with accumulation, every other has
// gradients.
static void choose_model(struct repetition *repetition)
{
    const struct failing_step *step = repetition->step;
    uint64_t least = UINT64_MAX;
    for (const struct step_record *record = step->before; record < step->before + 2; record++) {
        uint64_t distance = MAX(record->base, step->now.base) - MIN(record->base, step->now.base);
        if (!record->moves || record->too_long || step->now.too_long)
            continue;
        bool nearer = distance < least / 2;
        repetition->other = nearer ? repetition->model : record;
        repetition->model = nearer ? record : repetition->model;
        least = MIN(least, distance);
    }
    repetition->next = repetition->model ? repetition->model->moves : NULL;
}

// A model's first step has gradients or an optimizer's state ahead, and any loop has at least one more turn.
static uint64_t still_to_come(const struct failing_step *step, const struct part_total *parts, uint64_t room)
{
    // Earlier steps may well have been trimmed away.
    if (step->tree->catalog->run.trimmed_event)
        return room / 25;
    const struct failed_attempt *attempt = step->attempt;

    bool in_model = parts[PART_ACTIVATIONS].bytes ||
                    (parts[PART_WEIGHTS].bytes &&
                     call_site_of(step->tree, attempt->cause.site)->activity >= ACTIVITY_FORWARD);
    if (in_model)
        return MAX(attempt->cause.size, MAX(parts[PART_WEIGHTS].bytes, parts[PART_ACTIVATIONS].bytes / 4));
    return attempt->loop && step->tree->gpus[attempt->cause.site->gpu].has_stacks ? attempt->cause.size : 0;
}

static uint64_t room_of(const struct catalog *catalog, const struct event *cause, uint64_t reserved)
{
    const struct pool *pool = &catalog->pools[cause->site->pool];
    // What the pool once held and has given back is the least that can have been free.
    uint64_t free_bytes = cause->free_bytes == UNKNOWN_BYTES
                              ? MIN(sub_saturating(pool->peak.reserved, reserved), cause->size)
                              : cause->free_bytes;
    // Where the GPU had room, the pool's own bound is what refused.
    return pool->limit ? MIN(pool->limit, reserved + free_bytes)
                       : reserved + (free_bytes < cause->size + 32 * MIB ? free_bytes : 0);
}

// A job's first steps with gradients left from the one before, and no sign of an optimizer yet.
static bool awaits_optimizer(const struct failing_step *step, uint64_t weights)
{
    const uint64_t *births = step->attempts->loops->search.work.by_activity;
    uint64_t gradients = 0;
    for (ptrdiff_t i = 0; i < hmlen(step->live); i++)
        gradients +=
            step->live[i].site->backward && step->live[i].key < step->now.turn.start ? step->live[i].size : 0;
    return weights && gradients >= weights / 2 && step->attempt->step.number <= MOST_ACCUMULATED &&
           !births[ACTIVITY_OPTIMIZER] && !births[ACTIVITY_OPTIMIZER_STATE];
}

static void add_future(struct projection *projection, const struct failing_step *step,
                       const struct growths *growths, uint64_t weights)
{
    FOR_EACH (growth, growths->all)
        if (growth->at_failure > growth->bytes / 2 &&
            (!projection->growth || growth->at_failure > projection->growth->at_failure))
            projection->growth = growth;
    const struct growth *growth = projection->growth;
    // A tensor that is concatenated is there twice for a moment.
    projection->added = growth ? growth->at_failure * HORIZON * (growth->sources->by_size ? 2 : 1) : 0;
    projection->horizon = growth ? HORIZON * growth->turns : 0;
    projection->inputs_rise =
        !growth && step->record_turns >= MAX(FEWEST_RISING_TURNS, step->attempt->step.number / 2);
    if (projection->inputs_rise)
        projection->added = HORIZON * sub_saturating(step->earlier_peak, step->second_peak);
    projection->state_to_come =
        projection->from_earlier_step && !projection->added && awaits_optimizer(step, weights);
    // Adam's, which is the commonest.
    projection->added += projection->state_to_come ? 2 * weights : 0;
    if (!projection->added)
        return;
    // It comes first, so that the step has to fit beside it.
    struct scripted_move added = {step->attempt->cause.site, INT64_MIN, projection->added};
    arrins(projection->moves, 0, added);
}

void projection_make(struct projection *projection, const struct failing_step *step,
                     const struct growths *growths, uint64_t reserved)
{
    *projection = (struct projection){.scale = 1};
    if (!step->attempt)
        return;
    const struct event *cause = &step->attempt->cause;
    struct repetition repetition = {step, .projection = projection, .live_bytes = step->live_bytes};
    for (ptrdiff_t i = 0; i < hmlen(step->live); i++)
        hmputs(repetition.live, step->live[i]);
    projection->room = room_of(step->tree->catalog, cause, reserved);
    add_request(&repetition, cause->site, -1, cause->size);
    choose_model(&repetition);
    if (repetition.model) {
        note_constant_sizes(&repetition);
        projection->from_earlier_step = align(&repetition);
    }
    struct part_total parts[PART_COUNT];
    failing_step_parts(step, parts);
    projection->reserve = projection->from_earlier_step ? 0 : still_to_come(step, parts, projection->room);
    if (projection->from_earlier_step)
        repeat_rest(&repetition);
    else if (projection->reserve)
        add_request(&repetition, cause->site, -2, projection->reserve);
    projection->steps_vary |= projection->from_earlier_step && projection->scale != 1;
    add_future(projection, step, growths, parts[PART_WEIGHTS].bytes);
    for (ptrdiff_t i = 0; i < hmlen(repetition.older); i++)
        arrfree(repetition.older[i].value);
    hmfree(repetition.older);
    hmfree(repetition.sizes);
    hmfree(repetition.ids);
    hmfree(repetition.live);
}

void projection_free(struct projection *projection)
{
    arrfree(projection->moves);
}

struct script projection_script(const struct projection *projection, const struct failing_step *step,
                                bool whole)
{
    size_t first = projection->added && !whole,
           end = arrlenu(projection->moves) - (projection->reserve && !whole);
    return (struct script){step->attempt->cause.site->pool, .from_event = step->attempt->cause.number,
                           .moves = projection->moves + first, .move_count = end - first,
                           .need = whole ? projection->need + projection->added
                                         : projection_known_need(projection)};
}
