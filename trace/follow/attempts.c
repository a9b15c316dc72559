#include "trace/follow/attempts.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/lines.h"
#include "trace/model/recovery.h"

enum {
    FIRST_KEPT = 4,
    LAST_KEPT = 16,
    // Fewer allocations after a failure are only its handler's.
    FEWEST_LATER_BIRTHS = 8,
    FEWEST_RECURRING = 3,
    // So many tasks may start on other workers before one of them feels the lack.
    MOST_SPARED_TASKS = 8,
};

static void count(struct attempts *attempts, enum failure_sort sort, const struct event *event)
{
    const struct site *site = event->site;
    struct failure_group *group = attempts->groups, *end = group ? group + arrlen(attempts->groups) : NULL;
    while (group != end && (group->sort != sort || group->site->line != site->line ||
                            group->site->pool != site->pool || group->site->entry != site->entry))
        group++;
    if (group == end) {
        arrput(attempts->groups, (struct failure_group){sort});
        group = &arrlast(attempts->groups);
    }
    *group = (struct failure_group){sort,
                                    site,
                                    event->text,
                                    group->count + 1,
                                    MAX(group->largest, event->size),
                                    MAX(group->last_event, event->number)};
    attempts->counts[sort]++;
}

int64_t attempt_lull(const struct failed_attempt *attempt)
{
    return attempt->cause.number - attempt->previous;
}

// Of three, the largest stays, and the one after the longest lull, since it may be the first of a new
// trouble.
static ptrdiff_t least_telling(const struct failed_attempt *three)
{
    ptrdiff_t largest = 0, freshest = 0, other = 0;
    for (ptrdiff_t i = 1; i < 3; i++) {
        largest = three[i].cause.size >= three[largest].cause.size ? i : largest;
        freshest = attempt_lull(&three[i]) >= attempt_lull(&three[freshest]) ? i : freshest;
    }
    while (other == largest || other == freshest)
        other++;
    return other;
}

static void keep(struct attempts *attempts, ptrdiff_t open_at)
{
    struct failed_attempt attempt = attempts->open[open_at];
    arrdel(attempts->open, open_at);
    count(attempts, attempt.sort, &attempt.cause);
    if (attempt.sort == FAILED_REQUEST)
        arrput(attempts->ranges, attempt.range);
    ptrdiff_t at = arrlen(attempts->kept);
    while (at && attempts->kept[at - 1].cause.number > attempt.cause.number)
        at--;
    attempt.previous = at ? attempts->kept[at - 1].cause.number : 0;
    if (at < arrlen(attempts->kept))
        attempts->kept[at].previous = attempt.cause.number;
    arrins(attempts->kept, at, attempt);
    if (arrlen(attempts->kept) > FIRST_KEPT + LAST_KEPT) {
        at = FIRST_KEPT + least_telling(attempts->kept + FIRST_KEPT);
        arrfree(attempts->kept[at].turns);
        arrdel(attempts->kept, at);
    }
}

// What a thread asks for after a failure shows how far the error unwound it.
static void follow_next_request(struct attempts *attempts, const struct event *event)
{
    const struct cycle_search *search = &attempts->loops->search;
    const struct site *site = event->site;
    for (ptrdiff_t i = arrlen(attempts->open) - 1; i >= 0; i--) {
        struct failed_attempt *attempt = &attempts->open[i];
        const struct site *failed = attempt->cause.site;
        bool again = call_site_of(search->tree, failed)->source == call_site_of(search->tree, site)->source;
        if (failed->thread != site->thread && !(failed->backward && !site->backward))
            continue;
        if (again && attempt->cause.recovered && event->type == EVENT_ALLOCATE) {
            arrfree(attempt->turns);
            arrdel(attempts->open, i);
            continue;
        }
        if (!site->backward && search->left_start <= attempt->cause.number) {
            attempt->range.start = search->left_start;
            attempt->births_before = search->left_births;
        }
        attempt->range.end = event->number;
        keep(attempts, i);
    }
    FOR_EACH (attempt, event->type == EVENT_ALLOCATE ? attempts->kept : NULL)
        attempt->line_passed |=
            site->line && attempt->cause.site->line == site->line && attempt->cause.site->pool == site->pool;
}

// A library's status may only report its driver calls' failures.
static bool attach_report(struct failed_attempt *attempts, const struct event *event)
{
    bool attached = false;
    FOR_EACH (attempt, attempts) {
        if (attempt->sort == FAILED_CALL && !attempt->report.site &&
            attempt->cause.site->library == event->site->library) {
            attempt->report = *event;
            attached = true;
        }
    }
    return attached;
}

