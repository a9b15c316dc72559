#include "report/tune_warnings.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/tune/conflicts.h"
#include "replay/unknowns.h"

#define WARN(report, ...) arrput((report)->warnings, heap_format(__VA_ARGS__))

static void warn_of_conflicts(struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    const struct candidate *best = tune->candidates;
    bool chosen = conflicts_concern(&tune->workload, best->strategy->name) && candidate_fits(best);
    bool refused = false;
    FOR_EACH (candidate, tune->set_aside)
        refused |= candidate->objection == OBJECTION_CONFLICT;
    const char *clash = chosen && candidate_is_modelled(best) ? "backend:cudaMallocAsync conflicts"
                                                              : "expandable segments conflict";
    char unknown[256] = "";
    for (const struct conflict *conflict = conflicts; conflict->with; conflict++) {
        enum likelihood likelihood = conflict->likelihood(&tune->workload);
        if (likelihood == CONFLICT_CERTAIN && (chosen || refused))
            WARN(report, "%s with %s, which this job turns on by %s", clash, conflict->with,
                 conflict->switched_by);
        else if (likelihood == CONFLICT_POSSIBLE && chosen)
            WARN(report, "%s with %s: see that %s is off", clash, conflict->with, conflict->switched_by);
        else if (likelihood == CONFLICT_UNKNOWN && chosen && report->verdict == TUNE_CHANGE)
            text_append(unknown, sizeof unknown, "%s%s", *unknown ? " or " : "", conflict->with);
    }
    if (*unknown)
        WARN(report, "%s with %s, if the job uses that", clash, unknown);
    if (chosen && candidate_is_modelled(best) && best->recipe)
        WARN(report,
             "that backend also lacks torch.cuda.MemPool, memory snapshots and torch.compile's CUDA graphs");
}

static void warn_of_ranks(struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    FOR_EACH (rank, report->verdict == TUNE_NO_HELP ? NULL : tune->ranks) {
        const struct catalog *catalog = trace_catalog(rank->trace);
        const struct gpu *gpu = &catalog->gpus[catalog->pools[rank->pool].gpu];
        if (rank->result.outcome == OUTCOME_OK)
            continue;
        WARN(report, "no setting fits every rank: see gpumem tune %s --rank=%d --gpu=%d",
             text_shell_word(trace_path(rank->trace)).text, replay_rank_of(catalog, gpu->process),
             gpu->ordinal);
        return;
    }
}

static void warn_of_validation(struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    const struct candidate *best = tune->candidates;
    if (tune->failure_missed && candidate_fits(best))
        WARN(report,
             "a simulation of the recorded settings gets past the failure too, so this proves little");
    if (tune->order_decides)
        WARN(report, "it fits only in some address orders, and the driver chooses: a run may go either way");
    if (tune->real.on_gpu && tune->real.result.outcome != OUTCOME_OK)
        WARN(report, "on a real GPU it ran out of memory, though the simulation did not");
    if (candidate_is_modelled(best) && best->recipe && !tune->real.on_gpu)
        WARN(report, "the driver's pool is only modelled, and its real peak may be %s higher",
             size_text(model_allowance(best->result.peak.reserved)).text);
    if (candidate_is_modelled(best) && best->recipe && tune->workload.many_streams)
        WARN(report, "this takes the job's streams as one: it will need more wherever their work overlaps");
    if (tune->workload.hidden_retries && best->result.limit == SIZE_UNLIMITED &&
        tune->capacity == CAPACITY_UNLIMITED)
        WARN(report, "the job peaked at %s under a limit that the trace does not show: give it as --capacity",
             size_text(tune->workload.catalog->pools[tune->workload.pool].peak.reserved).text);
    if (!tune->workload.catalog->pools[tune->workload.pool].requests && !tune->workload.failure.site)
        WARN(
            report,
            "the table only lays out that moment anew: for advice, call torch.cuda.memory._record_memory_history() before the job's steps, or use gpumem record");
    else if (tune->workload.catalog->run.trimmed_event)
        WARN(report,
             "the trace is trimmed, so all figures but the recorded one are approximate, and may be too low");
    else if (best->result.approximate)
        WARN(report,
             "the trace starts with memory in use, which was laid out anew, so the figures are approximate");
    if (tune->known.skipped_count && !report->cause)
        WARN(
            report,
            "this sizes the job as it finally ran, without %s attempt%s that ran out of memory: see gpumem report",
            count_text(tune->known.skipped_count).text, tune->known.skipped_count > 1 ? "s" : "");
    if (tune->workload.neighbour_failed && candidate_fits(best) && !best->result.failures_passed)
        WARN(report, "a request to another pool failed, and this does not mend that: see gpumem report");
    if (best->result.rescues)
        WARN(report, "this counts on --rescue, which saved %s call%s in the recording: see gpumem report",
             count_text(best->result.rescues).text, best->result.rescues > 1 ? "s" : "");
    if (tune->workload.fault)
        WARN(report, "the recording ended in %s, which no setting mends: see gpumem report",
             tune->workload.fault);
}

bool tune_warnings_find(struct tune_report *report, struct error *error)
{
    warn_of_conflicts(report);
    warn_of_ranks(report);
    warn_of_validation(report);
    return unknowns_find(report->tune.trace, report->tune.workload.pool, &report->warnings, error);
}
