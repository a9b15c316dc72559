// What a user would call the turns of each loop.
#include "lib/containers.h"
#include "trace/follow/loops.h"

const char *unit_name(enum unit unit, uint64_t count)
{
    static const char *const names[][2] = {
        [UNIT_STEP] = {"step", "steps"},
        [UNIT_EPOCH] = {"epoch", "epochs"},
        [UNIT_BATCH] = {"batch", "batches"},
        [UNIT_TOKEN] = {"token", "tokens"},
        [UNIT_GENERATION] = {"generation", "generations"},
        [UNIT_REQUEST] = {"request", "requests"},
        [UNIT_ATTEMPT] = {"attempt", "attempts"},
        [UNIT_ROUND] = {"round", "rounds"},
    };
    return names[unit][count != 1];
}

static bool optimizes(const struct loop *loop)
{
    return loop->work.by_activity[ACTIVITY_OPTIMIZER] || loop->work.by_activity[ACTIVITY_OPTIMIZER_STATE];
}

static enum unit unit_of(const struct loops *loops, const struct loop *loop)
{
    const struct loop *inner = NULL;
    int inners = 0;
    FOR_EACH (other, loops->all)
        if (other->outer == loop) {
            inner = other;
            inners++;
        }
    bool trains = loop->work.by_activity[ACTIVITY_BACKWARD], other_trains = false;
    FOR_EACH (other, loops->all)
        other_trains |= other->work.by_activity[ACTIVITY_BACKWARD] != 0;
    if (inner && loop->cycle->key.shape != CYCLE_THREADS &&
        2 * loop->cycle->failed_turns > loop->cycle->returns)
        return UNIT_ATTEMPT;
    if (!loop->outer && loop->cycle->many_threads)
        return UNIT_REQUEST;
    if (!inner && loops->search.tree->nodes[loop->cycle->key.head.node].activity == ACTIVITY_GENERATION)
        return UNIT_TOKEN;
    if (!inner)
        return !trains && loop_runs_model(loop) && other_trains ? UNIT_BATCH : UNIT_STEP;
    if (!trains)
        return inner->unit == UNIT_TOKEN ? UNIT_GENERATION : UNIT_ROUND;
    // Gradients are accumulated over the inner loop.
    if (inners == 1 && optimizes(loop) && !optimizes(inner))
        return UNIT_STEP;
    return (inners == 1 && loop->cycle->key.shape == CYCLE_OUTER) || inner->unit == UNIT_EPOCH ? UNIT_ROUND
                                                                                               : UNIT_EPOCH;
}

void loops_name(struct loops *loops)
{
    // An outer loop is named after those within it, and then a batch after its step.
    for (ptrdiff_t i = arrlen(loops->all) - 1; i >= 0; i--)
        loops->all[i].unit = unit_of(loops, &loops->all[i]);
    FOR_EACH (loop, loops->all)
        if (loop->outer && loop->outer->unit == UNIT_STEP && loop->unit == UNIT_STEP)
            loop->unit = UNIT_BATCH;
}
