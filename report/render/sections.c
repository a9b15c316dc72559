#include "report/render/sections.h"

#include <ctype.h>
#include <signal.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "report/job/ranks.h"

enum {
    LONGEST_COMMAND = 200,
    MOST_NOTES = 8,
    MOST_FINDINGS = 24,
    MOST_RANKS = 16,
    MOST_PHASES = 6,
    MOST_HOLDERS = 10,
};

struct short_text amount_text(enum aspect aspect, uint64_t amount)
{
    return aspect == ASPECT_HANDLE ? count_text(amount) : size_text(amount);
}

struct short_text growth_text(enum aspect aspect, int64_t growth)
{
    struct short_text text = {""};
    if (growth)
        text_append(text.text, sizeof text.text, "%c%s", growth < 0 ? '-' : '+',
                    amount_text(aspect, (uint64_t)llabs(growth)).text);
    return text;
}

struct short_text cause_figure(const struct check *check, const struct change *change)
{
    return check->before ? growth_text(change->aspect, change_growth(change))
                         : size_text(change_figures(change).new);
}

struct line_text cause_text(const struct check *check, const struct change *change)
{
    struct figures figures = change_figures(change);
    struct line_text text = change_title(change);
    if (check->before && change->old.name)
        text_append(text.text, sizeof text.text, ": from %s to %s",
                    amount_text(change->aspect, figures.old).text,
                    amount_text(change->aspect, figures.new).text);
    else if (check->before)
        text_append(text.text, sizeof text.text, ": new");
    text_append(text.text, sizeof text.text, "%s", figures.remark);
    return text;
}

static void say_notes(struct document *document, const struct job *job, bool gaps)
{
    int count = 0;
    FOR_EACH (note, job->catalog.notes)
        if (note->text && note->gap == gaps && count++ < MOST_NOTES)
            document_line(document, gaps ? "warning" : "note", "%s", note->text);
    if (count > MOST_NOTES)
        document_item(document, "and %d more, which --format=json lists", count - MOST_NOTES);
}

static void say_run(struct document *document, const struct report *report)
{
    const struct run *run = &report->catalog->run;
    char remark[64] = "";
    if (arrlen(report->job->traces) > 1)
        text_append(remark, sizeof remark, "  (%td traces)", arrlen(report->job->traces));
    else if (run->exit_status > 0)
        text_append(remark, sizeof remark, "  (exit status %d)", run->exit_status);
    const char *how = !text_equal(run->source, SOURCE_RECORDING) ? "imported"
                      : run->finished                            ? "recorded"
                                                                 : "recording";
    const char *command = run->command ? run->command : "";
    document_line(document, how, "%.*s%s%s", LONGEST_COMMAND, command,
                  strlen(command) > LONGEST_COMMAND ? "..." : "", remark);
}

static void say_causes(struct document *document, const struct check *check)
{
    // Markdown has no table without headings.
    document_table(document, "rll", !document->markdown ? "" : check->before ? "change" : "held", "", "");
    FOR_EACH (change, check->causes) {
        document_cell(document, "%s", cause_figure(check, change).text);
        document_cell(document, "%s", aspect_keys[change->aspect].word);
        document_cell(document, "%s", cause_text(check, change).text);
    }
    document_end_table(document);
}

void section_check(struct document *document, const struct check *check)
{
    static const char *const labels[] = {[VERDICT_PASSED] = "check passed",
                                         [VERDICT_FAILED] = "check FAILED",
                                         [VERDICT_UNJUDGED] = "check NOT JUDGED"};
    document_line(document, labels[check->verdict], "%s [%s]", check->summary, check->name);
    if (check->causes)
        say_causes(document, check);
    FOR_EACH (remark, check->remarks)
        document_item(document, "%s", *remark);
}

void section_checks(struct document *document, const struct job *job)
{
    FOR_EACH (check, job->checks)
        section_check(document, check);
}

static void say_sentences(struct document *document, const char *first, const char *later,
                          char *const *sentences)
{
    FOR_EACH (sentence, sentences)
        document_item(document, "%s%s", sentence == sentences ? first : later, *sentence);
}

static bool are_alike(const struct job *job, const struct finding *one, const struct finding *two)
{
    return one->gpu != two->gpu && one->severity == two->severity && text_equal(one->kind, two->kind) &&
           !frame_compare_lines(&job->catalog.frames[one->line], &job->catalog.frames[two->line]);
}

