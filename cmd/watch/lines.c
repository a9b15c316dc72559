#include "cmd/watch/lines.h"

#include <stdio.h>
#include <time.h>

#include "lib/containers.h"

static void print_start(const struct watched_row *row)
{
    char now[16] = "";
    struct tm parts;
    if (localtime_r(&(time_t){time(NULL)}, &parts))
        strftime(now, sizeof now, "%H:%M:%S", &parts);
    printf("%s %s: ", now, row->name);
}

static void print_figures(const struct gpu_glance *gpu)
{
    printf("; %s%s%s%s in use, %s reserved", *gpu->moment ? "at the " : "", gpu->moment,
           *gpu->moment ? ", " : "", size_text(gpu->level.requested).text,
           size_text(gpu->level.reserved).text);
    if (gpu->process)
        printf(", %s in all of %s", size_text(gpu->process).text, size_text(gpu->total).text);
    if (gpu->growth_count && !*gpu->moment)
        printf("; growing at %s", gpu->growths->text);
}

void watch_lines_print_rows(const struct watched *watched)
{
    FOR_EACH (row, watched->rows) {
        print_start(row);
        fputs(watched_state(row->trace).text, stdout);
        if (row->gpu)
            print_figures(row->gpu);
        else if (row->trace->glance)
            fputs(row->trace->glance->finished ? "; it used no GPU" : "; it has used no GPU yet", stdout);
        putchar('\n');
    }
}

void watch_lines_print_findings(struct watch_lines *lines, const struct watched *watched)
{
    if (!lines->told)
        sh_new_arena(lines->told);
    FOR_EACH (row, watched->rows) {
        for (int i = 0; row->gpu && i < row->gpu->finding_count; i++) {
            const struct glance_finding *finding = &row->gpu->findings[i];
            char *key = heap_format("%s %td %d %s %d", row->trace->path, row->gpu - row->trace->glance->gpus,
                                    finding->severity, finding->kind, finding->line);
            bool is_new = !shget(lines->told, key);
            shput(lines->told, key, true);
            free(key);
            if (!is_new)
                continue;
            print_start(row);
            printf("%s: %s [%s]\n", severity_name(finding->severity), finding->summary, finding->kind);
            if (*finding->fixes[0])
                printf("  fix: %s\n", finding->fixes[0]);
        }
    }
}

void watch_lines_free(struct watch_lines *lines)
{
    shfree(lines->told);
}
