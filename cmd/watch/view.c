#include "cmd/watch/view.h"

#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/text.h"

enum {
    WHOLE = 1 << 16, // as a width
    FIGURE = 10,     // the columns of a size, with a gap before it
    LOWEST_CHART = 3,
    HIGHEST_CHART = 14,
    FEWEST_PARTS = 3,
    ROOMY = 32,        // the least height for gaps between all sections
    SIDE_BY_SIDE = 72, // the least width for two lists
    OLD_US = 5000000,
};

static int cells(uint64_t bytes, uint64_t of, int width)
{
    return of ? (int)((double)MIN(bytes, of) / (double)of * width + 0.5) : 0;
}

static enum ink ink_of(enum severity severity)
{
    return severity == SEVERITY_ERROR ? INK_ERROR : INK_WARNING;
}

static void draw_title(const struct watched_trace *trace)
{
    const struct glance *glance = trace->glance;
    struct line_text state = watched_state(trace);
    int64_t age_us = clock_steady_us() - trace->known_us;
    if (glance && !glance->finished && !trace->trouble.fault)
        text_append(state.text, sizeof state.text, ", %s", clock_text(glance->now_us + age_us).text);
    if (glance && !glance->finished && age_us >= OLD_US)
        text_append(state.text, sizeof state.text, ", read %s ago", clock_text(age_us).text);
    int start = MAX(canvas_width() - (int)strlen(state.text), 0);
    canvas_put(0, 0, start - 2, INK_HEADING, "%s",
               glance && *glance->command ? glance->command : "gpumem watch");
    canvas_put(0, start, WHOLE, glance && glance->exit_status > 0 ? INK_ERROR : INK_HEADING, "%s",
               state.text);
}

// Of the room that the job has: the GPU, or its pool's limit with all that lies outside the pool.
static void draw_gauge(int y, int x, int width, const struct gpu_glance *gpu)
{
    uint64_t reserved = MAX(gpu->level.reserved, gpu->level.requested), own = MAX(gpu->process, reserved);
    uint64_t room = gpu->limit ? gpu->limit + own - reserved : MAX(gpu->total, own);
    int at = canvas_fill(y, x, cells(gpu->level.requested, room, width), INK_IN_USE, GLYPH_FULL);
    at = canvas_fill(y, at, x + cells(reserved, room, width) - at, INK_RESERVED, GLYPH_DARK);
    at = canvas_fill(y, at, x + cells(own, room, width) - at, INK_OUTSIDE, GLYPH_LIGHT);
    at = canvas_fill(y, at, x + cells(own + (gpu->limit ? 0 : gpu->others), room, width) - at, INK_FAINT,
                     GLYPH_LIGHT);
    canvas_fill(y, at, x + width - at, INK_FAINT, GLYPH_DOT);
}

static void draw_row(int y, int name_width, int gauge_width, const struct watched_row *row, bool marked)
{
    const struct gpu_glance *gpu = row->gpu;
    canvas_put(y, 0, name_width, marked ? INK_CHOSEN : INK_PLAIN, "%s%-*s", marked ? ">" : " ", name_width,
               row->name);
    int x = name_width;
    if (gpu) {
        uint64_t figures[] = {gpu->level.requested, gpu->level.reserved, gpu->process};
        for (size_t i = 0; i < COUNT_OF(figures); i++, x += FIGURE)
            canvas_put(y, x, FIGURE, INK_PLAIN, "%*s", FIGURE,
                       figures[i] || !i ? size_text(figures[i]).text : "");
        draw_gauge(y, x + 2, gauge_width, gpu);
        x += gauge_width ? gauge_width + 2 : 0;
    }
    if (gpu && gpu->finding_count)
        canvas_put(y, x + 2, WHOLE, ink_of(gpu->findings->severity), "%s", gpu->findings->kind);
    else if (gpu && gpu->unsettled)
        canvas_put(y, x + 2, WHOLE, INK_WARNING, "just failed");
    else
        canvas_put(y, x + 2, WHOLE, INK_FAINT, "%s", watched_state(row->trace).text);
}

