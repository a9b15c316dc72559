#include "report/job/checks.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/ranks.h"
#include "report/job/test_check.h"

enum {
    MOST_CAUSES = 5, // of each aspect
    MOST_LABELS = 3, // the same for roles and modules
    MOST_REMARKS = 8,
};

struct check_context {
    struct job *job;
    const struct check_options *options;
    const struct job *baseline; // null where none can serve
    const char *baseline_flaw;  // why not, where one was named
    enum metric metric;
};

const char *verdict_name(enum verdict verdict)
{
    return verdict == VERDICT_PASSED ? "passed" : verdict == VERDICT_FAILED ? "failed" : "unjudged";
}

static struct check *add_check(struct job *job, const char *name)
{
    arrput(job->checks, (struct check){.name = name});
    return &arrlast(job->checks);
}

static void decide(struct check *check, enum verdict verdict, const char *summary)
{
    check->verdict = verdict;
    check->summary = summary;
}

// Why a run's figures cannot be relied on, or null.
static const char *flaw_of(const struct job *job)
{
    if (!job_finished(job))
        return "is incomplete: it is still being recorded";
    FOR_EACH (trace, job->traces) {
        if (trace->unreadable)
            return "is incomplete: one of its traces cannot be read";
        if (text_equal(trace->run.source, SOURCE_RECORDING) && trace->run.exit_status < 0)
            return "is incomplete: its recording was killed, so the job may have stopped short of its peak";
    }
    if (!job_complete(job))
        return "is incomplete: events are missing";
    FOR_EACH (rank, job->ranks)
        if (rank->failed || rank->peaks[METRIC_PROCESS] || rank->peaks[METRIC_RESERVED] ||
            rank->peaks[METRIC_REQUESTED])
            return NULL;
    return "has no CUDA activity";
}

// Decides a check that the run itself rules out.
static bool is_ruled_out(struct job *job, struct check *check)
{
    const struct job_trace *failed = job_failed_trace(job);
    if (failed)
        decide(
            check, VERDICT_FAILED,
            job_format(job,
                       "the recorded command failed with exit status %d%s%s, so it stopped short of its peak",
                       failed->run.exit_status, arrlen(job->traces) > 1 ? " in " : "",
                       arrlen(job->traces) > 1 ? failed->path : ""));
    else if (flaw_of(job))
        decide(check, VERDICT_UNJUDGED,
               job_format(job, "%s %s", arrlen(job->traces) > 1 ? "the run" : "the trace", flaw_of(job)));
    return check->summary;
}

static bool is_unmeasured(struct job *job, struct check *check, const struct job *run, const char *title)
{
    if (run->lacks[check->metric])
        decide(check, VERDICT_UNJUDGED,
               job_format(job, "%s does not have the %s peak, which takes a recording%s", title,
                          metric_name(check->metric),
                          check->metric == METRIC_OUTSIDE ? "" : "; choose another --metric"));
    return check->summary;
}

static bool bears_on(const struct change *change, enum metric metric, bool compared)
{
    const struct amount *subject = change_subject(change);
    if (change->aspect == ASPECT_LINE)
        return metric != METRIC_OUTSIDE && (compared || subject->at_peak);
    // To say that nothing is known of it names no cause.
    if (change->aspect == ASPECT_ROLE)
        return metric != METRIC_OUTSIDE && !(subject->inferred && role_named(subject->name) == ROLE_OTHER);
    if (change->aspect == ASPECT_MODULE)
        return metric != METRIC_OUTSIDE && !text_equal(subject->name, NO_MODULE);
    if (change->aspect == ASPECT_OWNER)
        return metric == METRIC_PROCESS ||
               (metric != METRIC_REQUESTED && subject->pooled == (metric == METRIC_RESERVED));
    return change->aspect == ASPECT_HANDLE && change->old.peak + 1 < change->new.peak &&
           (metric == METRIC_PROCESS || metric == METRIC_OUTSIDE);
}

static void list_causes(struct check *check, const struct rank *before, uint64_t slight)
{
    for (enum aspect aspect = ASPECT_LINE; aspect < ASPECT_COUNT; aspect++) {
        struct change *changes = changes_between(before, check->rank, aspect);
        int listed = 0;
        FOR_EACH (change, changes) {
            bool matters = aspect == ASPECT_HANDLE ? before != NULL : change_growth(change) > (int64_t)slight;
            if (matters && bears_on(change, check->metric, before) &&
                listed++ < (aspect_keys[aspect].needs_labels ? MOST_LABELS : MOST_CAUSES))
                arrput(check->causes, *change);
        }
        arrfree(changes);
    }
}

