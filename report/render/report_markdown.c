#include "lib/containers.h"
#include "report/render/render.h"
#include "report/render/sections.h"

enum {
    MOST_ROWS = 10
};

static const char *headline(const struct job *job)
{
    static const char *const verdicts[] = {[VERDICT_PASSED] = "✅ GPU memory: all checks passed",
                                           [VERDICT_FAILED] = "❌ GPU memory: a check failed",
                                           [VERDICT_UNJUDGED] =
                                               "⚠️ GPU memory: a check could not be judged"};
    if (job->checks)
        return verdicts[checks_verdict(job)];
    return job_met_error(job) ? "❌ GPU memory: the job met an error" : "GPU memory";
}

static void put_peaks(struct document *document, const struct job *job, const struct rank *rank)
{
    document_heading(document, "Peaks");
    document_table(document, "rrrr", "process", "reserved", "requested", "outside pools");
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        document_cell(document, "%s", job->lacks[metric] ? "" : size_text(rank->peaks[metric]).text);
    document_end_table(document);
}

static void put_holders(struct document *document, const struct rank *rank, enum aspect aspect,
                        const char *heading)
{
    struct change *changes = changes_between(NULL, rank, aspect);
    int rows = 0;
    FOR_EACH (change, changes) {
        if (!change->new.at_peak || rows == MOST_ROWS)
            continue;
        if (!rows++) {
            document_heading(document, "%s", heading);
            document_table(document, "rl", "held", aspect_keys[aspect].word);
        }
        document_cell(document, "%s", size_text(change->new.at_peak).text);
        document_cell(document, "%s", change_title(change).text);
    }
    if (rows)
        document_end_table(document);
    arrfree(changes);
}

void render_report_markdown(FILE *out, const struct report *report)
{
    const struct job *job = report->job;
    struct document document = {out, .markdown = true};
    fprintf(out, "### %s\n\n", headline(job));
    section_verdict(&document, report);
    const struct rank *rank = job->focus;
    if (!rank)
        return;
    put_peaks(&document, job, rank);
    put_holders(&document, rank, ASPECT_OWNER, "Owners at the peak");
    put_holders(&document, rank, ASPECT_LINE, "Lines at the peak");
    section_phases(&document, job);
}
