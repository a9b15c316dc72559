#include "report/changes.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "report/matching.h"
#include "report/ranks.h"

struct figures change_figures(const struct change *change)
{
    if (change->old.at_peak != change->new.at_peak)
        return (struct figures){change->old.at_peak, change->new.at_peak, true};
    return (struct figures){change->old.peak, change->new.peak, false};
}

int64_t change_growth(const struct change *change)
{
    struct figures figures = change_figures(change);
    return (int64_t)(figures.new - figures.old);
}

const struct amount *change_subject(const struct change *change)
{
    return change->new.name ? &change->new : &change->old;
}

struct line_text change_title(const struct change *change)
{
    const struct amount *subject = change_subject(change);
    struct line_text title = {""};
    text_append(title.text, sizeof title.text, "%s", subject->name);
    if (subject->detail)
        text_append(title.text, sizeof title.text, "%s%.100s",
                    change->aspect == ASPECT_LINE    ? " in "
                    : change->aspect == ASPECT_OWNER ? ", for "
                                                     : ", most from ",
                    subject->detail);
    if (change->old.name && !text_equal(path_name(change->old.name), path_name(subject->name)))
        text_append(title.text, sizeof title.text, " (was %s)", path_name(change->old.name));
    return title;
}

static ptrdiff_t *match_names(const struct amount *old, const struct amount *new)
{
    ptrdiff_t *matches = heap_zeroed(arrlenu(new) + 1, sizeof *matches);
    for (ptrdiff_t i = 0; i < arrlen(new); i++) {
        matches[i] = arrlen(old) - 1;
        while (matches[i] >= 0 && !text_equal(old[matches[i]].name, new[i].name))
            matches[i]--;
    }
    return matches;
}

// Where the peak has moved, whatever lives at the new one seems to have grown. What grew by itself too comes
// first.
static int64_t weight(const struct change *change)
{
    return (int64_t)(change->new.at_peak - change->old.at_peak + change->new.peak - change->old.peak);
}

static int most_grown_first(const void *a, const void *b)
{
    int order = COMPARE(weight(b), weight(a));
    return order ? order : strcmp(change_subject(a)->name, change_subject(b)->name);
}

static void add_change(struct change **changes, struct change change)
{
    if (change_growth(&change))
        arrput(*changes, change);
}

struct change *changes_between(const struct rank *old, const struct rank *new, enum aspect aspect)
{
    const struct amount *olds = old ? old->amounts[aspect] : NULL, *news = new ? new->amounts[aspect] : NULL;
    ptrdiff_t *matches = aspect == ASPECT_LINE ? lines_match(olds, news) : match_names(olds, news);
    bool *kept = heap_zeroed(arrlenu(olds) + 1, sizeof *kept);
    struct change *changes = NULL;
    FOR_EACH (amount, news) {
        ptrdiff_t was = matches[amount - news];
        add_change(&changes,
                   (struct change){aspect, olds && was >= 0 ? olds[was] : (struct amount){0}, *amount});
        if (was >= 0)
            kept[was] = true;
    }
    FOR_EACH (amount, olds)
        if (!kept[amount - olds])
            add_change(&changes, (struct change){aspect, .old = *amount});
    ARRAY_SORT(changes, most_grown_first);
    free(matches);
    free(kept);
    return changes;
}

const struct rank *rank_before(const struct job *old, const struct job *new, const struct rank *rank,
                               enum metric metric)
{
    int number = rank_number(new, rank);
    ptrdiff_t place = 0;
    while (rank - place > new->ranks && rank_number(new, rank - place - 1) == number)
        place++;
    FOR_EACH (like, old->ranks)
        if (rank_number(old, like) == number && !place--)
            return like;
    return rank_highest(old, metric);
}

static bool can_know(const struct job *job, const char *kind)
{
    FOR_EACH (trace, job->traces)
        if (text_equal(trace->run.source, SOURCE_RECORDING))
            return true;
    return text_equal(kind, FACT_ALLOCATOR);
}

struct fact_change *fact_changes(const struct job *old, const struct job *new)
{
    struct fact_change *changes = NULL;
    FOR_EACH (fact, new->catalog.facts) {
        const char *was = catalog_fact(&old->catalog, 0, fact->kind, fact->name);
        if (!text_equal(was, fact->value) && can_know(old, fact->kind))
            arrput(changes, ((struct fact_change){fact->kind, fact->name, was, fact->value}));
    }
    FOR_EACH (fact, old->catalog.facts)
        if (fact->kind && !catalog_fact(&new->catalog, 0, fact->kind, fact->name) &&
            can_know(new, fact->kind))
            arrput(changes, ((struct fact_change){fact->kind, fact->name, fact->value, NULL}));
    return changes;
}