static void explain_failure(const struct check_context *context, struct check *check)
{
    const struct rank *now = check->rank, *before = check->before;
    // A limit that the baseline was over too has nothing to do with growth.
    if (before && before->peaks[check->metric] >= check->bytes)
        before = check->before = NULL;
    list_causes(check, before, (check->bytes - (before ? before->peaks[check->metric] : 0)) / 100);
    // The growth may be spread over hundreds of lines.
    if (!check->causes)
        list_causes(check, before, 0);
    if (now->peak_phase && check->metric != METRIC_OUTSIDE)
        arrput(check->remarks, job_format(context->job, "the most was in use in %s", now->peak_phase));
    const char *obstacle = obstacle_between(before, now, ASPECT_LINE, context->job);
    if (obstacle)
        arrput(check->remarks, obstacle);
    if (!before || check->metric >= METRIC_REQUESTED)
        return;
    uint64_t reserved = sub_saturating(now->peaks[METRIC_RESERVED], before->peaks[METRIC_RESERVED]);
    uint64_t idle = sub_saturating(
        reserved, sub_saturating(now->peaks[METRIC_REQUESTED], before->peaks[METRIC_REQUESTED]));
    if (idle > (check->bytes - before->peaks[check->metric]) / 2)
        arrput(check->remarks,
               job_format(context->job,
                          "%s of the growth is idle in the pool, not requested: try `gpumem tune`",
                          size_text(idle).text));
}

// "the process peak of rank 2"
static const char *subject_of(struct job *job, const struct check *check)
{
    bool many = arrlen(job->ranks) > 1;
    return job_format(job, "the %s%s%s%s",
                      check->metric == METRIC_OUTSIDE ? "peak outside pools" : metric_name(check->metric),
                      check->metric == METRIC_OUTSIDE ? "" : " peak", many ? " of " : "",
                      many ? check->rank->name : "");
}

static void judge(const struct check_context *context, struct check *check)
{
    check->verdict = check->bytes > check->limit_bytes ? VERDICT_FAILED : VERDICT_PASSED;
    if (check->verdict == VERDICT_FAILED)
        explain_failure(context, check);
    if (context->job->shared && (check->metric == METRIC_PROCESS || check->metric == METRIC_OUTSIDE))
        arrput(
            check->remarks,
            "warning: NVML cannot tell processes apart here, so this includes any other process on the GPU");
    if (context->job->oversized_pool && check->metric < METRIC_REQUESTED)
        arrput(
            check->remarks,
            job_format(
                context->job,
                "warning: %s is sized in advance and mostly idle, which hides growth; --metric=requested shows it",
                context->job->oversized_pool));
    if (job_met_error(context->job))
        arrput(check->remarks, "warning: the run met an error, so it may have stopped short of its peak");
    if (check->before && job_met_error(context->baseline))
        arrput(check->remarks,
               "warning: the baseline met an error, so it may have stopped short of its peak");
}

static void check_limit(const struct check_context *context, const char *name, enum metric metric,
                        uint64_t limit)
{
    struct job *job = context->job;
    struct check *check = add_check(job, name);
    check->metric = metric;
    if (is_ruled_out(job, check) || is_unmeasured(job, check, job, "the trace"))
        return;
    check->rank = rank_highest(job, metric);
    check->bytes = check->rank->peaks[metric];
    check->limit_bytes = limit;
    if (context->baseline && !context->baseline->lacks[metric])
        check->before = rank_before(context->baseline, job, check->rank, metric);
    bool over = check->bytes > limit;
    check->summary = job_format(job, "%s is %s, %s %s the limit of %s", subject_of(job, check),
                                size_text(check->bytes).text,
                                size_text(over ? check->bytes - limit : limit - check->bytes).text,
                                over ? "over" : "under", size_text(limit).text);
    judge(context, check);
}

uint64_t checks_allowed_after(const struct check_options *options, uint64_t before)
{
    return before + options->growth_bytes +
           (uint64_t)MIN((long double)before * options->growth_percent / 100, SIZE_LARGEST);
}