static void follow_failure(struct attempts *attempts, const struct event *event)
{
    struct cycle_search *search = &attempts->loops->search;
    const struct catalog *catalog = search->tree->catalog;
    if (failure_has_fallback(catalog, event))
        return;
    struct event real = *event;
    real.recovered = false;
    enum failure_sort sort = failure_sort_of(catalog, &real);
    if (event->type == EVENT_LIBRARY_FAILURE) {
        bool to_kept = attach_report(attempts->kept, event), to_open = attach_report(attempts->open, event);
        if (to_kept || to_open)
            return;
    }
    // Once a kernel has faulted, every call fails, whatever a pool makes of that.
    attempts->faulted = sort == FAILED_KERNEL;
    if (attempts->faulted)
        count(attempts, sort, event);
    if (sort == FAILURE_SORTS || attempts->faulted)
        return;
    if (call_site_of(search->tree, event->site)->marks_steps)
        follow_next_request(attempts, event);
    if (arrlen(attempts->open) == LAST_KEPT)
        keep(attempts, 0);
    arrput(attempts->open,
           ((struct failed_attempt){*event, .sort = sort, .range = {event->number, INT64_MAX},
                                    .births = search->work.births, .births_before = search->work.births,
                                    .turns = cycles_open_turns(search)}));
}

static bool follow(void *state, const struct event *event)
{
    struct attempts *attempts = state;
    if (event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE)
        follow_failure(attempts, event);
    else if (event->type == EVENT_ALLOCATE && (attempts->kept || attempts->open) &&
             call_site_of(attempts->loops->search.tree, event->site)->marks_steps)
        follow_next_request(attempts, event);
    return !attempts->faulted;
}

struct follower attempts_start(struct attempts *attempts, struct loops *loops)
{
    *attempts = (struct attempts){loops};
    return (struct follower){follow, attempts, loops->gpu, SKIPS_FREES | SKIPS_COMPLETIONS};
}

bool attempts_follow_tests(void *state, const struct event *event)
{
    struct attempts *attempts = state;
    const struct catalog *catalog = attempts->loops->search.tree->catalog;
    if (!event_bounds_test(event) || event->site->process != catalog->gpus[attempts->loops->gpu].process)
        return true;
    if (event->type == EVENT_PHASE_BEGIN && !attempts->test_start)
        attempts->test_start = event->number;
    if (event->status == PHASE_OF_TEST || !attempts->test_start)
        return true;
    struct failed_attempt *both[] = {attempts->kept, attempts->open};
    for (size_t i = 0; i < COUNT_OF(both); i++)
        FOR_EACH (attempt, both[i])
            if (attempt->cause.number > attempts->test_start)
                attempt->test = (enum test_phase)event->status;
    attempts->test_start = 0;
    return true;
}

// In a model's job the innermost loop that runs it; in any other, the outermost has the most to go by.
static void choose_step(const struct loops *loops, struct failed_attempt *attempt)
{
    FOR_EACH (turn, attempt->turns) {
        FOR_EACH (loop, loops->all) {
            if (loop->cycle == &loops->search.cycles[turn->cycle] &&
                (!attempt->step.done->start ||
                 (loop_runs_model(loop) && loop->cycle->key.shape != CYCLE_THREADS))) {
                attempt->loop = loop;
                attempt->step = *turn;
            }
        }
    }
}

// With no loop to go by, it is the work that came afterwards.
static bool was_outgrown(const struct failed_attempt *attempt, uint64_t all_births)
{
    uint64_t own = attempt->births - attempt->births_before, later = all_births - attempt->births;
    return attempt->line_passed ? later > own : later > MAX(2 * own, FEWEST_LATER_BIRTHS);
}

static int64_t find_survival(const struct attempts *attempts)
{
    const struct loops *loops = attempts->loops;
    int64_t until = 0;
    FOR_EACH (loop, loops->all)
        until = MAX(until, loop->cycle->done->start);
    const struct failed_attempt *last = &arrlast(attempts->kept),
                                *before = last - (arrlen(attempts->kept) > 1);
    // A handler that has let the job go on before has also caught the failure of its very last step.
    bool handled = last->loop && before->loop == last->loop && before->cause.number < until &&
                   loops->search.tree->catalog->run.exit_status == 0;
    return handled || was_outgrown(last, loops->search.work.births) ? MAX(until, last->cause.number + 1)
                                                                    : until;
}

static bool runs_tasks(const struct frame *frame)
{
    return text_ends(frame->file, "/concurrent/futures/thread.py") ||
           text_ends(frame->file, "/multiprocessing/pool.py");
}

// A pool of workers keeps a task's exception for whoever asks for the result, and runs other tasks meanwhile.
// So there it is Python's status for an uncaught exception that tells.
static bool ended_a_task(const struct attempts *attempts, const struct failed_attempt *attempt)
{
    const struct catalog *catalog = attempts->loops->search.tree->catalog;
    return catalog->run.exit_status == 1 && stack_has(catalog, attempt->cause.site->stack, runs_tasks);
}