static int draw_rows(int y, const struct watched *watched, int chosen)
{
    int count = (int)arrlen(watched->rows), shown = MIN(count, MAX(canvas_height() / 3, 1)), name_width = 0;
    FOR_EACH (row, watched->rows)
        name_width = MAX(name_width, MIN((int)strlen(row->name) + 1, canvas_width() / 3));
    int gauge_width = MIN(canvas_width() - name_width - 3 * FIGURE - 25, 60);
    gauge_width = gauge_width < 6 ? 0 : gauge_width;
    int x = canvas_put(y, name_width, WHOLE, INK_IN_USE, "%*s", FIGURE, "in use");
    x = canvas_put(y, x, WHOLE, INK_RESERVED, "%*s", FIGURE, "reserved");
    x = canvas_put(y, x, WHOLE, INK_OUTSIDE, "%*s", FIGURE, "process");
    const struct gpu_glance *gpu = watched->rows[chosen].gpu;
    if (gpu && (gpu->limit || gpu->total))
        canvas_put(y, x + 2, WHOLE, INK_FAINT, gpu->limit ? "pool limit %s" : "of %s",
                   size_text(gpu->limit ? gpu->limit : gpu->total).text);
    int first = MIN(MAX(chosen - shown / 2, 0), count - shown);
    for (int i = first; i < first + shown; i++)
        draw_row(++y, name_width, gauge_width, &watched->rows[i], count > 1 && i == chosen);
    return y + 1;
}

static int draw_findings(int y, const struct gpu_glance *gpu)
{
    for (int i = 0; i < gpu->finding_count; i++) {
        const struct glance_finding *finding = &gpu->findings[i];
        char text[GLANCE_SENTENCE + sizeof finding->kind + 4] = "";
        text_append(text, sizeof text, "%s [%s]", finding->summary, finding->kind);
        y += !i;
        y = canvas_wrap(
            y, canvas_put(y, 0, WHOLE, ink_of(finding->severity), "%s: ", severity_name(finding->severity)),
            2, text);
        int x = *finding->fixes[0] ? canvas_put(y, 2, WHOLE, INK_HEADING, "fix: ") : 0;
        y = canvas_wrap(y, x, x, finding->fixes[0]);
    }
    return y;
}

static int draw_growths(int y, const struct gpu_glance *gpu)
{
    if (gpu->growth_count)
        canvas_put(y++, 0, WHOLE, INK_HEADING, *gpu->moment ? "Lines that grew" : "Lines that grow");
    for (int i = 0; i < gpu->growth_count; i++) {
        canvas_put(y, 0, FIGURE, INK_PLAIN, "%*s", FIGURE, size_text(gpu->growths[i].bytes).text);
        y = canvas_wrap(y, FIGURE + 2, FIGURE + 2, gpu->growths[i].text);
    }
    return y;
}

static void draw_column(int bottom, int x, int height, struct level level, uint64_t top)
{
    int eighths = MAX(cells(level.requested, top, height * GLYPH_FULL), level.requested > 0);
    for (int row = 0; row < height; row++, eighths -= GLYPH_FULL) {
        // A cell that is partly in use would leave a gap beneath what is reserved.
        bool covered = row + 1 < cells(level.reserved, top, height);
        if (eighths > (covered ? GLYPH_FULL / 2 : 0))
            canvas_fill(bottom - row, x, 1, INK_IN_USE, covered ? GLYPH_FULL : MIN(eighths, GLYPH_FULL));
        else if (row < cells(level.reserved, top, height))
            canvas_fill(bottom - row, x, 1, INK_RESERVED, GLYPH_DARK);
    }
}

static int draw_timeline(int y, int height, const struct gpu_glance *gpu)
{
    int left = FIGURE + 2, width = canvas_width() - left;
    uint64_t top = 0;
    for (int i = 0; i < GLANCE_MOMENTS; i++)
        top = MAX(top, MAX(gpu->timeline[i].requested, gpu->timeline[i].reserved));
    canvas_put(y, 0, WHOLE, INK_HEADING, "Timeline");
    canvas_put(y + 1, 0, FIGURE, INK_FAINT, "%*s", FIGURE, size_text(top).text);
    canvas_put(y + height, 0, FIGURE, INK_FAINT, "%*s", FIGURE, "0");
    for (int column = 0; column < width; column++) {
        struct level high = gpu->timeline[column * GLANCE_MOMENTS / width];
        for (int i = column * GLANCE_MOMENTS / width; i < (column + 1) * GLANCE_MOMENTS / width; i++)
            high = level_higher(high, gpu->timeline[i]);
        draw_column(y + height, left + column, height, high, top);
    }
    struct short_text end = clock_text(gpu->to_us);
    canvas_put(y + height + 1, left, WHOLE, INK_FAINT, "%s", clock_text(gpu->from_us).text);
    canvas_put(y + height + 1, MAX(canvas_width() - (int)strlen(end.text), 0), WHOLE, INK_FAINT, "%s",
               end.text);
    return y + height + 2;
}

