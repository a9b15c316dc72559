#include "report/job/ranks.h"

#include <signal.h>
#include <strings.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/changes.h"

enum {
    OUTLIER_PERCENT = 5,
    // Launchers start their ranks about this close together.
    LAUNCH_SPREAD_US = 1000000,
};

static const char *name_of(struct job *job, const struct rank *rank)
{
    const struct process *process = rank_process(job, rank);
    bool in_other_trace = false, has_sibling = false, has_other_gpu = false;
    FOR_EACH (other, job->ranks) {
        const struct process *its = rank_process(job, other);
        in_other_trace |= its->rank == process->rank && other->trace != rank->trace;
        has_sibling |= its->rank == process->rank && other->trace == rank->trace && its != process;
        has_other_gpu |= its == process && other != rank;
    }
    struct line_text name = {""};
    if (process->rank >= 0)
        text_append(name.text, sizeof name.text, "rank %d", process->rank);
    if (has_sibling)
        text_append(name.text, sizeof name.text, "%sprocess %d", *name.text ? ", " : "",
                    (int)rank->process_in_trace - 1);
    if (in_other_trace || (!*name.text && arrlen(job->traces) > 1))
        text_append(name.text, sizeof name.text, "%s%s", *name.text ? " of " : "",
                    job->traces[rank->trace].path);
    if (has_other_gpu || !*name.text)
        text_append(name.text, sizeof name.text, "%sGPU %d", *name.text ? ", " : "",
                    job->catalog.gpus[rank->gpu].ordinal);
    return catalog_text(&job->catalog, name.text);
}

static void add_word(struct line_text *list, const char *word)
{
    if (!text_has(list->text, word))
        text_append(list->text, sizeof list->text, "%s%s", *list->text ? ", " : "", word);
}

struct line_text rank_status(const struct job *job, const struct rank *rank)
{
    const struct job_trace *trace = &job->traces[rank->trace];
    struct line_text status = {""};
    if (rank == job->first_failure.rank)
        add_word(&status, job->first_failure.certain ? "failed first" : "probably failed first");
    if (rank == job->outlier.rank)
        add_word(&status, "outlier");
    FOR_EACH (finding, job->findings)
        if (finding->gpu == rank->gpu && finding->severity != SEVERITY_NOTE)
            add_word(&status, finding->kind);
    if (!trace->complete)
        add_word(&status, trace->run.finished ? "incomplete" : "still recording");
    if (trace->run.exit_status > 0 && arrlen(job->traces) > 1)
        text_append(status.text, sizeof status.text, "%sexit status %d", *status.text ? ", " : "",
                    trace->run.exit_status);
    return status;
}

// From the likeliest cause of a job's end to the likeliest victim.
enum ending {
    ENDING_GPU_ERROR,
    ENDING_EXIT,
    ENDING_KILLED,
    ENDING_NOT_ITS_OWN, // it passed, or was stopped as launchers stop the other ranks
};

static enum ending ending_of(const struct job *job, const struct rank *rank)
{
    // One trace's status is its launcher's, and tells nothing of its ranks.
    int status = arrlen(job->traces) > 1 ? job->traces[rank->trace].run.exit_status : 0;
    if (rank->failed)
        return ENDING_GPU_ERROR;
    if (status <= 0 || status == 128 + SIGTERM || status == 128 + SIGINT)
        return ENDING_NOT_ITS_OWN;
    return status == 128 + SIGKILL ? ENDING_KILLED : ENDING_EXIT;
}

// Hosts' clocks differ by any amount, so each host's time counts from when the job began on it.
static double seconds_on_host(const struct job *job, const struct rank *rank)
{
    int64_t began_us = job->traces[rank->trace].run.started_us;
    FOR_EACH (other, job->ranks)
        if (rank_process(job, other)->host == rank_process(job, rank)->host)
            began_us = MIN(began_us, job->traces[other->trace].run.started_us);
    return ((double)rank->stop_us - (double)began_us) / 1e6;
}

// Why the order of two failures is in doubt, or null.
static const char *doubt_between(struct job *job, const struct rank *first, const struct rank *other)
{
    if (ending_of(job, first) != ENDING_GPU_ERROR)
        return "that goes by each one's last use of the GPU";
    if (rank_process(job, first)->host == rank_process(job, other)->host)
        return NULL;
    if (other->stop_us < first->stop_us)
        return job_format(job, "the hosts' clocks, which may differ, put %s before it", other->name);
    if (seconds_on_host(job, other) - seconds_on_host(job, first) < LAUNCH_SPREAD_US / 1e6)
        return job_format(job, "%s followed too closely to tell, as clocks differ between hosts",
                          other->name);
    return NULL;
}

static void find_first_failure(struct job *job)
{
    const struct rank *first = job->ranks;
    FOR_EACH (rank, job->ranks) {
        int order = COMPARE(ending_of(job, rank), ending_of(job, first));
        if (order < 0 || (!order && ending_of(job, rank) != ENDING_NOT_ITS_OWN &&
                          seconds_on_host(job, rank) < seconds_on_host(job, first)))
            first = rank;
    }
    enum ending ending = ending_of(job, first);
    if (ending == ENDING_NOT_ITS_OWN)
        return;
    const char *doubt = NULL, *host = rank_process(job, first)->host;
    FOR_EACH (other, job->ranks)
        if (!doubt && ending_of(job, other) == ending && other != first &&
            (first->failed || other->trace != first->trace))
            doubt = doubt_between(job, first, other);
    const char *how = first->failed
                          ? job_format(job, "%.2f s after the job began", seconds_on_host(job, first))
                          : job_format(job, "with exit status %d", job->traces[first->trace].run.exit_status);
    job->first_failure = (struct notable){
        first,
        job_format(job, "%s%s%s %sfailed first, %s%s%s", first->name, host ? " on " : "", host ? host : "",
                   doubt ? "probably " : "", how, doubt ? "; " : "", doubt ? doubt : ""),
        !doubt};
}

