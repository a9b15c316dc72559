#include "lib/containers.h"
#include "lib/text.h"
#include "report/render/render.h"
#include "report/render/sections.h"

enum {
    MOST_ROWS = 12, // of each aspect
    MOST_FACTS = 40,
};

static void put_figures(struct document *document, enum aspect aspect, uint64_t old, uint64_t new)
{
    document_cell(document, "%s", growth_text(aspect, (int64_t)(new - old)).text);
    document_cell(document, "%s", amount_text(aspect, old).text);
    document_cell(document, "%s", amount_text(aspect, new).text);
}

static void put_peaks(struct document *document, const struct diff *diff)
{
    document_heading(document, "Peaks");
    document_table(document, "rrrl", "change", "old", "new", "");
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (diff->old->lacks[metric] || diff->new->lacks[metric])
            continue;
        put_figures(document, ASPECT_OWNER, job_peak(diff->old, metric), job_peak(diff->new, metric));
        document_cell(document, "%s", metric == METRIC_OUTSIDE ? "outside pools" : metric_name(metric));
    }
    document_end_table(document);
}

// Whether it is among the largest, up or down.
static bool is_shown(const struct change *changes, const struct change *change)
{
    int larger = 0;
    FOR_EACH (other, changes) {
        int order = COMPARE(llabs(change_growth(other)), llabs(change_growth(change)));
        larger += order > 0 || (!order && other < change);
    }
    return larger < MOST_ROWS;
}

static void put_changes(struct document *document, const struct change *changes)
{
    static const char *const headings[] = {
        [ASPECT_LINE] = "By line, at the peak",     [ASPECT_FRAME] = "By frame, at the peak",
        [ASPECT_OWNER] = "By owner, at the peak",   [ASPECT_KIND] = "By kind of memory, each at its own peak",
        [ASPECT_HANDLE] = "Handles alive at once",  [ASPECT_ROLE] = "By role, at the peak",
        [ASPECT_MODULE] = "By module, at the peak", [ASPECT_OPERATOR] = "By operator, at the peak"};
    if (!changes)
        return;
    document_heading(document, "%s", headings[changes->aspect]);
    document_table(document, "rrrl", "change", "old", "new", "");
    FOR_EACH (change, changes) {
        if (!is_shown(changes, change))
            continue;
        struct figures figures = change_figures(change);
        put_figures(document, change->aspect, figures.old, figures.new);
        document_cell(document, "%s%s%s", change_title(change).text,
                      !change->old.name   ? ": new"
                      : !change->new.name ? ": gone"
                                          : "",
                      figures.remark);
    }
    document_end_table(document);
    if (arrlen(changes) > MOST_ROWS)
        document_item(document, "and %td smaller, which --format=json lists", arrlen(changes) - MOST_ROWS);
}

static void put_facts(struct document *document, const struct fact_change *facts)
{
    if (!facts)
        return;
    document_heading(document, "Settings and versions");
    document_table(document, "llll", "", "", "old", "new");
    for (const struct fact_change *fact = facts; fact < facts + MIN(arrlen(facts), MOST_FACTS); fact++) {
        document_cell(document, "%s", fact->kind);
        document_cell(document, "%s", fact->name);
        document_cell(document, "%s", fact->old ? fact->old : "none");
        document_cell(document, "%s", fact->new ? fact->new : "none");
    }
    document_end_table(document);
    if (arrlen(facts) > MOST_FACTS)
        document_item(document, "and %td more, which --format=json lists", arrlen(facts) - MOST_FACTS);
}

void render_diff_text(FILE *out, const struct diff *diff, bool markdown)
{
    struct document document =
        markdown ? (struct document){out, .markdown = true} : document_on_terminal(out);
    if (markdown)
        fputs("### GPU memory: what changed\n\n", out);
    document_line(&document, "old", "%s", diff->old->traces->path);
    document_line(&document, "new", "%s", diff->new->traces->path);
    document_gap(&document);
    document_line(&document, NULL, "%s", diff->summary);
    FOR_EACH (finding, diff->new_findings)
        document_line(&document, (*finding)->severity == SEVERITY_ERROR ? "new error" : "new warning",
                      "%s [%s]", (*finding)->summary, (*finding)->kind);
    FOR_EACH (warning, diff->warnings)
        document_line(&document, "warning", "%s", *warning);
    FOR_EACH (finding, diff->gone_findings)
        document_line(&document, "gone", "%s [%s]", (*finding)->summary, (*finding)->kind);
    FOR_EACH (note, diff->notes)
        document_line(&document, "note", "%s", *note);
    put_peaks(&document, diff);
    if (arrlen(diff->new->ranks) > 1)
        document_item(&document,
                      "Those are the highest of any rank. What follows is about %s, which changed most.",
                      diff->new_rank->name);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        if (diff_shows(diff, aspect))
            put_changes(&document, diff->changes[aspect]);
    put_facts(&document, diff->facts);
}