// Each rank is held to its own past, since the highest could hide another's growth.
static ptrdiff_t find_furthest_over(const struct check_context *context, struct check *check)
{
    ptrdiff_t over = 0;
    FOR_EACH (rank, context->job->ranks) {
        const struct rank *before = rank_before(context->baseline, context->job, rank, check->metric);
        uint64_t bytes = rank->peaks[check->metric],
                 limit = checks_allowed_after(context->options, before->peaks[check->metric]);
        over += bytes > limit;
        if (!check->rank || (int64_t)(bytes - limit) > (int64_t)(check->bytes - check->limit_bytes)) {
            check->rank = rank;
            check->before = before;
            check->bytes = bytes;
            check->limit_bytes = limit;
        }
    }
    return over;
}

// New requests can fit into what a pool held idle, which leaves the other peaks as they were.
static void remark_on_hidden_growth(const struct check_context *context, struct check *check)
{
    uint64_t old = check->before->peaks[METRIC_REQUESTED], new = check->rank->peaks[METRIC_REQUESTED];
    if (check->bytes <= check->before->peaks[check->metric] && !context->baseline->lacks[METRIC_REQUESTED] &&
        new > checks_allowed_after(context->options, old) + MIB)
        arrput(
            check->remarks,
            job_format(context->job,
                       "warning: the requested peak grew by %s all the same; --metric=requested checks that",
                       size_text(new - old).text));
}

static void remark_on_differences(const struct check_context *context, struct check *check)
{
    struct job *job = context->job;
    if (arrlen(job->ranks) != arrlen(context->baseline->ranks))
        arrput(check->remarks,
               job_format(job,
                          "warning: the baseline has another number of ranks or GPUs: %td, against %td here",
                          arrlen(context->baseline->ranks), arrlen(job->ranks)));
    const char *switched = job->lacks[METRIC_PROCESS] == context->baseline->lacks[METRIC_PROCESS]
                               ? switch_between(check->before, check->rank, job)
                               : NULL;
    if (switched)
        arrput(check->remarks, job_format(job, "warning: %s", switched));
    struct fact_change *changes = fact_changes(context->baseline, job);
    int told = 0;
    FOR_EACH (change, changes) {
        const char *old = change->old ? change->old : "none", *new = change->new ? change->new : "none";
        bool gpu = text_equal(change->kind, FACT_GPU);
        if (gpu || text_equal(change->kind, FACT_DRIVER))
            arrput(check->remarks,
                   job_format(job, "warning: the baseline is from another %s: its %s was %s, and is %s here",
                              gpu ? "GPU" : "driver", change->name, old, new));
        else if (check->verdict == VERDICT_FAILED && told++ < MOST_REMARKS)
            arrput(check->remarks, job_format(job, "also changed: %s %s, from %s to %s", change->kind,
                                              change->name, old, new));
    }
    arrfree(changes);
}

static void check_baseline(const struct check_context *context)
{
    struct job *job = context->job;
    const struct check_options *options = context->options;
    struct check *check = add_check(job, "baseline");
    check->metric = context->metric;
    if (!context->baseline)
        decide(check, VERDICT_UNJUDGED, context->baseline_flaw);
    if (!context->baseline || is_ruled_out(job, check) || is_unmeasured(job, check, job, "the trace") ||
        is_unmeasured(job, check, context->baseline, "the baseline"))
        return;
    ptrdiff_t over = find_furthest_over(context, check);
    uint64_t before = check->before->peaks[check->metric];
    const char *allowance = options->growth_percent ? job_format(job, "%g%%", options->growth_percent)
                            : options->growth_bytes
                                ? job_format(job, "%s", size_text(options->growth_bytes).text)
                                : "none";
    if (check->bytes == before)
        check->summary =
            job_format(job, "%s is %s, as in the baseline", subject_of(job, check), size_text(before).text);
    else
        check->summary = job_format(
            job, "%s %s by %s%s, from %s to %s; the growth allowed is %s", subject_of(job, check),
            check->bytes > before ? "grew" : "fell",
            size_text(MAX(check->bytes, before) - MIN(check->bytes, before)).text,
            before ? job_format(job, " (%+.1f%%)", 100 * ((double)check->bytes / (double)before - 1)) : "",
            size_text(before).text, size_text(check->bytes).text, allowance);
    if (over > 1)
        arrput(check->remarks,
               job_format(job, "%td of %td ranks grew by more than is allowed", over, arrlen(job->ranks)));
    judge(context, check);
    remark_on_hidden_growth(context, check);
    remark_on_differences(context, check);
}

