#include <string.h>

#include <inttypes.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "report/render/text.h"
#include "report/render/tune.h"

enum {
    MOST_ROWS = 5, // of the ranking; JSON has them all
    NAME_WIDTH = 36,
};

static void print_indented(FILE *out, const char *lines)
{
    for (const char *line = lines; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        fprintf(out, "    %.*s\n", (int)strcspn(line, "\n"), line);
    }
}

static void print_margin(FILE *out, const struct tune *tune)
{
    const struct margin *margin = &tune->margin;
    if (!margin->known || (margin->bytes >= 0 && !tune->workload.failure.site))
        return;
    fprintf(out, "  Margin%s: %s %s, %s %s.\n", tune->workload.failure.site ? " at the failure" : "",
            size_text((uint64_t)llabs(margin->bytes)).text, margin->bytes < 0 ? "short" : "to spare",
            margin->of_limit ? "under the pool's limit of" : "on a GPU of",
            size_text(margin->of_limit ? tune->candidates->result.limit : tune->capacity).text);
}

static void print_smallest_gpu(FILE *out, const struct tune *tune)
{
    const struct workload *workload = &tune->workload;
    const struct candidate *best = tune->candidates, *recorded = tune_recorded(tune);
    if (!tune->smallest_gpu)
        return;
    fprintf(out, "  Smallest GPU: %s%s", workload->cut_short ? "at least " : "",
            size_text(tune->smallest_gpu).text);
    if (candidate_fits(best) && best->smallest_gpu < best->result.peak.reserved &&
        !pool_is_sized_once(&workload->catalog->pools[workload->pool]))
        fputs(", with retries", out);
    if (recorded && recorded->smallest_gpu / 101 > tune->smallest_gpu / 100)
        fprintf(out, " (%s as recorded)", size_text(recorded->smallest_gpu).text);
    if (!workload->outside_known)
        fputs(", plus the context and libraries", out);
    else if (workload->others)
        fprintf(out, ", without the %s that other processes held", size_text(workload->others).text);
    fputs(".\n", out);
    if (workload->cut_short)
        fprintf(
            out,
            "  That is a lower bound: the trace does not show what the job would have asked for after %s.\n",
            workload->failure.site || workload->neighbour_failed ? "its failure" : "its end");
}

static void print_remedies(FILE *out, const struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    const struct catalog *catalog = tune->workload.catalog;
    const struct greedy_line *greedy = &report->greedy;
    const char *label = report->verdict == TUNE_NO_HELP ? "fix:" : " or:";
    if (greedy->site) {
        fprintf(out, "  %s took %s of the %s that was free, so it seems sized from free memory.\n",
                site_text(catalog, greedy->site).text, size_text(greedy->bytes).text,
                size_text(greedy->free_before).text);
        if (report->verdict != TUNE_NO_HELP)
            fputs("  If so it will take up what a setting saves, and the job would fit a smaller GPU too.\n",
                  out);
        if (report->greedy_line_shrink)
            fprintf(out, "  %s shrink that request by %s\n", label,
                    size_text(report->greedy_line_shrink).text);
    }
    if (report->release_call) {
        const struct site *site = &catalog->sites[tune_recorded(tune)->result.failure.site];
        fprintf(out, "  %s release the pool's idle memory just before %s: %s\n", label,
                site_text(catalog, site).text, report->release_call);
    }
}

static void print_cause(FILE *out, const struct finding *cause)
{
    fprintf(out, "  The cause: %s [%s]\n", cause->summary, cause->kind);
    if (cause->fixes)
        fprintf(out, "  fix: %s\n", *cause->fixes);
}