static void say_finding(struct document *document, const struct job *job, const struct finding *finding,
                        int elsewhere)
{
    const struct rank *rank = rank_of_gpu(job, finding->gpu);
    document_line(document, severity_name(finding->severity), "%s [%s]", finding->summary, finding->kind);
    if (elsewhere)
        document_item(document, "On %s, and %d other%s.", rank->name, elsewhere, elsewhere > 1 ? "s" : "");
    else if (arrlen(job->ranks) > 1)
        document_item(document, "On %s.", rank->name);
    if (finding->severity == SEVERITY_ERROR && rank->failure_phase)
        document_item(document, "In the phase %s.", rank->failure_phase);
    if (finding->severity != SEVERITY_NOTE || text_equal(finding->kind, "unfreed"))
        say_sentences(document, "", "", finding->evidence);
    if (finding->severity != SEVERITY_NOTE) {
        say_sentences(document, "fix: ", " or: ", finding->fixes);
        say_sentences(document, "try: ", " or: ", finding->replays);
    }
}

static const char *ending_hint(int status)
{
    return status == 128 + SIGKILL ? " It was killed, as for want of host memory or at a time limit." : "";
}

static bool caught_a_failure(const struct job *job)
{
    FOR_EACH (finding, job->findings)
        if (text_equal(finding->kind, "caught-oom"))
            return true;
    return false;
}

// The verdict where no check, error or warning gives one.
static void say_if_blameless(struct document *document, const struct job *job)
{
    bool finished = job_finished(job), troubled = job->findings && job->findings->severity != SEVERITY_NOTE;
    int status = job_exit_status(job);
    if (job_met_error(job))
        return;
    if (!job->ranks && arrlen(job->catalog.processes) == 1)
        document_line(document, NULL,
                      !finished           ? "The command has not used CUDA yet."
                      : job_complete(job) ? "The command never used CUDA."
                                          : "No use of CUDA was recorded.");
    else if (status > 0)
        document_line(document, NULL, "The command failed with exit status %d, but %s.%s", status,
                      caught_a_failure(job) ? "it had gone on each time that GPU memory ran out"
                                            : "no GPU failure was found",
                      ending_hint(status));
    else if (!job_peak(job, METRIC_RESERVED) && !job_peak(job, METRIC_REQUESTED))
        document_line(document, NULL,
                      finished ? "The program made no GPU allocations."
                               : "The program has made no GPU allocations yet.");
    else if (!troubled && !job->checks)
        document_line(document, NULL, "No failure or %s waste was found%s.",
                      job->findings ? "serious" : "avoidable",
                      !finished           ? " so far"
                      : job_complete(job) ? ""
                                          : " in the part that the trace has");
    if (job_too_short(job) && !troubled && !job->checks)
        document_line(document, "note", JOB_TOO_SHORT);
}

// Ranks often share their troubles, so each is told once, for the rank in focus where that has it.
static void say_findings(struct document *document, const struct job *job)
{
    bool *covered = heap_zeroed(arrlenu(job->findings) + 1, sizeof *covered);
    int told = 0;
    FOR_EACH (finding, job->findings) {
        if (covered[finding - job->findings] || told++ >= MOST_FINDINGS)
            continue;
        const struct finding *example = finding;
        int elsewhere = 0;
        for (const struct finding *other = finding + 1; other < job->findings + arrlen(job->findings);
             other++) {
            if (covered[other - job->findings] || !are_alike(job, finding, other))
                continue;
            covered[other - job->findings] = true;
            elsewhere += other->gpu != other[-1].gpu || other - 1 == finding;
            example = other->gpu == job->focus->gpu ? other : example;
        }
        say_finding(document, job, example, elsewhere);
    }
    free(covered);
    if (told > MOST_FINDINGS)
        document_line(document, NULL, "--format=json lists the other findings.");
}

static void put_rank(struct document *document, const struct job *job, const struct rank *rank)
{
    const struct gpu *gpu = &job->catalog.gpus[rank->gpu];
    const char *host = rank_process(job, rank)->host;
    document_cell(document, "%s", rank->name);
    document_cell(document, "%.24s", host ? host : "");
    // As much of the UUID as CUDA_VISIBLE_DEVICES and nvidia-smi -L need to tell GPUs apart.
    document_cell(document, "%.12s", gpu->uuid ? gpu->uuid : "");
    for (enum metric metric = METRIC_PROCESS; metric <= METRIC_REQUESTED; metric++)
        document_cell(document, "%s", job->lacks[metric] ? "" : size_text(rank->peaks[metric]).text);
    document_cell(document, "%s", rank_status(job, rank).text);
}

