#include "lib/containers.h"
#include "lib/text.h"
#include "report/render/render.h"
#include "report/render/text.h"

static void print_failure(FILE *out, const struct catalog *catalog, const struct replay *replay)
{
    const struct run_result *result = &replay->result;
    const struct site *site = &catalog->sites[result->failure.site];
    fprintf(out, "oom: %s for %s failed%s%s\n",
            result->failure.at_start ? "the pool's first request to the driver" : site_action(site),
            size_text(result->failure.size).text, site_suffix(catalog, site).text,
            result->failure.recorded ? ", as it did in the recording" : "");
    if (result->failure.status)
        fprintf(out, "  The %s call gave status %d %s\n", result->failure.real_call ? "real" : "recorded",
                result->failure.status, result->failure.status_name);
    fprintf(out, "  It came after %s served requests. The pool held %s: %s live, %s idle",
            count_text(result->requests).text, size_text(result->last.reserved).text,
            size_text(result->last.requested).text,
            size_text(sub_saturating(result->last.reserved, result->last.requested)).text);
    if (result->failure.largest_free_block != UNKNOWN_BYTES)
        fprintf(out, ", its largest free block %s", size_text(result->failure.largest_free_block).text);
    fputs(".\n", out);
    if (result->failure.at_own_maximum && !replay->spec.strategy)
        fputs("  The GPU had room, but the plug-in did not ask for it.\n", out);
    else if (result->failure.at_own_maximum)
        fputs(
            "  It was at its own maximum size, so it did not ask the driver for more; --config sets that.\n",
            out);
    if (result->limit != SIZE_UNLIMITED)
        fprintf(out, "  The pool was limited to %s.\n", size_text(result->limit).text);
    if (result->capacity != CAPACITY_UNLIMITED)
        fprintf(
            out, "  The GPU had %s free of %s, with %s in use outside the pool.\n",
            size_text(sub_saturating(result->capacity, result->failure.outside + result->last.reserved)).text,
            size_text(result->capacity).text, size_text(result->failure.outside).text);
}

static void print_fault(FILE *out, const struct catalog *catalog, const struct run_result *result)
{
    const struct site *sites = catalog->sites, *site = &sites[result->failure.site];
    if (result->failure.parameter)
        fprintf(out, "illegal-address: parameter %d of kernel %s", result->failure.parameter,
                result->failure.kernel);
    else
        fputs("illegal-address: a copy", out);
    fprintf(out, "%s faults%s\n", site_suffix(catalog, site).text,
            result->failure.real_call ? ", with a real status 700" : "");
    fprintf(out, "  It uses %s that was allocated at %s", size_text(result->failure.size).text,
            line_text(catalog, sites[result->failure.allocated_at].line, false).text);
    if (result->failure.freed_at)
        fprintf(out, " and freed at %s",
                line_text(catalog, sites[result->failure.freed_at].line, false).text);
    fputs(".\n", out);
}

static void print_success(FILE *out, const struct run_result *result, const struct pool *recorded)
{
    if (result->failures_passed) {
        fputs(
            "ok: this gets past what failed in the recording, which only means that the trace ended there.\n"
            "  The trace does not show what the job would have asked for next, so it may yet need more.\n"
            "  `gpumem report` and `gpumem tune` judge a setting by a projection of that.\n",
            out);
        return;
    }
    fprintf(out, "ok: the peak is %s reserved, ", size_text(result->peak.reserved).text);
    uint64_t now = result->peak.reserved, then = recorded->peak.reserved;
    uint64_t change = MAX(now, then) - MIN(now, then);
    if (result->exact)
        fputs("exactly as recorded\n", out);
    else if (!change || !then)
        fputs(change ? "and the real one is not known\n" : "the same as recorded\n", out);
    else
        fprintf(out, "%s (%.1f%%) %s than recorded\n", size_text(change).text,
                100.0 * (double)change / (double)then, now < then ? "less" : "more");
}

static void print_row(FILE *out, const char *label, const char *recorded, const char *replayed)
{
    fprintf(out, "  %-20s %15s %15s\n", label, recorded, replayed);
}

static void print_table(FILE *out, const struct replay *replay, const struct pool *recorded)
{
    const struct run_result *result = &replay->result;
    print_row(out, "", "recorded", replay->on_gpu ? "replayed" : "simulated");
    print_row(out, "strategy", recorded->strategy, replay->strategy_name);
    print_row(out, "outcome", replay_recorded_outcome(replay), outcome_name(result->outcome));
    print_row(out, "requests served", count_text(recorded->requests).text, count_text(result->requests).text);
    print_row(out, "peak requested", size_text(recorded->peak.requested).text,
              size_text(result->peak.requested).text);
    // A log of requests shows no segments.
    bool known = recorded->peak.reserved || !recorded->peak.requested;
    print_row(out, "peak reserved", known ? size_text(recorded->peak.reserved).text : "unknown",
              size_text(result->peak.reserved).text);
    print_row(out, "  in bytes", known ? count_text(recorded->peak.reserved).text : "",
              count_text(result->peak.reserved).text);
}

static struct line_text strategy_names(unsigned set)
{
    struct line_text names = {""};
    for (unsigned i = 0; strategies[i]; i++)
        if (set >> i & 1)
            text_append(names.text, sizeof names.text, "%s%s", *names.text ? ", " : "", strategies[i]->name);
    return *names.text ? names : (struct line_text){"none"};
}