static int64_t survival_by_tasks(const struct attempts *attempts, int64_t until)
{
    FOR_EACH (attempt, attempts->kept)
        if (ended_a_task(attempts, attempt))
            return MIN(until, attempt->cause.number);
    return until;
}

// A suite goes on after any failure, so only a test's own outcome tells whether it got over one.
static int64_t survival_by_tests(const struct attempts *attempts, int64_t until)
{
    FOR_EACH (attempt, attempts->kept) {
        if (attempt->test == PHASE_OF_FAILED_TEST)
            return MIN(until, attempt->cause.number);
        if (attempt->test == PHASE_OF_PASSED_TEST)
            until = MAX(until, attempt->cause.number + 1);
    }
    return until;
}

// Whether no more than a few tasks in a row went well between the two.
static bool failed_throughout(const struct loops *loops, const struct failed_attempt *earlier,
                              const struct failed_attempt *later)
{
    const struct loop *tasks = earlier->loop ? earlier->loop : later->loop;
    if (!tasks)
        return false;
    // An attempt runs from one failure to the next, so the tasks are the turns of the longest loop within it.
    for (const struct loop *outer = NULL; tasks != outer && tasks->unit == UNIT_ATTEMPT;) {
        outer = tasks;
        FOR_EACH (loop, loops->all)
            tasks = loop->outer == outer ? loop : tasks;
    }
    const struct turn_starts *starts = &tasks->cycle->starts;
    for (const struct failed_attempt *next = earlier + 1; next <= later; next++)
        if (turn_starts_by(starts, next->cause.number) - turn_starts_by(starts, next->previous) >
            MOST_SPARED_TASKS)
            return false;
    return true;
}

// Whether more of the GPU was taken between the two than before the first, which was then not what filled it.
static bool filled_between(const struct loops *loops, const struct event *earlier, const struct event *later)
{
    uint64_t capacity = loops->search.tree->catalog->gpus[loops->gpu].total_bytes;
    return capacity && earlier->free_bytes != UNKNOWN_BYTES &&
           sub_saturating(earlier->free_bytes, later->free_bytes) >
               sub_saturating(capacity, earlier->free_bytes);
}

static bool takes_verdict(const struct attempts *attempts, const struct failed_attempt *later)
{
    const struct failed_attempt *earlier = attempts->request;
    if (!earlier || earlier->survived)
        return true;
    if (later->survived)
        return false;
    // A large task takes the memory that others lack, while it runs and for as long as its exception is kept.
    return !ended_a_task(attempts, earlier) || !ended_a_task(attempts, later) ||
           later->cause.size > earlier->cause.size ||
           filled_between(attempts->loops, &earlier->cause, &later->cause) ||
           !failed_throughout(attempts->loops, earlier, later);
}

void attempts_finish(struct attempts *attempts)
{
    while (arrlen(attempts->open))
        keep(attempts, 0);
    if (!attempts->kept)
        return;
    FOR_EACH (attempt, attempts->kept)
        choose_step(attempts->loops, attempt);
    attempts->survived_until =
        survival_by_tests(attempts, survival_by_tasks(attempts, find_survival(attempts)));
    FOR_EACH (attempt, attempts->kept) {
        attempt->survived =
            attempt->cause.number < attempts->survived_until || attempt->test == PHASE_OF_PASSED_TEST;
        if (attempt->sort == FAILED_REQUEST && takes_verdict(attempts, attempt))
            attempts->request = attempt;
        else if (attempt->sort != FAILED_REQUEST && (!attempts->call || attempts->call->survived))
            attempts->call = attempt;
    }
    FOR_EACH (group, attempts->groups)
        group->went_on = group->sort != FAILED_KERNEL && group->last_event < attempts->survived_until;
}

void attempts_free(struct attempts *attempts)
{
    FOR_EACH (attempt, attempts->kept)
        arrfree(attempt->turns);
    arrfree(attempts->kept);
    arrfree(attempts->open);
    arrfree(attempts->groups);
    arrfree(attempts->ranges);
}

const struct failed_attempt *attempts_first_fatal(const struct attempts *attempts)
{
    FOR_EACH (attempt, attempts->kept)
        if (!attempt->survived)
            return attempt;
    return NULL;
}

bool attempts_keep_failing(const struct attempts *attempts)
{
    const struct failed_attempt *before = NULL;
    uint64_t bouts = 0, longest_lull = 0;
    bool shrinking = true;
    FOR_EACH (attempt, attempts->kept) {
        if (attempt->sort != FAILED_REQUEST)
            continue;
        bouts += !before || attempt->step.done->start > before->cause.number;
        if (before && attempt->previous <= attempt[-1].cause.number)
            longest_lull = MAX(longest_lull, attempt->births - before->births);
        shrinking &= !before || attempt->cause.size < before->cause.size;
        before = attempt;
    }
    return bouts >= FEWEST_RECURRING && !shrinking &&
           attempts->loops->search.work.births - before->births <= 3 * longest_lull;
}
