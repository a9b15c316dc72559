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

static void put_peaks(struct sheet *sheet, const struct job *job, const struct rank *rank)
{
    sheet_heading(sheet, "Peaks");
    sheet_table(sheet, "rrrr", "process", "reserved", "requested", "outside pools");
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        sheet_cell(sheet, "%s", job->lacks[metric] ? "" : size_text(rank->peaks[metric]).text);
    sheet_end_table(sheet);
}

static void put_holders(struct sheet *sheet, const struct rank *rank, enum aspect aspect, const char *heading)
{
    struct change *changes = changes_between(NULL, rank, aspect);
    int rows = 0;
    FOR_EACH (change, changes) {
        if (!change->new.at_peak || rows == MOST_ROWS)
            continue;
        if (!rows++) {
            sheet_heading(sheet, "%s", heading);
            sheet_table(sheet, "rl", "held", aspect_keys[aspect].word);
        }
        sheet_cell(sheet, "%s", size_text(change->new.at_peak).text);
        sheet_cell(sheet, "%s", change_title(change).text);
    }
    if (rows)
        sheet_end_table(sheet);
    arrfree(changes);
}

void render_report_markdown(FILE *out, const struct report *report)
{
    const struct job *job = report->job;
    struct sheet sheet = {out, .markdown = true};
    fprintf(out, "### %s\n\n", headline(job));
    section_verdict(&sheet, report);
    const struct rank *rank = job->focus;
    if (!rank)
        return;
    put_peaks(&sheet, job, rank);
    put_holders(&sheet, rank, ASPECT_OWNER, "Owners at the peak");
    put_holders(&sheet, rank, ASPECT_LINE, "Lines at the peak");
    section_phases(&sheet, job);
}
