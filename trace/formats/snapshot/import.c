#include "trace/formats/snapshot/snapshot.h"

#include <stdio.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/import.h"

struct describer {
    struct frame_reader frames;
    bool has_frames;
};

static void describe(void *context, const struct entry *entry, struct site *site)
{
    struct describer *describer = context;
    frames_read(&describer->frames, entry->frames, site);
    // In a Python program, the thread with no Python frames is autograd's.
    site->backward |= site->kind == KIND_REQUEST && !site->restored && describer->has_frames &&
                      !pickle_length(entry->frames);
}

static bool write_snapshot(struct snapshot *snapshot, struct writer *writer, struct error *error)
{
    FOR_EACH (history, snapshot->histories) {
        if (arrlen(history->segments) && !arrlen(history->entries))
            writer_note(writer, HISTORY_PROCESS, false,
                        "GPU %d has no history in the snapshot, so its figures are those of that one moment",
                        history->device);
        history_mend_and_rewind(history, writer);
    }
    struct describer describer = {{writer}, snapshot->has_frames};
    bool ok =
        histories_write(snapshot->histories, (struct process){.rank = -1},
                        &(struct history_source){describe, &describer, snapshot->settings}, writer, error);
    hmfree(describer.frames.steps);
    hmfree(describer.frames.known);
    return ok;
}

bool snapshot_import(struct input *input, struct writer *writer, struct error *error)
{
    struct snapshot_file file = {0};
    bool ok = snapshot_file_read(input, &file, error);
    if (ok && *file.remark)
        writer_note(writer, HISTORY_PROCESS, file.incomplete, "%s", file.remark);
    ok = ok && write_snapshot(&file.snapshot, writer, error);
    snapshot_free(&file.snapshot);
    return ok;
}

// Protocol 2 and later name themselves. The older ones start with their outermost value, or with a module's
// name.
static bool recognises(const uint8_t *start, size_t size)
{
    char text[128] = "";
    memcpy(text, start, MIN(size, sizeof text - 1));
    int length = 0;
    sscanf(text, "c%*[a-z_.]%*1[\n]%*[A-Za-z_.]%*1[\n]%n", &length);
    return length || text_starts_any(text, (const char *const[]){"\x80", "}q", "]q", "(dp", "(lp", NULL});
}

const struct importer snapshot_importer = {
    .name = "pytorch-snapshot",
    .files = "PyTorch memory snapshots (pickles)",
    .recognises = recognises,
    .import = snapshot_import,
};