static void print_ways_to_make_room(FILE *out, const struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    const struct catalog *catalog = tune->workload.catalog;
    const struct pool *neighbour = &catalog->pools[report->neighbour];
    if (report->neighbour)
        fprintf(out, "  fix: make %s smaller by %s, from %s: %s%s\n", pool_title(neighbour),
                size_text(report->shrink).text, size_text(neighbour->peak.reserved).text,
                neighbour->opaque ? "see gpumem report" : "gpumem tune --pool=",
                neighbour->opaque ? "" : neighbour->name);
    if (report->shrink && tune->margin.of_limit)
        fprintf(out, "  fix: raise the pool's limit by %" PRIu64 " MiB\n", report->shrink / MIB);
    else if (!tune->margin.of_limit && tune->workload.others && tune->smallest_gpu &&
             tune->smallest_gpu <= tune->capacity)
        fputs("  fix: give the job a GPU of its own\n", out);
    // Keeping less only delays what growth or an exception brings about.
    bool ordinary = !report->cause || report->shrink || text_equal(report->cause->kind, "out-of-capacity");
    if (!ordinary)
        return;
    if (arrlen(report->holders) || (!report->greedy.site && !report->release_call))
        fprintf(out, "  fix: keep %s%sless live at once. %s\n",
                report->shrink ? size_text(report->shrink).text : "", report->shrink ? " " : "",
                arrlen(report->holders) ? "These lines hold the most:"
                : arrlen(catalog->frames) > 1
                    ? "No one line holds much."
                    : "The trace has no stacks; gpumem record would name the lines.");
    FOR_EACH (holder, report->holders)
        fprintf(out, "    %10s  %s\n", size_text(holder->holding.bytes).text,
                held_line_text(catalog, holder).text);
    if (report->shrink_lines) {
        fputs("  Those figures hold only with this setting:\n", out);
        print_indented(out, report->shrink_lines);
    }
    if (report->last_resort) {
        fprintf(out, "   or: this fits in the simulation (%s):\n",
                objection_text(report->last_resort->objection));
        print_indented(out, report->last_lines);
    }
}

static void print_validation(FILE *out, const struct tune *tune)
{
    uint64_t highest = 0;
    ptrdiff_t fitting = 0;
    FOR_EACH (rank, tune->ranks) {
        highest = MAX(highest, rank->result.peak.reserved);
        fitting += rank->result.outcome == OUTCOME_OK;
    }
    if (fitting)
        fprintf(out, "  It fits %td of the %td other ranks and GPUs, which peak at up to %s.\n", fitting,
                arrlen(tune->ranks), size_text(highest).text);
    if (tune->real.on_gpu && tune->real.result.outcome == OUTCOME_OK)
        fprintf(out, "  Checked on a real GPU (%s): it fits, with a peak of %s.\n", tune->real.gpu_name,
                size_text(tune->real.result.peak.reserved).text);
}

static struct line_text name_of(const struct workload *workload, const struct candidate *candidate)
{
    const char *config =
        candidate->recipe ? candidate->config : workload->catalog->pools[workload->pool].settings;
    struct line_text name = {""};
    // That strategy is that setting.
    if (text_starts(config, EXPANDABLE_SETTING))
        config += strlen(EXPANDABLE_SETTING) + (config[strlen(EXPANDABLE_SETTING)] == ',');
    text_append(name.text, sizeof name.text, "%s", candidate->strategy->name);
    if (config && *config)
        text_append(name.text, sizeof name.text, " %.*s", 2 * NAME_WIDTH, config);
    if (candidate->pool_limit)
        text_append(name.text, sizeof name.text, ", capped");
    else if (!candidate->recipe)
        text_append(name.text, sizeof name.text, " (recorded)");
    return name;
}

static void print_row(FILE *out, const struct workload *workload, const struct candidate *candidate)
{
    const struct run_result *result = &candidate->result;
    char peak[40] = "", over[24] = "";
    if (result->stopped)
        text_append(peak, sizeof peak, ">%s", size_text(MAX(result->peak.reserved, workload->floor)).text);
    else if (candidate_fits(candidate))
        text_append(peak, sizeof peak, "%s%s", candidate_is_modelled(candidate) ? "~" : "",
                    size_text(result->peak.reserved).text);
    else
        text_append(peak, sizeof peak, "%s", outcome_name(result->outcome));
    if (candidate_fits(candidate) && !result->stopped && workload->floor)
        text_append(over, sizeof over, result->peak.reserved / workload->floor > 10 ? ">999%%" : "%+.0f%%",
                    100 * ((double)result->peak.reserved / (double)workload->floor - 1));
    fprintf(out, "  %11s %6s %12s %7s  %-*s", peak, over,
            result->stopped ? "" : count_text(result->driver_calls).text,
            result->stopped ? "" : count_text(result->retries).text, candidate->objection ? NAME_WIDTH : 0,
            name_of(workload, candidate).text);
    fprintf(out, "%s%s\n", candidate->objection ? "  " : "",
            candidate->objection ? objection_text(candidate->objection) : "");
}

