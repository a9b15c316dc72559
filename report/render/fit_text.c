#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/containers.h"
#include "report/render/fit.h"
#include "report/render/text.h"

enum {
    BAR_WIDTH = 30
};

static void print_law(FILE *out, const struct fit_report *report)
{
    static const char *const terms[] = {"", " × size", " × size²"};
    fputs("  The job asks for", out);
    bool first = true;
    for (size_t power = 0; power < COUNT_OF(terms); power++) {
        double bytes = fabs(report->law[power]);
        if (bytes < 0.5)
            continue;
        fprintf(out, " %s%s%s",
                report->law[power] < 0 ? "- "
                : first                ? ""
                                       : "+ ",
                size_text((uint64_t)llround(bytes)).text, terms[power]);
        first = false;
    }
    fputs(" at its peak.\n", out);
    if (report->doubtful_bytes > report->peak_bytes / 1000)
        fprintf(out,
                "  %.1f%% of that is in requests that had no partner or no exact law in the other runs.\n",
                100.0 * (double)report->doubtful_bytes / (double)report->peak_bytes);
}

static void print_lines(FILE *out, const char *lines)
{
    for (const char *line = lines; *line;) {
        int length = (int)strcspn(line, "\n");
        fprintf(out, "      %.*s\n", length, line);
        line += length + (line[length] != '\0');
    }
}

static void print_verdict(FILE *out, const struct fit_report *report)
{
    fprintf(out, "%s\n", report->summary);
    if (report->leak.kind) {
        fprintf(out, "  %s\n", report->leak.summary);
        FOR_EACH (fix, report->leak.fixes)
            fprintf(out, "  %s %s\n", fix == report->leak.fixes ? "fix:" : " or:", *fix);
    }
    if (report->verdict == FIT_LEAKS && report->range.likely)
        fprintf(out, "  Its first steps fit up to size %" PRIu64 ".\n", report->range.likely);
    if (report->catalog)
        print_law(out, report);
    if (report->obstacle)
        fprintf(out, "  Size %" PRIu64 " %s.\n", report->next, report->obstacle);
    if (report->better) {
        fprintf(out, "  With this setting, size %" PRIu64 " is predicted to fit:\n", report->better);
        print_lines(out, report->better_lines);
    }
}

static void print_chart(FILE *out, const struct fit_report *report)
{
    fprintf(out, "\n%s", text_pool(report->catalog, report->pool).text);
    if (report->pool_limit)
        fprintf(out, ", limited to %s", size_text(report->pool_limit).text);
    else if (report->capacity)
        fprintf(out, ", on a GPU of %s", size_text(report->capacity).text);
    fprintf(out, "\n  %10s  %10s  %10s\n", "size", "requested", "reserved");
    uint64_t most = 1;
    FOR_EACH (point, report->chart)
        most = MAX(most, MAX(point->peak.reserved, point->peak.requested));
    FOR_EACH (point, report->chart) {
        fprintf(out, "  %10" PRIu64 "  %10s  %10s  ", point->size, size_text(point->peak.requested).text,
                size_text(point->peak.reserved).text);
        for (int i = 0; i < BAR_WIDTH; i++) {
            double bytes = (double)most * i / BAR_WIDTH;
            fputs(bytes < (double)point->peak.requested  ? "█"
                  : bytes < (double)point->peak.reserved ? "░"
                                                         : " ",
                  out);
        }
        fprintf(out, "  %s%s\n", point->measured ? "measured" : "predicted",
                point->fits ? "" : "; does not fit");
    }
}

static void print_shares(FILE *out, const struct fit_report *report)
{
    if (report->shares)
        fprintf(out, "\nWhat size %" PRIu64 " holds at its peak\n", report->next);
    FOR_EACH (share, report->shares) {
        fprintf(out, "  %10s  %s", size_text(share->bytes).text, share->name);
        if (share->growth && report->range.likely)
            fprintf(out, ", %s more than at size %" PRIu64, size_text(share->growth).text,
                    report->range.likely);
        fputc('\n', out);
        FOR_EACH (part, share->growth ? share->parts : NULL)
            fprintf(out, "  %10s    %10s  %s\n", "", size_text(part->bytes).text, part->name);
    }
}

void render_fit_text(FILE *out, const struct fit_report *report)
{
    print_verdict(out, report);
    if (report->catalog)
        print_chart(out, report);
    print_shares(out, report);
    FOR_EACH (sentence, report->unseen)
        fprintf(out, "%snot seen: %s\n", sentence == report->unseen ? "\n" : "", *sentence);
    FOR_EACH (sentence, report->warnings)
        fprintf(out, "warning: %s\n", *sentence);
}