static int draw_parts(int y, int x, int width, const char *title, const struct gpu_glance *gpu,
                      const struct glance_parts *parts)
{
    if (!parts->count)
        return y;
    // The timeline needs its lines too.
    int count = MIN(parts->count, MAX(canvas_height() - y - LOWEST_CHART - 3, FEWEST_PARTS)), name_width = 0;
    for (int i = 0; i < count; i++)
        name_width = MAX(name_width, (int)strlen(parts->all[i].name));
    int bar_width = MIN(width - FIGURE - name_width - 4, 30);
    canvas_put(y++, x, width, INK_HEADING, "%s%s%s", title, *gpu->moment ? ", at the " : "", gpu->moment);
    for (int i = 0; i < count; i++, y++) {
        const struct glance_part *part = &parts->all[i];
        int end = canvas_put(y, x, width, INK_PLAIN, "%*s  %-*s ", FIGURE, size_text(part->bytes).text,
                             name_width, part->name);
        canvas_fill(y, end, cells(part->bytes, parts->all->bytes, bar_width), INK_FAINT, GLYPH_FULL);
    }
    return y;
}

static int draw_lists(int y, const struct gpu_glance *gpu)
{
    bool beside = canvas_width() >= SIDE_BY_SIDE && gpu->owners.count;
    int width = beside ? canvas_width() / 2 : canvas_width();
    int end = draw_parts(y, 0, width, "By owner", gpu, &gpu->owners);
    int other_end = draw_parts(beside ? y : end, beside ? width : 0, width, "By role", gpu, &gpu->roles);
    return MAX(end, other_end);
}

// The timeline comes last, since it takes the lines that the rest leaves.
static int draw_details(int y, const struct watched_row *row)
{
    if (row->trace->trouble.fault)
        y = canvas_wrap(y + 1, 0, 0, row->trace->trouble.message);
    if (!row->gpu)
        return canvas_wrap(y + 1, 0, 0,
                           !row->trace->glance            ? ""
                           : row->trace->glance->finished ? "The command used no GPU."
                                                          : "The command has used no GPU yet.");
    int gap = canvas_height() >= ROOMY;
    y = draw_findings(y, row->gpu) + 1;
    y = draw_growths(y, row->gpu) + (row->gpu->growth_count ? gap : 0);
    y = draw_lists(y, row->gpu) + gap;
    return draw_timeline(y, MIN(MAX(canvas_height() - y - 2, LOWEST_CHART), HIGHEST_CHART), row->gpu);
}

static int urgency(const struct watched_row *row)
{
    const struct glance *glance = row->trace->glance;
    if (!row->gpu || !row->gpu->finding_count)
        return row->gpu != NULL;
    return row->gpu->findings->severity != SEVERITY_ERROR
               ? 2
               : 3 + (row->gpu == &glance->gpus[glance->first_gpu]);
}

void view_press(struct view *view, enum key key)
{
    view->chose |= key == PRESSED_UP || key == PRESSED_DOWN;
    view->chosen += (key == PRESSED_DOWN) - (key == PRESSED_UP);
    view->top += ((key == PRESSED_PAGE_DOWN) - (key == PRESSED_PAGE_UP)) * MAX(canvas_height() / 2, 1);
}

void view_draw(struct view *view, const struct watched *watched)
{
    int count = (int)arrlen(watched->rows);
    if (!count)
        return;
    view->chosen = (view->chosen + count) % count;
    for (int i = 0; !view->chose && i < count; i++)
        view->chosen = urgency(&watched->rows[i]) > urgency(&watched->rows[view->chosen]) ? i : view->chosen;
    const struct watched_row *row = &watched->rows[view->chosen];
    canvas_clear();
    draw_title(row->trace);
    int length = draw_details(draw_rows(1, watched, view->chosen), row);
    view->top = MAX(MIN(view->top, length - canvas_height()), 0);
    char footer[160] = " q quit";
    if (count > 1)
        text_append(footer, sizeof footer, "   up/down choose (%d of %d)", view->chosen + 1, count);
    if (length > canvas_height())
        text_append(footer, sizeof footer, "   PgUp/PgDn scroll");
    if (watched_all_ended(watched))
        text_append(footer, sizeof footer, "   The job has ended.");
    canvas_show(view->top, footer);
}
