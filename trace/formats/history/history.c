#include "trace/formats/history/history.h"

#include "lib/containers.h"
#include "trace/model/pytorch_rules.h"

struct conversion {
    struct writer *writer;
    const struct history_source *source;
    row_id gpu, pool;
};

static row_id site_for(struct conversion *conversion, const struct entry *entry, enum kind kind,
                       bool restored)
{
    struct site site = {.process = HISTORY_PROCESS,
                        .gpu = conversion->gpu,
                        .pool = conversion->pool,
                        .stream = entry->stream,
                        .private_pool = entry->private_pool,
                        .kind = kind,
                        .restored = restored};
    conversion->source->describe(conversion->source->context, entry, &site);
    return writer_site(conversion->writer, site);
}

static struct address_key place_of(const struct conversion *conversion, const struct entry *entry)
{
    return (struct address_key){
        .address = entry->address, .process = HISTORY_PROCESS, .space = conversion->gpu};
}

static void write_plain(struct conversion *conversion, struct event event)
{
    writer_event(conversion->writer, site_for(conversion, &(struct entry){0}, KIND_NONE, false), event);
}

static void write_checkpoint(struct conversion *conversion, const struct history *history)
{
    struct writer *writer = conversion->writer;
    FOR_EACH (segment, history->segments)
        writer_event(writer, site_for(conversion, segment, KIND_NONE, true),
                     (struct event){.type = segment->expandable ? EVENT_SEGMENT_MAP : EVENT_SEGMENT_ALLOCATE,
                                    .address = segment->address,
                                    .size = segment->size,
                                    .text = segment->small ? PYTORCH_SMALL_MARK : NULL});
    FOR_EACH (block, history->first_blocks) {
        const struct entry *entry = &block->entry;
        row_id site = site_for(conversion, entry, KIND_REQUEST, true);
        writer_allocate(writer, place_of(conversion, entry), site, 0, entry->size);
        if (block->extent > round_up(entry->size, PYTORCH_BLOCK_STEP))
            writer_event(
                writer, site,
                (struct event){.type = EVENT_EXTENT, .address = entry->address, .size = block->extent});
    }
    FOR_EACH (block, history->first_blocks)
        if (block->pending)
            writer_free(writer, place_of(conversion, &block->entry), 0, 0);
}

static void write_entry(struct conversion *conversion, const struct entry *entry, int64_t time_us)
{
    struct writer *writer = conversion->writer;
    struct event event = {.type = entry->type, .time_us = time_us, .size = entry->size};
    switch (entry->type) {
    case EVENT_ALLOCATE:
        writer_allocate(writer, place_of(conversion, entry), site_for(conversion, entry, KIND_REQUEST, false),
                        time_us, entry->size);
        break;
    case EVENT_FREE:
        writer_free(writer, place_of(conversion, entry), 0, time_us);
        break;
    case EVENT_COMPLETE:
        writer_release(writer, place_of(conversion, entry), 0, time_us);
        break;
    case EVENT_FAILURE:
        event.free_bytes = entry->address;
        writer_event(writer, site_for(conversion, entry, KIND_REQUEST, false), event);
        break;
    default:
        event.address = entry->address;
        writer_event(writer, site_for(conversion, entry, KIND_NONE, false), event);
    }
}

static void write_notes(struct conversion *conversion, const struct history *history)
{
    struct writer *writer = conversion->writer;
    if (arrlen(history->entries) && (arrlen(history->segments) || arrlen(history->first_blocks)))
        writer_note(writer, HISTORY_PROCESS, false,
                    "GPU %d's history starts mid-run, so an earlier peak would not show", history->device);
    if (history->lowest_limit)
        writer_note(
            writer, HISTORY_PROCESS, false,
            "a request failed while GPU %d had room, so a pool limit of %s was inferred (the true one is below %s)",
            history->device, size_text(history->lowest_limit).text,
            size_text(history->highest_limit + 1).text);
    if (history->inferred_capacity)
        writer_note(
            writer, HISTORY_PROCESS, false,
            "GPU %d ran out of memory, so the %s that the pool could reach was inferred as its capacity",
            history->device, size_text(history->inferred_capacity).text);
}

static bool write_history(struct conversion *conversion, struct history *history, struct error *error)
{
    struct writer *writer = conversion->writer;
    history_infer(history, conversion->source->settings);
    conversion->gpu = writer_gpu(writer, HISTORY_PROCESS, history->device);
    conversion->pool = writer_pool(writer, conversion->gpu, FRAMEWORK_PYTORCH);
    writer_catalog(writer)->gpus[conversion->gpu].total_bytes = MIN(history->inferred_capacity, SIZE_LARGEST);
    write_notes(conversion, history);
    if (conversion->source->settings && *conversion->source->settings)
        write_plain(conversion, (struct event){.type = EVENT_SETTINGS, .text = conversion->source->settings});
    write_checkpoint(conversion, history);

    size_t implied = 0;
    int64_t time_us = 0;
    for (size_t i = 0;; i++) {
        for (; implied < arrlenu(history->implied) && history->implied[implied].before == i; implied++)
            write_plain(conversion, (struct event){.type = history->implied[implied].type,
                                                   .time_us = time_us,
                                                   .size = history->implied[implied].size});
        if (i == arrlenu(history->entries))
            return true;
        time_us = MAX(time_us, history->entries[i].time_us - writer_catalog(writer)->run.started_us);
        write_entry(conversion, &history->entries[i], time_us);
        if (writer_full(writer) && !writer_commit(writer, error))
            return false;
    }
}

bool histories_write(struct history *histories, struct process process, const struct history_source *source,
                     struct writer *writer, struct error *error)
{
    struct catalog *catalog = writer_catalog(writer);
    arrput(catalog->processes, process);
    FOR_EACH (history, histories)
        if (arrlen(history->entries) &&
            (!catalog->run.started_us || history->entries->time_us < catalog->run.started_us))
            catalog->run.started_us = history->entries->time_us;
    struct conversion conversion = {.writer = writer, .source = source};
    bool ok = true;
    FOR_EACH (history, histories)
        if (ok && (arrlen(history->segments) || arrlen(history->entries)))
            ok = write_history(&conversion, history, error);
    return ok;
}

void history_free(struct history *history)
{
    arrfree(history->segments);
    hmfree(history->blocks);
    arrfree(history->first_blocks);
    arrfree(history->entries);
    arrfree(history->implied);
}
