#include "replay/fit/search.h"

#include "lib/containers.h"

enum {
    USUAL_RUNS = 5, // while there are fewer, one more is spent on a size that only might fit
    MOST_RUNS = 12,
    // A job may pad small sizes to one length.
    BEYOND_PADDING = 64,
    // How many times the largest run a size may be, for laws that are in doubt, and for those of two runs
    // alone.
    DOUBTFUL_REACH = 4,
    UNPROVEN_REACH = 32,
};

uint64_t search_refused(const struct search *search)
{
    uint64_t size = 0;
    FOR_EACH (run, search->runs)
        size = run->failed && (!size || run->size < size) ? run->size : size;
    return size;
}

int search_good_runs(const struct search *search)
{
    int count = 0;
    FOR_EACH (run, search->runs)
        count += !run->failed;
    return count;
}

// Of those that did not fail, and are at most `most`.
static uint64_t largest_run(const struct search *search, uint64_t most)
{
    uint64_t size = 0;
    FOR_EACH (run, search->runs)
        size = !run->failed && run->size <= most ? MAX(size, run->size) : size;
    return size;
}

static bool was_run(const struct search *search, uint64_t size)
{
    FOR_EACH (run, search->runs)
        if (run->size == size)
            return true;
    return false;
}

// A size of 1 takes other paths in most libraries, so it is tried last.
static uint64_t next_small_size(const struct search *search)
{
    uint64_t unit = search->question.multiple, refused = search_refused(search);
    FOR_EACH (size, search->first_sizes)
        if (!was_run(search, *size) && (!refused || *size < refused))
            return *size;
    if (search_good_runs(search) >= (search->confirms || search->first_sizes || refused ? 2 : 3))
        return 0;
    uint64_t ran = largest_run(search, refused ? refused : UINT64_MAX);
    if (!refused)
        return ran ? round_up(2 * ran, unit) : MAX(unit, 2);
    uint64_t between = round_down((ran + refused) / 2, unit);
    return between > ran ? between : ran > unit ? round_up(ran / 2, unit) : 0;
}

// A run that failed shows what the model had missed, as far as it came. Each failure steps further back, but
// never more than halfway to a size that fitted.
static bool step_back(const struct search *search, struct fit *fit, struct fit_question question,
                      uint64_t fitted, uint64_t *size, struct error *error)
{
    uint64_t refused = question.below, unit = question.multiple, passing;
    question.past_failure = true;
    if (!fit_largest(fit, &question, refused, &passing, error))
        return false;
    double share = 0.005;
    FOR_EACH (run, search->runs)
        share *= run->failed ? 3 : 1;
    uint64_t back = MIN(passing, sub_saturating(refused, MAX((uint64_t)(share * (double)refused), unit)));
    *size = MIN(*size, round_down(MAX(back, (fitted + refused) / 2), unit));
    return true;
}

static bool choose(struct search *search, struct fit *fit, uint64_t *size, struct error *error)
{
    struct fit_question question = search->question;
    struct size_range range;
    question.below = search_refused(search);
    if (!fit_range(fit, &question, &range, error))
        return false;
    uint64_t unit = question.multiple, ran = largest_run(search, UINT64_MAX),
             goal = MIN(range.likely, range.here);
    uint64_t fitted = largest_run(search, range.likely);
    bool doubtful = range.high - range.low > range.likely / 100;
    if (range.likely + unit > FIT_SIZE_LIMIT)
        return true;
    if (goal / (doubtful ? DOUBTFUL_REACH : UNPROVEN_REACH) > ran &&
        (doubtful || search_good_runs(search) == 2)) {
        *size = round_down(goal / 2, unit);
        return true;
    }
    if (range.likely > range.here && fitted < range.likely - range.likely / 100)
        return true;
    // Just short of a doubtful edge, one run is likelier to be the last.
    uint64_t aim = round_down(goal - (range.low < goal ? goal / 200 : 0), unit);
    if (question.below && !step_back(search, fit, question, fitted, &aim, error))
        return false;
    // It ends within 1% of the prediction, or within 2% of a size that failed.
    bool close =
        goal <= fitted + fitted / 100 || (question.below && question.below - unit <= fitted + fitted / 50);
    uint64_t beyond = round_up(fitted + fitted / 50 + 1, unit);
    if (!close && aim > fitted && arrlen(search->runs) < MOST_RUNS)
        *size = aim;
    else if (beyond <= MIN(range.high, range.here + range.high - range.likely) &&
             arrlen(search->runs) < USUAL_RUNS)
        *size = beyond;
    else
        search->confirmed = fitted % unit ? 0 : fitted;
    return true;
}

bool search_next(struct search *search, uint64_t *size, struct error *error)
{
    *size = next_small_size(search);
    if (*size)
        return true;
    if (search_good_runs(search) < 2) {
        search->confirmed = largest_run(search, UINT64_MAX);
        return true;
    }
    struct fit fit;
    bool ok = fit_open(search->traces, &fit, error), leaks = false;
    FOR_EACH (run, search->runs)
        leaks |= run->leaks;
    uint64_t ran = largest_run(search, UINT64_MAX), refused = search_refused(search);
    if (ok && !fit.responds && refused)
        *size = round_down((ran + refused) / 2, search->question.multiple);
    else if (ok && !fit.responds)
        *size = ran < BEYOND_PADDING * search->question.multiple ? ran * BEYOND_PADDING : 0;
    else if (ok && search->confirms && !leaks)
        ok = choose(search, &fit, size, error);
    *size = was_run(search, *size) ? 0 : *size;
    fit_close(&fit);
    return ok;
}
