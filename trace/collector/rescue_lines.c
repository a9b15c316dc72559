#include "trace/collector/rescue_lines.h"

#include "lib/containers.h"
#include "trace/model/rescue_text.h"

enum {
    MOST_LINES = 100
};

void rescue_lines_add(struct rescue_lines *lines, const struct catalog *catalog, const struct event *rescue)
{
    if (!event_is_rescue(rescue))
        return;
    if (++lines->count <= MOST_LINES)
        arrput(lines->waiting, heap_format("rescued %s: %s", rescue_subject(catalog, rescue).text,
                                           rescue_means(rescue).text));
    else if (lines->count == MOST_LINES + 1)
        arrput(lines->waiting, heap_copy("further rescues are only in the trace"));
}

char *rescue_lines_next(struct rescue_lines *lines)
{
    char *line = arrlen(lines->waiting) ? lines->waiting[0] : NULL;
    if (line)
        arrdel(lines->waiting, 0);
    return line;
}

void rescue_lines_free(struct rescue_lines *lines)
{
    FOR_EACH (line, lines->waiting)
        free(*line);
    arrfree(lines->waiting);
}
