#include "report/job/diff.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/ranks.h"

// An import has only lines and pools, which must not read as the rest having gone.
static bool can_compare(const struct diff *diff, enum aspect aspect)
{
    return aspect_keys[aspect].splits_requests ||
           diff->old->lacks[METRIC_PROCESS] == diff->new->lacks[METRIC_PROCESS];
}

bool diff_shows(const struct diff *diff, enum aspect aspect)
{
    return aspect == diff->by || !aspect_keys[aspect].splits_requests;
}

static uint64_t distance(const struct diff *diff, const struct rank *old, const struct rank *new)
{
    uint64_t sum = 0;
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        struct change *changes =
            diff_shows(diff, aspect) && can_compare(diff, aspect) ? changes_between(old, new, aspect) : NULL;
        FOR_EACH (change, changes)
            sum += (uint64_t)llabs(change_growth(change));
        arrfree(changes);
    }
    return sum;
}

static void choose_ranks(struct diff *diff, enum metric metric)
{
    diff->old_rank = rank_highest(diff->old, metric);
    uint64_t furthest = 0;
    FOR_EACH (rank, diff->new->ranks) {
        const struct rank *before = rank_before(diff->old, diff->new, rank, metric);
        uint64_t apart = distance(diff, before, rank);
        if (!diff->new_rank || apart > furthest) {
            diff->old_rank = before;
            diff->new_rank = rank;
            furthest = apart;
        }
    }
}

static const struct finding *first_of_kind(const struct job *job, const char *kind)
{
    FOR_EACH (finding, job->findings)
        if (finding->severity != SEVERITY_NOTE && text_equal(finding->kind, kind))
            return finding;
    return NULL;
}

static const struct finding **findings_only_in(const struct job *job, const struct job *other)
{
    const struct finding **only = NULL;
    FOR_EACH (finding, job->findings)
        if (finding == first_of_kind(job, finding->kind) && !first_of_kind(other, finding->kind))
            arrput(only, finding);
    return only;
}

static void warn_of_run(struct diff *diff, struct job *texts, const struct job *job, const char *which)
{
    const struct job_trace *failed = job_failed_trace(job);
    if (failed)
        arrput(diff->warnings,
               job_format(texts,
                          "the %s run failed with exit status %d, so it may have stopped short of its peak",
                          which, failed->run.exit_status));
    if (!job_complete(job))
        arrput(diff->warnings, job_format(texts, "the %s run's trace is incomplete", which));
    if (!job->ranks)
        arrput(diff->warnings, job_format(texts, "the %s run has no CUDA activity", which));
}

// Such as that a pool is opaque, that its allocator was changed, or that history was trimmed.
static void pass_on_notes(struct diff *diff, struct job *texts, const struct job *job, const char *which)
{
    FOR_EACH (note, job->catalog.notes)
        if (note->text && !note->gap)
            arrput(diff->notes, job_format(texts, "in the %s run, %s", which, note->text));
}

static int most_grown_first(const void *a, const void *b)
{
    int order = COMPARE(change_growth(b), change_growth(a));
    return order ? order : strcmp(change_subject(a)->name, change_subject(b)->name);
}

static const char *summarise(const struct diff *diff, struct job *texts, enum metric metric)
{
    uint64_t old = job_peak(diff->old, metric), new = job_peak(diff->new, metric);
    if (old != new)
        return job_format(texts, "The %s peak %s by %s, from %s to %s.", metric_name(metric),
                          new > old ? "grew" : "fell", size_text(MAX(old, new) - MIN(old, new)).text,
                          size_text(old).text, size_text(new).text);
    bool changed = diff->facts || diff->new_findings || diff->gone_findings || diff->warnings;
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        changed |= diff->changes[aspect] != NULL;
    return job_format(texts, "%she %s peak is %s in both.", changed ? "T" : "Nothing changed: t",
                      metric_name(metric), size_text(new).text);
}

void diff_build(struct diff *diff, const struct job *old, struct job *new, enum aspect by)
{
    *diff = (struct diff){old, new, .by = by};
    enum metric metric = job_metric(new, old);
    choose_ranks(diff, metric);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        if (can_compare(diff, aspect))
            diff->changes[aspect] = changes_between(diff->old_rank, diff->new_rank, aspect);
        ARRAY_SORT(diff->changes[aspect], most_grown_first);
    }
    diff->facts = fact_changes(old, new);
    diff->new_findings = findings_only_in(new, old);
    diff->gone_findings = findings_only_in(old, new);
    const char *switched =
        can_compare(diff, ASPECT_KIND) ? switch_between(diff->old_rank, diff->new_rank, new) : NULL;
    if (switched)
        arrput(diff->warnings, switched);
    const char *obstacle = obstacle_between(diff->old_rank, diff->new_rank, by, new);
    if (obstacle)
        arrput(diff->warnings, obstacle);
    warn_of_run(diff, new, old, "old");
    warn_of_run(diff, new, new, "new");
    pass_on_notes(diff, new, old, "old");
    pass_on_notes(diff, new, new, "new");
    if (old->ranks && new->ranks && arrlen(old->ranks) != arrlen(new->ranks))
        arrput(diff->warnings, job_format(new, "the number of ranks or GPUs went from %td to %td",
                                          arrlen(old->ranks), arrlen(new->ranks)));
    diff->summary = summarise(diff, new, metric);
}

void diff_free(struct diff *diff)
{
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        arrfree(diff->changes[aspect]);
    arrfree(diff->facts);
    arrfree(diff->new_findings);
    arrfree(diff->gone_findings);
    arrfree(diff->warnings);
    arrfree(diff->notes);
}
