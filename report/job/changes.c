#include "report/job/changes.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/matching.h"

struct figures change_figures(const struct change *change)
{
    if (change->old.at_peak != change->new.at_peak)
        return (struct figures){change->old.at_peak, change->new.at_peak, ""};
    if (change->aspect == ASPECT_HANDLE)
        return (struct figures){change->old.count, change->new.count, ", made in all"};
    return (struct figures){change->old.peak, change->new.peak, ", away from the peak"};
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
                    aspect_keys[change->aspect].splits_requests ? " in "
                    : change->aspect == ASPECT_OWNER            ? ", for "
                                                                : ", most from ",
                    subject->detail);
    if (subject->inferred)
        text_append(title.text, sizeof title.text, " (inferred)");
    if (subject->line)
        text_append(title.text, sizeof title.text, ", under %s", subject->line);
    if (change->frame && llabs(change->frame_growth) < llabs(change_growth(change)))
        text_append(title.text, sizeof title.text, " (%s in %s)",
                    size_text((uint64_t)llabs(change->frame_growth)).text, change->frame);
    else if (change->frame)
        text_append(title.text, sizeof title.text, " (in %s)", change->frame);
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

static int weightiest_first(const void *a, const void *b)
{
    int order = COMPARE(weight(b), weight(a));
    return order ? order : strcmp(change_subject(a)->name, change_subject(b)->name);
}

static void add_change(struct change **changes, struct change change)
{
    if (change_growth(&change))
        arrput(*changes, change);
}

// It made requests, and none has a place in a file or a binary.
static bool lacks_lines(const struct rank *rank)
{
    FOR_EACH (line, rank->amounts[ASPECT_LINE])
        if (strpbrk(line->name, ":+"))
            return false;
    return rank->peaks[METRIC_REQUESTED];
}

// Earlier releases saved no frames.
static const char *lack_of(const struct rank *rank, const struct rank *other, enum aspect aspect)
{
    const struct amount *own = rank->amounts[aspect], *others = other ? other->amounts[aspect] : NULL;
    if (aspect_keys[aspect].needs_labels && rank->peaks[METRIC_REQUESTED] && !own)
        return rank->amounts[ASPECT_ROLE] && !rank->amounts[ASPECT_ROLE]->inferred ? "has none"
                                                                                   : "has no labels";
    if (aspect == ASPECT_ROLE && own && others && own->inferred && !others->inferred)
        return "has no labels, and its roles are only inferred";
    if (aspect == ASPECT_FRAME && rank->amounts[ASPECT_LINE] && !own)
        return "was saved without them";
    if ((aspect == ASPECT_LINE || aspect == ASPECT_FRAME) && other && lacks_lines(rank) &&
        !lacks_lines(other))
        return "has no stacks";
    return NULL;
}

const char *obstacle_between(const struct rank *old, const struct rank *new, enum aspect aspect,
                             struct job *texts)
{
    const char *old_lack = old ? lack_of(old, new, aspect) : NULL,
               *new_lack = new ? lack_of(new, old, aspect) : NULL;
    if (!old_lack && !new_lack)
        return NULL;
    return job_format(texts, "%s cannot be compared: the %s run %s", aspect_keys[aspect].list,
                      old_lack ? "old" : "new", old_lack ? old_lack : new_lack);
}

static struct change *list_changes(const struct rank *old, const struct rank *new, enum aspect aspect)
{
    if ((old && lack_of(old, new, aspect)) || (new &&lack_of(new, old, aspect)))
        return NULL;
    const struct amount *olds = old ? old->amounts[aspect] : NULL, *news = new ? new->amounts[aspect] : NULL;
    ptrdiff_t *matches =
        aspect == ASPECT_LINE || aspect == ASPECT_FRAME ? lines_match(olds, news) : match_names(olds, news);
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
    ARRAY_SORT(changes, weightiest_first);
    free(matches);
    free(kept);
    return changes;
}

// The frame's figure must be of the same sort as the line's, and move the same way.
static void explain(struct change *line, const struct change *frames)
{
    FOR_EACH (frame, frames) {
        int64_t growth = change_growth(frame);
        if (text_equal(change_subject(frame)->line, change_subject(line)->name) &&
            text_equal(change_figures(frame).remark, change_figures(line).remark) &&
            (growth > 0) == (change_growth(line) > 0) && llabs(growth) > llabs(line->frame_growth)) {
            line->frame = change_subject(frame)->name;
            line->frame_growth = growth;
        }
    }
}