static void check_tests(const struct check_context *context)
{
    struct check *check = add_check(context->job, "baseline-tests");
    if (!is_ruled_out(context->job, check))
        test_check_judge(check, context->job, context->options);
}

static const char *blind_spot(struct job *job, const char *kind)
{
    enum finding_needs needs = finding_kind_needs(kind);
    if ((needs == NEEDS_REQUESTS || needs == NEEDS_STEPS) && job->opaque_pool)
        return job_format(job, "warning: that kind cannot be seen in %s, which is opaque", job->opaque_pool);
    if (needs == NEEDS_STEPS && job_too_short(job))
        return "warning: " JOB_TOO_SHORT;
    if ((needs == NEEDS_RECORDING || needs == NEEDS_ACCESSES) && !job_recorded(job))
        return "warning: only a recording can show that kind, and this is an import";
    if (needs == NEEDS_ACCESSES && !job->has_accesses)
        return "warning: the trace has no uses of pointers; `gpumem record --access` records them";
    return NULL;
}

// A script that checks for out-of-capacity wants to hear of any failed request that fragmentation does not
// explain.
static bool is_of_kind(const struct finding *finding, const char *kind)
{
    if (finding->severity == SEVERITY_NOTE && !text_equal(kind, "unfreed"))
        return false;
    return text_equal(finding->kind, kind) ||
           (text_equal(kind, "out-of-capacity") && finding->of_failed_request &&
            !text_equal(finding->kind, "fragmentation"));
}

static void check_findings(struct job *job, const char *kind)
{
    struct check *check = add_check(job, job_format(job, "fail-on=%s", kind));
    if (is_ruled_out(job, check) && check->verdict == VERDICT_UNJUDGED)
        return;
    FOR_EACH (finding, job->findings) {
        if (!is_of_kind(finding, kind))
            continue;
        const char *summary =
            arrlen(job->ranks) > 1
                ? job_format(job, "%s: %s", rank_of_gpu(job, finding->gpu)->name, finding->summary)
                : finding->summary;
        if (!check->summary)
            decide(check, VERDICT_FAILED, summary);
        else if (arrlen(check->remarks) < MOST_REMARKS)
            arrput(check->remarks, summary);
    }
    if (check->summary)
        return;
    decide(check, VERDICT_PASSED, "nothing of that kind was found");
    const char *doubt = blind_spot(job, kind);
    if (doubt)
        arrput(check->remarks, doubt);
}

static const char *baseline_flaw(struct job *job, const struct check_options *options)
{
    if (!options->baseline)
        return job_format(job, "there is no baseline: %s", options->baseline_error);
    const struct job_trace *failed = job_failed_trace(options->baseline);
    if (failed)
        return job_format(
            job, "the baseline %s is of a command that failed with exit status %d, short of its peak",
            options->baseline_path, failed->run.exit_status);
    const char *flaw = flaw_of(options->baseline);
    return flaw ? job_format(job, "the baseline %s %s", options->baseline_path, flaw) : NULL;
}

void checks_run(struct job *job, const struct check_options *options)
{
    struct check_context context = {
        job, options, .baseline_flaw = options->baseline_path ? baseline_flaw(job, options) : NULL};
    context.baseline = context.baseline_flaw ? NULL : options->baseline;
    bool chosen = options->metric != METRIC_COUNT;
    context.metric = chosen ? options->metric : job_metric(job, context.baseline);
    if (options->max_peak != NO_LIMIT)
        check_limit(&context, "max-peak", chosen ? options->metric : job_metric(job, NULL),
                    options->max_peak);
    if (options->max_outside != NO_LIMIT)
        check_limit(&context, "max-outside", METRIC_OUTSIDE, options->max_outside);
    if (options->baseline_path)
        check_baseline(&context);
    if (job->tests && context.baseline && context.baseline->tests)
        check_tests(&context);
    FOR_EACH (kind, options->fail_on)
        check_findings(job, *kind);
}

void checks_free(struct job *job)
{
    FOR_EACH (check, job->checks) {
        arrfree(check->causes);
        arrfree(check->remarks);
    }
    arrfree(job->checks);
}

enum verdict checks_verdict(const struct job *job)
{
    enum verdict worst = VERDICT_PASSED;
    FOR_EACH (check, job->checks)
        worst = MAX(worst, check->verdict);
    return worst;
}
