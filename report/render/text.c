#include "report/render/text.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

struct line_text text_pool(const struct catalog *catalog, row_id id)
{
    const struct pool *pool = &catalog->pools[id];
    const struct gpu *gpu = &catalog->gpus[pool->gpu];
    const struct process *process = &catalog->processes[gpu->process];
    struct line_text name = {""};
    text_append(name.text, sizeof name.text, "%s on GPU %d", pool_title(pool), gpu->ordinal);
    if (gpu->name)
        text_append(name.text, sizeof name.text, gpu->uuid ? " (%s, %.12s)" : " (%s)", gpu->name, gpu->uuid);
    if (process->rank >= 0)
        text_append(name.text, sizeof name.text, ", rank %d", process->rank);
    else if (arrlen(catalog->processes) > 2)
        text_append(name.text, sizeof name.text, ", process %d", process->pid);
    return name;
}

void text_notes(FILE *out, const struct catalog *catalog)
{
    if (!catalog->run.finished)
        fputs("warning: the trace is incomplete: its recording is still running, or was killed\n", out);
    FOR_EACH (process, catalog->processes)
        if (process->lost_events)
            fprintf(out, "warning: the trace is incomplete: process %d lost %s events\n", process->pid,
                    count_text(process->lost_events).text);
    for (row_id id = 1; id < arrlen(catalog->notes); id++)
        if (!catalog_note_repeats(catalog, id))
            fprintf(out, "%s: %s\n", catalog->notes[id].gap ? "warning" : "note", catalog->notes[id].text);
}
