#include "lib/containers.h"
#include "report/render/render.h"
#include "report/render/sections.h"
#include "report/render/tests.h"
#include "report/render/text.h"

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

void render_report_markdown(FILE *out, const struct report *report, enum aspect by)
{
    const struct job *job = report->job;
    struct document document = {out, .markdown = true};
    fprintf(out, "### %s\n\n", headline(job));
    section_verdict(&document, report);
    const struct rank *rank = job->focus;
    if (!rank)
        return;
    section_tests(&document, job);
    section_contents(&document, report);
    put_peaks(&document, job, rank);
    FOR_EACH (pool, report->pools)
        if (pool->contents.gpu == report->first_gpu && pool->contents.inferred && !pool->contents.of_ggml)
            document_line(&document, "roles", "%s", text_inferred_roles(report, &pool->contents).text);
    section_holders(&document, rank, ASPECT_OWNER);
    section_holders(&document, rank, by);
    section_phases(&document, job);
}
