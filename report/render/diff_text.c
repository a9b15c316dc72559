#include "lib/containers.h"
#include "lib/text.h"
#include "report/render/render.h"
#include "report/render/sections.h"

enum {
    MOST_ROWS = 12, // of each aspect
    MOST_FACTS = 40,
};

static void put_figures(struct sheet *sheet, enum aspect aspect, uint64_t old, uint64_t new)
{
    sheet_cell(sheet, "%s", growth_text(aspect, (int64_t)(new - old)).text);
    sheet_cell(sheet, "%s", amount_text(aspect, old).text);
    sheet_cell(sheet, "%s", amount_text(aspect, new).text);
}

static void put_peaks(struct sheet *sheet, const struct diff *diff)
{
    sheet_heading(sheet, "Peaks");
    sheet_table(sheet, "rrrl", "change", "old", "new", "");
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (diff->old->lacks[metric] || diff->new->lacks[metric])
            continue;
        put_figures(sheet, ASPECT_OWNER, job_peak(diff->old, metric), job_peak(diff->new, metric));
        sheet_cell(sheet, "%s", metric == METRIC_OUTSIDE ? "outside pools" : metric_name(metric));
    }
    sheet_end_table(sheet);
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

static void put_changes(struct sheet *sheet, const struct change *changes)
{
    static const char *const headings[] = {[ASPECT_LINE] = "By line, at the peak",
                                           [ASPECT_OWNER] = "By owner, at the peak",
                                           [ASPECT_KIND] = "By kind of memory, each at its own peak",
                                           [ASPECT_HANDLE] = "Handles alive at once"};
    if (!changes)
        return;
    sheet_heading(sheet, "%s", headings[changes->aspect]);
    sheet_table(sheet, "rrrl", "change", "old", "new", "");
    FOR_EACH (change, changes) {
        if (!is_shown(changes, change))
            continue;
        struct figures figures = change_figures(change);
        put_figures(sheet, change->aspect, figures.old, figures.new);
        sheet_cell(sheet, "%s%s%s", change_title(change).text,
                   !change->old.name   ? ": new"
                   : !change->new.name ? ": gone"
                                       : "",
                   figures.remark);
    }
    sheet_end_table(sheet);
    if (arrlen(changes) > MOST_ROWS)
        sheet_item(sheet, "and %td smaller, which --format=json lists", arrlen(changes) - MOST_ROWS);
}

static void put_facts(struct sheet *sheet, const struct fact_change *facts)
{
    if (!facts)
        return;
    sheet_heading(sheet, "Settings and versions");
    sheet_table(sheet, "llll", "", "", "old", "new");
    for (const struct fact_change *fact = facts; fact < facts + MIN(arrlen(facts), MOST_FACTS); fact++) {
        sheet_cell(sheet, "%s", fact->kind);
        sheet_cell(sheet, "%s", fact->name);
        sheet_cell(sheet, "%s", fact->old ? fact->old : "none");
        sheet_cell(sheet, "%s", fact->new ? fact->new : "none");
    }
    sheet_end_table(sheet);
    if (arrlen(facts) > MOST_FACTS)
        sheet_item(sheet, "and %td more, which --format=json lists", arrlen(facts) - MOST_FACTS);
}

void render_diff_text(FILE *out, const struct diff *diff, bool markdown)
{
    struct sheet sheet = markdown ? (struct sheet){out, .markdown = true} : sheet_on_terminal(out);
    if (markdown)
        fputs("### GPU memory: what changed\n\n", out);
    sheet_line(&sheet, "old", "%s", diff->old->traces->path);
    sheet_line(&sheet, "new", "%s", diff->new->traces->path);
    sheet_gap(&sheet);
    sheet_line(&sheet, NULL, "%s", diff->summary);
    FOR_EACH (finding, diff->new_findings)
        sheet_line(&sheet, (*finding)->severity == SEVERITY_ERROR ? "new error" : "new warning", "%s [%s]",
                   (*finding)->summary, (*finding)->kind);
    FOR_EACH (warning, diff->warnings)
        sheet_line(&sheet, "warning", "%s", *warning);
    FOR_EACH (finding, diff->gone_findings)
        sheet_line(&sheet, "gone", "%s [%s]", (*finding)->summary, (*finding)->kind);
    FOR_EACH (note, diff->notes)
        sheet_line(&sheet, "note", "%s", *note);
    put_peaks(&sheet, diff);
    if (arrlen(diff->new->ranks) > 1)
        sheet_item(&sheet, "Those are the highest of any rank. What follows is about %s, which changed most.",
                   diff->new_rank->name);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        put_changes(&sheet, diff->changes[aspect]);
    put_facts(&sheet, diff->facts);
}