// Of too many ranks: those that are named above, the lowest, those with warnings or errors, and then the
// first.
static bool *ranks_to_show(const struct job *job)
{
    bool *shown = heap_zeroed(arrlenu(job->ranks), sizeof *shown);
    enum metric metric = job_metric(job, NULL);
    const struct rank **wanted = NULL, *lowest = job->ranks;
    FOR_EACH (rank, job->ranks)
        lowest = rank->peaks[metric] < lowest->peaks[metric] ? rank : lowest;
    const struct rank *named[] = {job->first_failure.rank, job->outlier.rank, rank_highest(job, metric),
                                  lowest};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (named[i])
            arrput(wanted, named[i]);
    FOR_EACH (finding, job->findings)
        if (finding->severity != SEVERITY_NOTE)
            arrput(wanted, rank_of_gpu(job, finding->gpu));
    FOR_EACH (rank, job->ranks)
        arrput(wanted, rank);
    int count = 0;
    FOR_EACH (rank, wanted)
        if (!shown[*rank - job->ranks] && count++ < MOST_RANKS)
            shown[*rank - job->ranks] = true;
    arrfree(wanted);
    return shown;
}

static void say_ranks(struct document *document, const struct job *job)
{
    if (arrlen(job->ranks) < 2)
        return;
    document_heading(document, "Peaks side by side");
    document_table(document, "lllrrrl", "", "host", "GPU", "process", "reserved", "requested", "");
    bool *shown = ranks_to_show(job);
    FOR_EACH (rank, job->ranks)
        if (shown[rank - job->ranks])
            put_rank(document, job, rank);
    free(shown);
    document_end_table(document);
    if (arrlen(job->ranks) > MOST_RANKS)
        document_item(document, "and %td more, which --format=json lists", arrlen(job->ranks) - MOST_RANKS);
    if (job->outlier.rank)
        document_item(document, "%s.", job->outlier.summary);
    const struct rank *focus = job->focus;
    const char *path = job->traces[focus->trace].path;
    bool unnamed = arrlen(job->traces) > 1 && !text_has(focus->name, path);
    document_item(document, "The rest is about %s%s%s.", focus->name, unnamed ? ", from " : "",
                  unnamed ? path : "");
}

void section_verdict(struct document *document, const struct report *report)
{
    const struct job *job = report->job;
    say_run(document, report);
    say_notes(document, job, true);
    section_checks(document, job);

    say_if_blameless(document, job);
    say_findings(document, job);
    if (job->first_failure.rank)
        document_line(document, NULL, "%s.", job->first_failure.summary);
    say_notes(document, job, false);
    say_ranks(document, job);
}

static int most_held_first(const void *a, const void *b)
{
    const struct amount *one = change_subject(a), *two = change_subject(b);
    return one->at_peak != two->at_peak ? COMPARE(two->at_peak, one->at_peak) : strcmp(one->name, two->name);
}

void section_holders(struct document *document, const struct rank *rank, enum aspect aspect)
{
    const struct aspect_keys *keys = &aspect_keys[aspect];
    struct change *changes = changes_between(NULL, rank, aspect);
    int rows = 0;
    uint64_t rest = 0;
    ARRAY_SORT(changes, most_held_first);
    FOR_EACH (change, changes) {
        if (!change->new.at_peak)
            continue;
        if (!rows) {
            document_heading(document, "%c%s at the peak", toupper(*keys->list), keys->list + 1);
            document_table(document, "rl", "held", keys->word);
        }
        if (rows++ >= MOST_HOLDERS) {
            rest += change->new.at_peak;
            continue;
        }
        document_cell(document, "%s", size_text(change->new.at_peak).text);
        document_cell(document, "%s", change_title(change).text);
    }
    if (rest) {
        document_cell(document, "%s", size_text(rest).text);
        document_cell(document, "%d more", rows - MOST_HOLDERS);
    }
    if (rows)
        document_end_table(document);
    if (!rows && keys->needs_labels) {
        document_gap(document);
        document_line(
            document, "note",
            "no %s is known for what was live at the peak; `gpumem record` labels PyTorch's requests",
            keys->word);
    }
    arrfree(changes);
}

void section_phases(struct document *document, const struct job *job)
{
    const struct rank *rank = job->focus;
    if (!rank || !rank->phases)
        return;
    document_heading(document, "Peaks by phase; the highest came %s%s",
                     rank->peak_phase ? "in " : "outside them all", rank->peak_phase ? rank->peak_phase : "");
    document_table(document, "rrrl", "requested", "reserved", "times", "phase");
    for (ptrdiff_t i = 0; i < MIN(arrlen(rank->phases), MOST_PHASES); i++) {
        const struct phase_peak *phase = &rank->phases[i];
        document_cell(document, "%s", size_text(phase->high.requested).text);
        document_cell(document, "%s", size_text(phase->high.reserved).text);
        document_cell(document, "%s", count_text(phase->count).text);
        document_cell(document, "%.100s", phase->key);
    }
    document_end_table(document);
}
