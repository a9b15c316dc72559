#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/render/render.h"
#include "report/render/text.h"

enum {
    MOST_LINES = 6,
    MOST_OTHER_POOLS = 8,
    TIMELINE_COLUMNS = 56,
};

static double share(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void print_heading(FILE *out, const struct report *report)
{
    const struct run *run = &report->catalog->run;
    bool recorded = text_equal(run->source, SOURCE_RECORDING);
    fprintf(out, "%s %.200s", recorded ? "recorded:" : "imported:", run->command ? run->command : "");
    if (run->exit_status > 0)
        fprintf(out, "  (exit status %d)", run->exit_status);
    fputc('\n', out);
    text_notes(out, report->catalog);
}

static void print_allocator(FILE *out, const struct pool *pool)
{
    fprintf(out, "  allocator  %s", pool->strategy);
    if (text_equal(pool->name, POOL_PYTORCH))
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
    fprintf(out, "  %-9s  %9s at peak  ", reserved ? "reserved" : "requested",
            size_text(reserved ? pool->peak.reserved : pool->peak.requested).text);
    for (int i = 0; i < TIMELINE_COLUMNS; i++) {
        struct level level = timeline_column(&report->timeline, i, TIMELINE_COLUMNS).high;
        uint64_t bytes = reserved ? level.reserved : level.requested;
        double height = MIN(share(bytes, pool->peak.reserved), 100) * 8 / 100 + 0.5;
        fputs(bars[bytes ? MAX((int)height, 1) : 0], out);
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
    if (report->at_peak)
        fputs("\nHeld at the peak\n", out);
    FOR_EACH (holder, report->at_peak) {
        if (holder - report->at_peak >= MOST_LINES) {
            rest += holder->holding.bytes;
            continue;
        }
        const char *function = catalog->frames[holder->line].function;
        fprintf(out, "  %9s %3.0f%% %7s×  %s%s%s\n", size_text(holder->holding.bytes).text,
                share(holder->holding.bytes, total), count_text(holder->holding.count).text,
                line_text(catalog, holder->line, holder->backward).text, function ? "  in " : "",
                function ? function : "");
    }
    if (rest)
        fprintf(out, "  %9s %3.0f%%           %td more lines\n", size_text(rest).text, share(rest, total),
                arrlen(report->at_peak) - MOST_LINES);
}

static void print_pool(FILE *out, const struct catalog *catalog, const struct pool_report *report)
{
    const struct pool *pool = &catalog->pools[report->pool];
    fprintf(out, "\n%s\n", text_pool(catalog, report->pool).text);
    print_allocator(out, pool);
    fprintf(out, "  requests   %s in %.2f s\n", count_text(pool->requests).text,
            (double)(report->timeline.end_us - report->timeline.bins->time_us) / 1e6);
    print_level(out, report, pool, true);
    print_level(out, report, pool, false);
    print_holders(out, catalog, report);
}

static void print_other_pools(FILE *out, const struct report *report)
{
    if (arrlen(report->pools) > 1)
        fputs("\n   reserved  requested   requests\n", out);
    for (ptrdiff_t i = 1; i < MIN(arrlen(report->pools), MOST_OTHER_POOLS + 1); i++) {
        const struct pool *pool = &report->catalog->pools[report->pools[i].pool];
        fprintf(out, "  %9s  %9s  %9s  %s%s\n", size_text(pool->peak.reserved).text,
                size_text(pool->peak.requested).text, count_text(pool->requests).text,
                text_pool(report->catalog, report->pools[i].pool).text,
                pool->failures ? ": ran out of memory" : "");
    }
    if (arrlen(report->pools) > MOST_OTHER_POOLS + 1)
        fprintf(out, "  and %td more, which --format=json lists\n",
                arrlen(report->pools) - MOST_OTHER_POOLS - 1);
}

static void print_sentences(FILE *out, const char *first, const char *later, char *const *sentences)
{
    FOR_EACH (sentence, sentences)
        fprintf(out, "  %s%s\n", sentence == sentences ? first : later, *sentence);
}

// Ranks often share their troubles, so each kind is told for the first GPU that has it.
static void print_findings(FILE *out, const struct report *report)
{
    const struct catalog *catalog = report->catalog;
    FOR_EACH (finding, report->findings) {
        int elsewhere = 0;
        bool told = false;
        FOR_EACH (other, report->findings) {
            bool alike = other->gpu != finding->gpu && other->severity == finding->severity &&
                         other->line == finding->line && text_equal(other->kind, finding->kind);
            told |= alike && other < finding;
            elsewhere += alike;
        }
        if (told)
            continue;
        fprintf(out, "%s: %s [%s]\n", severity_name(finding->severity), finding->summary, finding->kind);
        if (arrlen(catalog->gpus) > 2)
            fprintf(out, "  On GPU %d of rank %d%s.\n", catalog->gpus[finding->gpu].ordinal,
                    replay_rank_of(catalog, catalog->gpus[finding->gpu].process),
                    elsewhere ? ", and on others" : "");
        if (finding->severity != SEVERITY_NOTE || text_equal(finding->kind, "unfreed"))
            print_sentences(out, "", "", finding->evidence);
        if (finding->severity != SEVERITY_NOTE) {
            print_sentences(out, "fix: ", " or: ", finding->fixes);
            print_sentences(out, "try: ", " or: ", finding->trials);
        }
    }
    if (!report->findings && report->first_gpu)
        fputs("No failure or avoidable waste was found.\n", out);
}

void render_report_text(FILE *out, const struct report *report)
{
    print_heading(out, report);
    print_findings(out, report);
    text_ledger(out, report->catalog, &report->gpus[report->first_gpu]);
    if (report->pools)
        print_pool(out, report->catalog, report->pools);
    else
        fputs(arrlen(report->catalog->processes) > 1 ? "\nThe program made no GPU allocations.\n"
                                                     : "\nThe command never used CUDA.\n",
              out);
    print_other_pools(out, report);
}