static int by_peak(const void *a, const void *b, void *metric)
{
    enum metric which = *(enum metric *)metric;
    return COMPARE((*(const struct rank *const *)a)->peaks[which],
                   (*(const struct rank *const *)b)->peaks[which]);
}

// A stray context on another GPU makes no requests, and is nobody's peer.
static const struct rank *median_rank(const struct job *job, enum metric metric)
{
    const struct rank **peers = NULL;
    FOR_EACH (rank, job->ranks)
        if (rank->peaks[METRIC_RESERVED] || rank->peaks[METRIC_REQUESTED])
            arrput(peers, rank);
    if (!peers)
        return job->ranks;
    qsort_r(peers, arrlenu(peers), sizeof *peers, by_peak, &metric);
    const struct rank *median = peers[(arrlen(peers) - 1) / 2];
    arrfree(peers);
    return median;
}

static bool find_outlier(struct job *job, enum metric metric)
{
    const struct rank *highest = rank_highest(job, metric), *median = median_rank(job, metric);
    uint64_t above = highest->peaks[metric] - median->peaks[metric];
    if (job->lacks[metric] || above < MAX(MIB, median->peaks[metric] / 100 * OUTLIER_PERCENT))
        return false;
    const char *cause = "";
    for (enum aspect aspect = ASPECT_LINE; aspect <= ASPECT_OWNER && !*cause; aspect++) {
        struct change *changes = aspect == ASPECT_FRAME ? NULL : changes_between(median, highest, aspect);
        if (changes && change_growth(changes) >= (int64_t)(above / 4))
            cause = job_format(job, "; %s holds %s more", change_subject(changes)->name,
                               size_text((uint64_t)change_growth(changes)).text);
        arrfree(changes);
    }
    job->outlier =
        (struct notable){highest,
                         job_format(job, "%s is the outlier: its %s peak is %s above the median%s",
                                    highest->name, metric_name(metric), size_text(above).text, cause),
                         true};
    return true;
}

// The rank that failed first comes first. A finding's line is numbered as it was added, which breaks ties.
static int gravest_first(const void *a, const void *b, void *context)
{
    const struct job *job = context;
    const struct finding *one = a, *two = b;
    int order = COMPARE(one->severity, two->severity);
    if (order || one->gpu == two->gpu)
        return order ? order : COMPARE(one->line, two->line);
    const struct rank *first = rank_of_gpu(job, one->gpu), *second = rank_of_gpu(job, two->gpu);
    order = COMPARE(second == job->first_failure.rank, first == job->first_failure.rank);
    return order ? order : COMPARE(first, second);
}

static bool is_chosen(const struct job *job, const struct rank *rank, struct rank_choice choice)
{
    const struct gpu *gpu = &job->catalog.gpus[rank->gpu];
    int number = rank_number(job, &arrlast(job->ranks)) >= 0 ? rank_number(job, rank)
                                                             : (int)rank->process_in_trace - 1;
    return (choice.rank < 0 || choice.rank == number) && (choice.gpu < 0 || choice.gpu == gpu->ordinal) &&
           (!choice.gpu_uuid ||
            (gpu->uuid && !strncasecmp(gpu->uuid, choice.gpu_uuid, strlen(choice.gpu_uuid))));
}

static int urgency(const struct job *job, const struct rank *rank)
{
    return rank == job->first_failure.rank ? 3 : rank->failed ? 2 : rank == job->outlier.rank;
}

static const struct rank *most_urgent(const struct job *job, struct rank_choice choice)
{
    enum metric metric = job_metric(job, NULL);
    const struct rank *best = NULL;
    FOR_EACH (rank, job->ranks) {
        int order = best ? COMPARE(urgency(job, rank), urgency(job, best)) : 1;
        if ((order ? order > 0 : rank->peaks[metric] > best->peaks[metric]) && is_chosen(job, rank, choice))
            best = rank;
    }
    return best;
}

void ranks_compare(struct job *job)
{
    FOR_EACH (rank, job->ranks)
        rank->name = name_of(job, rank);
    if (arrlen(job->ranks) > 1) {
        find_first_failure(job);
        enum metric metric = METRIC_PROCESS;
        while (metric <= METRIC_REQUESTED && !find_outlier(job, metric))
            metric++;
    }
    if (job->findings)
        qsort_r(job->findings, arrlenu(job->findings), sizeof *job->findings, gravest_first, job);
    job->focus = most_urgent(job, (struct rank_choice){-1, -1});
}

bool ranks_focus(struct job *job, struct rank_choice choice, struct error *error)
{
    job->focus = most_urgent(job, choice);
    return job->focus || !job->ranks ||
           FAIL(error, "there is no such rank or GPU; a report without --rank and --gpu lists them");
}