// A row shows the best of its sort.
static bool is_outdone(const struct candidate *list, const struct candidate *candidate)
{
    for (const struct candidate *earlier = list; earlier < candidate; earlier++)
        if (earlier->strategy == candidate->strategy && earlier->objection == candidate->objection)
            return true;
    return false;
}

// A variant that is set aside matters only where it would have led.
static bool is_notable(const struct tune *tune, const struct candidate *candidate)
{
    const struct candidate *best = tune->candidates;
    bool ahead =
        candidate_fits(candidate) && !candidate->result.stopped &&
        (!candidate_fits(best) || candidate->result.peak.reserved < best->result.peak.reserved / 100 * 99);
    return !candidate->recipe ||
           ((ahead || !candidate->recipe->variant) && !is_outdone(tune->set_aside, candidate));
}

static void print_table(FILE *out, const struct tune *tune)
{
    const struct workload *workload = &tune->workload;
    const struct candidate *recorded = tune_recorded(tune);
    fprintf(out, "\n%s", text_pool(workload->catalog, workload->pool).text);
    if (tune->many_traces)
        fprintf(out, " in %s", text_shell_word(trace_path(tune->trace)).text);
    fprintf(out, ": %td settings, simulated", arrlen(tune->candidates) + arrlen(tune->set_aside));
    if (tune->capacity != CAPACITY_UNLIMITED)
        fprintf(out, " on %s", size_text(tune->capacity).text);
    fprintf(out, "\n  %11s %6s %12s %7s\n", "peak", "waste", "driver calls", "retries");
    fprintf(out, "  %11s %29s%s\n", size_text(workload->floor).text, "",
            "the floor: the peak of live requests");
    FOR_EACH (candidate, tune->candidates) {
        bool leads = candidate - tune->candidates < MOST_ROWS &&
                     (candidate_fits(candidate) || !is_outdone(tune->candidates, candidate));
        // Nobody wants a variant that does worse than doing nothing.
        bool worse = candidate->recipe && candidate->recipe->variant && recorded &&
                     candidate_fits(recorded) &&
                     candidate->result.peak.reserved > recorded->result.peak.reserved;
        if ((leads && !worse) || candidate == recorded)
            print_row(out, workload, candidate);
    }
    if (arrlen(tune->set_aside))
        fputs("Set aside\n", out);
    FOR_EACH (candidate, tune->set_aside)
        if (is_notable(tune, candidate))
            print_row(out, workload, candidate);
}

void render_tune_text(FILE *out, const struct tune_report *report)
{
    const struct tune *tune = &report->tune;
    fprintf(out, "%s\n", report->summary);
    if (report->cause && report->verdict == TUNE_NO_HELP)
        print_cause(out, report->cause);
    if (report->lines) {
        fputc('\n', out);
        print_indented(out, report->lines);
        fputc('\n', out);
    }
    print_margin(out, tune);
    print_remedies(out, report);
    if (report->verdict == TUNE_NO_HELP)
        print_ways_to_make_room(out, report);
    print_smallest_gpu(out, tune);
    print_validation(out, tune);
    FOR_EACH (warning, report->warnings)
        fprintf(out, "warning: %s\n", *warning);
    print_table(out, tune);
    if (*tune->real.why_simulated)
        fprintf(out, "note: not checked on a GPU, because %s\n", tune->real.why_simulated);
    text_notes(out, tune->workload.catalog);
}
