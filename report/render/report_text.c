#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/render/render.h"
#include "report/render/sections.h"
#include "report/render/steps.h"
#include "report/render/tests.h"
#include "report/render/text.h"

enum {
    MOST_LINES = 6,
    TIMELINE_COLUMNS = 56,
};

static double share(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void print_allocator(FILE *out, const struct pool *pool)
{
    fprintf(out, "  allocator  %s", pool->strategy);
    if (pool_framework(pool)->mapping_strategy)
        fputs(text_equal(pool->strategy, "expandable") ? " (in effect: its segments come from cuMemMap)"
                                                       : " (its segments come from cuMemAlloc)",
              out);
    if (pool->settings)
        fprintf(out, ", set to %s", pool->settings);
    if (pool->limit)
        fprintf(out, ", limited to %s", size_text(pool->limit).text);
    fputc('\n', out);
}

static void print_level(FILE *out, const struct pool_report *report, const struct pool *pool, bool reserved)
{
    static const char *const bars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    fprintf(out, "  %-9s  %9s at peak",
            reserved       ? "reserved"
            : pool->opaque ? "in use"
                           : "requested",
            size_text(reserved ? pool->peak.reserved : pool->peak.requested).text);
    for (int i = 0; report->timeline.changes > 1 && i < TIMELINE_COLUMNS; i++) {
        struct level level = timeline_column(&report->timeline, i, TIMELINE_COLUMNS).high;
        uint64_t bytes = reserved ? level.reserved : level.requested;
        double height =
            MIN(share(bytes, MAX(pool->peak.reserved, pool->peak.requested)), 100) * 8 / 100 + 0.5;
        fprintf(out, "%s%s", i ? "" : "  ", bars[bytes ? MAX((int)height, 1) : 0]);
    }
    fputc('\n', out);
}

static void print_holders(FILE *out, const struct catalog *catalog, const struct pool_report *report)
{
    uint64_t total = catalog->pools[report->pool].peak.requested, rest = 0;
    if (arrlen(report->at_peak) == 1 && !report->at_peak->line && !report->at_peak->backward) {
        fputs("\nThe trace has no stacks, so it cannot say which lines hold the memory.\n", out);
        return;
    }
    // One more takes no more room than to say that there is one more.
    ptrdiff_t shown = MOST_LINES + (arrlen(report->at_peak) == MOST_LINES + 1);
    bool splits = false;
    if (report->at_peak)
        fputs("\nHeld at the peak\n", out);
    FOR_EACH (holder, report->at_peak) {
        if (holder - report->at_peak >= shown) {
            rest += holder->holding.bytes;
            continue;
        }
        const struct frame *frame = &catalog->frames[holder->line];
        const char *function = frame_is_only_a_name(frame) ? NULL : frame->function;
        fprintf(out, "  %9s %3.0f%% %7s×  %s%s%s", size_text(holder->holding.bytes).text,
                share(holder->holding.bytes, total), count_text(holder->holding.count).text,
                line_text(catalog, holder->line, holder->backward).text, function ? "  in " : "",
                function ? function : "");
        bool part = holder->frame && holder->frame_bytes < holder->holding.bytes;
        if (holder->frame)
            fprintf(out, "  (%s%sin %s)", part ? size_text(holder->frame_bytes).text : "", part ? " " : "",
                    line_text(catalog, holder->frame, false).text);
        fputc('\n', out);
        splits |= part;
    }
    if (rest)
        fprintf(out, "  %9s %3.0f%%           %td more lines\n", size_text(rest).text, share(rest, total),
                arrlen(report->at_peak) - shown);
    if (splits)
        fputs("  --by=frame splits these by the library frames that explain them.\n", out);
}

static void print_pool(FILE *out, const struct report *whole, const struct pool_report *report,
                       enum aspect by)
{
    const struct catalog *catalog = whole->catalog;
    const struct pool *pool = &catalog->pools[report->pool];
    if (!pool->peak.reserved && !pool->peak.requested)
        return;
    fprintf(out, "\n%s\n", text_pool(catalog, report->pool).text);
    if (pool_shows_segments(pool))
        print_allocator(out, pool);
    if (pool->opaque)
        fputs("  requests   not seen: the pool is opaque\n", out);
    else if (pool->requests)
        fprintf(out, "  requests   %s in %.2f s\n", count_text(pool->requests).text,
                (double)(report->timeline.end_us - report->timeline.bins->time_us) / 1e6);
    if (pool_shows_segments(pool))
        print_level(out, report, pool, true);
    else
        fputs("  reserved   unknown\n", out);
    if (!pool->opaque || pool->peak.requested)
        print_level(out, report, pool, false);
    if (report->waiting)
        fprintf(out, "  waiting    %9s of that was freed, and waited for another stream\n",
                size_text(report->waiting).text);
    if (!pool->opaque && report->own_peak)
        fprintf(out, "  in use     %9s at peak by its own count, with each block's unsplit tail\n",
                size_text(report->own_peak).text);
    if (report->contents.inferred && !report->contents.of_ggml)
        fprintf(out, "  roles      %s\n", text_inferred_roles(whole, &report->contents).text);
    if (by == ASPECT_LINE)
        print_holders(out, catalog, report);
}

void render_checks_text(FILE *out, const struct job *job)
{
    struct document document = document_on_terminal(out);
    section_checks(&document, job);
}

void render_report_text(FILE *out, const struct report *report, enum aspect by)
{
    struct document document = document_on_terminal(out);
    section_verdict(&document, report);
    section_failures(&document, report->catalog, &report->gpus[report->first_gpu]);
    section_tests(&document, report->job);
    section_contents(&document, report);
    text_ledger(out, report->catalog, &report->gpus[report->first_gpu]);
    FOR_EACH (pool, report->pools)
        if (report->catalog->pools[pool->pool].gpu == report->first_gpu)
            print_pool(out, report, pool, by);
    if (by != ASPECT_LINE && report->job->focus)
        section_holders(&document, report->job->focus, by);
    section_loops(&document, report->catalog, &report->gpus[report->first_gpu]);
    section_phases(&document, report->job);
}