static void print_caveats(FILE *out, const struct replay *replay)
{
    FOR_EACH (unknown, replay->unknowns)
        fprintf(out, "warning: %s\n", *unknown);
    if (replay->order.changes_outcome)
        fputs(
            "warning: the outcome depends on address order, which the driver chooses: a real run may go either way\n",
            out);
    else if (replay->order.matters)
        fprintf(out, "note: address order, which the driver chooses, moves this peak between %s and %s\n",
                size_text(replay->order.lowest_peak).text, size_text(replay->order.highest_peak).text);
    if (replay->result.approximate)
        fputs(
            "note: the trace starts mid-run or is trimmed, and this strategy laid its memory out anew, so the result is approximate\n",
            out);
    const struct run_result *result = &replay->result;
    if (result->failures_survived)
        fprintf(out, "note: failures that the job survived, and this went on past: %s\n",
                count_text(result->failures_survived).text);
    if (result->rescues)
        fprintf(out, "note: calls that `record --rescue` saved, and this saves in the same way: %s\n",
                count_text(result->rescues).text);
    if (result->from_cut)
        fputs("note: the trace is trimmed, so this starts from the layout and peaks recorded at the cut\n",
              out);
    if (replay->recorded_fault && result->outcome != OUTCOME_ILLEGAL_ADDRESS && !result->silent_accesses)
        fprintf(
            out,
            "warning: the recording ended in %s, which this cannot reproduce: a replay runs no kernels, %s\n",
            replay->recorded_fault,
            replay->spec.probes ? "and every recorded pointer was live, so a kernel's own indexing went wrong"
                                : "and repeats only the pointers of `record --access`");
    if (result->silent_accesses)
        fprintf(out, "warning: stale or overrunning accesses that pass in silence under '%s': %s\n",
                replay->strategy_name, count_text(result->silent_accesses).text);
    if (replay->faults_under)
        fprintf(out, "note: in simulations it faults under %s, and passes in silence under %s\n",
                strategy_names(replay->faults_under).text, strategy_names(~replay->faults_under).text);
    if (replay->spec.strategy == &async_strategy)
        fprintf(
            out,
            "note: what the driver's pool reserves depends on timing, so a real run can differ by %.0f%%\n",
            100 * ASYNC_MODEL_ERROR);
    if (result->capacity_missed)
        fprintf(
            out,
            "note: '%s' sizes itself by the GPU, whose size the trace does not give, so it took memory only as it needed it; --capacity gives a size\n",
            replay->strategy_name);
    if (result->others_left_out >= 64 * MIB)
        fprintf(out, "note: --capacity is a GPU of the job's own, without the %s that other processes held\n",
                size_text(result->others_left_out).text);
    if (result->blurred)
        fputs(
            "warning: NVML cannot tell this process from others here, so the reserved bytes are changes in the GPU's free memory, which other processes disturb\n",
            out);
    if (result->outside_retries)
        fprintf(out, "note: retries outside the pool, after it released its idle memory: %s\n",
                count_text(result->outside_retries).text);
    if (result->redid_line)
        fputs(
            "note: that line's own requests pinned the idle memory, so the release must come before the line\n",
            out);
    if (result->assumed_need)
        fprintf(out, "note: the call that failed never said how much it needed, so %s was assumed\n",
                size_text(result->assumed_need).text);
    if (result->real_handles || result->held_handles)
        fprintf(out, "note: library handles made for real: %s; held as plain memory: %s\n",
                count_text(result->real_handles).text, count_text(result->held_handles).text);
    if (*replay->why_simulated)
        fprintf(out, "note: simulated, because %s\n", replay->why_simulated);
}

void render_replay_text(FILE *out, const struct catalog *catalog, const struct replay *replay)
{
    const struct pool *recorded = &catalog->pools[replay->spec.pool];
    if (replay->result.outcome == OUTCOME_OK) {
        print_success(out, &replay->result, recorded);
        if (replay_only_ran_out_of_trace(catalog, replay) && !replay->result.failures_passed)
            fputs(
                "  That only means that the trace ended: the job did not finish, so it may yet need more.\n",
                out);
    } else if (replay->result.outcome == OUTCOME_ILLEGAL_ADDRESS)
        print_fault(out, catalog, &replay->result);
    else if (replay->result.outcome == OUTCOME_UNSUPPORTED)
        fprintf(out,
                "unsupported: the program asks for the largest free block at %s, which '%s' cannot tell\n",
                line_text(catalog, catalog->sites[replay->result.failure.site].line, false).text,
                replay->strategy_name);
    else
        print_failure(out, catalog, replay);
    fprintf(out, "\n%s, %s%s\n", text_pool(catalog, replay->spec.pool).text,
            replay->on_gpu ? "replayed on " : "simulated", replay->gpu_name);
    if (recorded->settings)
        fprintf(out, "  recorded with %s\n", recorded->settings);
    if (replay->spec.config)
        fprintf(out, "  replayed with %s\n", replay->spec.config);
    print_table(out, replay, recorded);
    print_caveats(out, replay);
    text_notes(out, catalog);
}
