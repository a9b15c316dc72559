#include "report/findings/stack.h"

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/lines.h"

enum {
    OUTER_FRAMES = 2,
    INNER_FRAMES = 4,
};

// Of a package's frames, decorators say nothing, and one frame is enough for a run of calls within a file.
static bool worth_showing(const struct frame *frame, const struct frame *callee)
{
    static const char *const decorators[] = {"wrap", "decorat", "__call__", NULL};
    return frame_is_users(frame) ||
           (!frame_is_runtime(frame) && frame->file && !text_has_any(frame->function, decorators) &&
            !text_equal(frame->file, callee->file));
}

// Innermost first.
static row_id *frames_to_show(const struct catalog *catalog, const struct site *site)
{
    row_id *shown = NULL, last = 0, explaining = frame_explaining(catalog, site);
    for (row_id stack = site_stack(site); stack; stack = catalog->stacks[stack].caller) {
        row_id id = catalog->stacks[stack].frame;
        if (id != last && (id == site->line || id == explaining ||
                           worth_showing(&catalog->frames[id], &catalog->frames[last]))) {
            arrput(shown, id);
            last = id;
        }
    }
    return shown;
}

void say_stack(const struct catalog *catalog, const struct site *site, const char *heading,
               struct finding *finding)
{
    row_id *frames = frames_to_show(catalog, site);
    ptrdiff_t count = arrlen(frames) > 1 ? arrlen(frames) : 0, skipped = 0;
    char list[2048] = "";
    for (ptrdiff_t i = count - 1; i >= 0; i--) {
        if (count > OUTER_FRAMES + INNER_FRAMES + 1 && i >= INNER_FRAMES && i < count - OUTER_FRAMES &&
            frames[i] != site->line) {
            skipped++;
            continue;
        }
        const char *function = catalog->frames[frames[i]].function;
        text_append(list, sizeof list, "%s%s%s%s%.100s", *list ? " > " : "", skipped ? "... > " : "",
                    line_text(catalog, frames[i], false).text, function ? " in " : "",
                    function ? function : "");
        skipped = 0;
    }
    if (count)
        FINDING_SAY(finding->evidence, "%s%s %s.", heading,
                    site->forward_stack ? " the backward pass of" : "", list);
    arrfree(frames);
}