struct change *changes_between(const struct rank *old, const struct rank *new, enum aspect aspect)
{
    struct change *changes = list_changes(old, new, aspect);
    struct change *frames = aspect == ASPECT_LINE ? list_changes(old, new, ASPECT_FRAME) : NULL;
    FOR_EACH (change, changes)
        explain(change, frames);
    arrfree(frames);
    return changes;
}

// Of those that a program's arrays can lie in.
static bool holds_arrays(const struct change *change)
{
    enum kind kind = kind_named(change_subject(change)->name);
    return kind_fills_pools(kind) || kind == KIND_PINNED;
}

const char *switch_between(const struct rank *old, const struct rank *new, struct job *texts)
{
    struct change *changes = changes_between(old, new, ASPECT_KIND);
    const struct change *risen = NULL, *fallen = NULL;
    FOR_EACH (change, changes) {
        bool managed = text_equal(change->new.name, kind_name(KIND_MANAGED));
        if (holds_arrays(change) && change->new.peak > 2 * change->old.peak && (!risen || managed))
            risen = change;
        if (holds_arrays(change) && change_growth(change) < 0)
            fallen = change;
    }
    bool managed = risen && text_equal(risen->new.name, kind_name(KIND_MANAGED));
    bool replaces = risen && fallen && -change_growth(fallen) >= change_growth(risen) / 2 &&
                    -change_growth(fallen) / 2 <= change_growth(risen);
    const char *text = NULL;
    if (replaces || managed)
        text = job_format(texts, "%s: %s%s%s%s",
                          replaces          ? job_format(texts, "allocations switched from %s to %s memory",
                                                         fallen->old.name, risen->new.name)
                          : risen->old.peak ? "managed memory has more than doubled"
                                            : "the job has switched to using managed memory",
                          size_text(risen->new.peak).text, risen->new.detail ? ", most from " : "",
                          risen->new.detail ? risen->new.detail : "",
                          managed ? "; the process's peak does not count it" : "");
    arrfree(changes);
    return text;
}

// Null where there is none, or several.
static const struct rank *only_rank_on(const struct job *job, int number, int ordinal)
{
    const struct rank *only = NULL;
    FOR_EACH (rank, job->ranks) {
        if (rank_number(job, rank) != number || job->catalog.gpus[rank->gpu].ordinal != ordinal)
            continue;
        if (only)
            return NULL;
        only = rank;
    }
    return only;
}

// A job that takes whichever GPUs are free has other numbers in each run, and they then tell nothing.
static bool use_same_gpus(const struct job *old, const struct job *new, int number)
{
    FOR_EACH (rank, old->ranks) {
        int ordinal = old->catalog.gpus[rank->gpu].ordinal;
        if (rank_number(old, rank) == number &&
            !(only_rank_on(old, number, ordinal) && only_rank_on(new, number, ordinal)))
            return false;
    }
    return true;
}

const struct rank *rank_before(const struct job *old, const struct job *new, const struct rank *rank,
                               enum metric metric)
{
    int number = rank_number(new, rank);
    const struct rank *same_gpu = only_rank_on(old, number, new->catalog.gpus[rank->gpu].ordinal);
    if (same_gpu && use_same_gpus(old, new, number))
        return same_gpu;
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
    return job_recorded(job) || text_equal(kind, FACT_ALLOCATOR);
}

static size_t remoteness(const struct fact_change *change)
{
    static const char *const kinds[] = {FACT_ALLOCATOR, FACT_GPU, FACT_DRIVER, FACT_LIBRARY,
                                        FACT_ENVIRONMENT};
    static const char *const gpu_packages[] = {"torch",  "cu",     "nvidia", "jax",  "rmm",
                                               "triton", "tensor", "numba",  "vllm", NULL};
    size_t place = 0;
    while (place < COUNT_OF(kinds) && !text_equal(change->kind, kinds[place]))
        place++;
    return place + (place == COUNT_OF(kinds) && !text_starts_any(change->name, gpu_packages));
}

static int nearest_first(const void *a, const void *b)
{
    int order = COMPARE(remoteness(a), remoteness(b));
    return order ? order
                 : strcmp(((const struct fact_change *)a)->name, ((const struct fact_change *)b)->name);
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
    ARRAY_SORT(changes, nearest_first);
    return changes;
}
