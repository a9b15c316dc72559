#include "trace/formats/import.h"

#include "lib/containers.h"
#include "lib/decoder.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/profiler/profiler.h"
#include "trace/model/pytorch_rules.h"

// The order of what happens at one record.
enum beat {
    BEAT_FREE_UNSEEN,
    BEAT_RELEASE,
    BEAT_GROW,
    BEAT_ALLOCATE_UNSEEN,
    BEAT_OWN,
};

struct timed {
    int32_t record;
    enum beat beat;
    struct entry entry;
};

static int by_turn(const void *a, const void *b)
{
    const struct timed *one = a, *two = b;
    return one->record != two->record ? COMPARE(one->record, two->record)
           : one->beat != two->beat   ? COMPARE(one->beat, two->beat)
                                      : COMPARE(one->entry.address, two->entry.address);
}

// What starts before the trace goes into `first`.
static void add_stay(struct timed **timed, struct entry **first, const struct stay *stay, struct timed start,
                     struct timed end)
{
    start.entry = (struct entry){start.entry.type, .small = stay->small, .address = stay->address,
                                 .size = stay->size, .expandable = start.entry.type == EVENT_SEGMENT_MAP};
    enum event_type ending = end.entry.type;
    end.entry = start.entry;
    end.entry.type = ending;
    if (stay->from == BEFORE_ALL)
        arrput(*first, start.entry);
    else
        arrput(*timed, start);
    if (stay->to != AFTER_ALL)
        arrput(*timed, end);
}

static bool is_recorded(const struct layout *layout, int32_t at, enum event_type type,
                        const struct stay *block)
{
    const struct record *record = at == BEFORE_ALL || at == AFTER_ALL ? NULL : &layout->records[at];
    return record && record->type == type && record->address == block->address && record->size == block->size;
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->address, ((const struct entry *)b)->address);
}

static void fill_history(struct history *history, struct layout *layout, int64_t base_ns)
{
    struct timed *timed = NULL;
    struct entry *first = NULL;
    FOR_EACH (block, layout->blocks) {
        enum beat birth =
            is_recorded(layout, block->from, EVENT_ALLOCATE, block) ? BEAT_OWN : BEAT_ALLOCATE_UNSEEN;
        enum beat death = is_recorded(layout, block->to, EVENT_FREE, block) ? BEAT_OWN : BEAT_FREE_UNSEEN;
        block->address = block->address ? block->address : layout_make_up_place(layout, block->size);
        add_stay(&timed, &first, block, (struct timed){block->from, birth, {EVENT_ALLOCATE}},
                 (struct timed){block->to, death, {EVENT_COMPLETE}});
    }
    FOR_EACH (segment, layout->segments)
        add_stay(
            &timed, &history->segments, segment,
            (struct timed){
                segment->from, BEAT_GROW, {layout->expandable ? EVENT_SEGMENT_MAP : EVENT_SEGMENT_ALLOCATE}},
            (struct timed){
                segment->to, BEAT_RELEASE, {layout->expandable ? EVENT_SEGMENT_UNMAP : EVENT_SEGMENT_FREE}});
    for (int32_t i = 0; i < layout->count; i++)
        if (layout->records[i].type == EVENT_FAILURE)
            arrput(timed, ((struct timed){
                              i,
                              BEAT_OWN,
                              {EVENT_FAILURE, .address = UNKNOWN_BYTES, .size = layout->records[i].size}}));
    ARRAY_SORT(timed, by_turn);
    FOR_EACH (each, timed) {
        const struct record *record = &layout->records[each->record];
        each->entry.time_us = (base_ns + record->time_ns) / 1000;
        each->entry.frames = each->beat == BEAT_OWN || each->beat == BEAT_GROW ? record->call : 0;
        arrput(history->entries, each->entry);
    }
    ARRAY_SORT(history->segments, by_address);
    ARRAY_SORT(first, by_address);
    FOR_EACH (block, first)
        arrput(history->first_blocks, ((struct live_block){block->address, *block}));
    arrfree(first);
    arrfree(timed);
}

static void write_notes(const struct history *history, const struct layout *layout,
                        const struct profile_gpu *gpu, struct writer *writer)
{
    uint64_t peak = 0;
    bool failed = false;
    for (int32_t i = 0; i < layout->count; i++) {
        peak = MAX(peak, layout->records[i].reserved);
        failed |= layout->records[i].type == EVENT_FAILURE && layout->records[i].size <= gpu->total_bytes;
    }
    if (layout->unseen_steps)
        writer_note(
            writer, HISTORY_PROCESS, true,
            "threads that the profiler did not see changed GPU %d's total at %s points, so some lifetimes are inferred",
            history->device, count_text(layout->unseen_steps).text);
    if (history->requests_only)
        writer_note(
            writer, HISTORY_PROCESS, false,
            "GPU %d's segments could not be inferred, so only its requests are shown; its pool reserved at most %s",
            history->device, size_text(peak).text);
    if (failed)
        writer_note(
            writer, HISTORY_PROCESS, false,
            "GPU %d has %s, and the profiler does not say whether other memory or a limit kept the pool from the rest",
            history->device, size_text(gpu->total_bytes).text);
}

static struct history history_of(const struct profile *profile, int device, struct writer *writer)
{
    struct history history = {device, .stated_capacity = profile->gpus[device].total_bytes};
    struct record *records = NULL;
    FOR_EACH (record, profile->records)
        if (record->device == device)
            arrput(records, *record);
    struct layout layout = {records, (int32_t)arrlen(records)};
    layout_find_blocks(&layout);
    history.requests_only = !layout_find_segments(&layout);
    fill_history(&history, &layout, profile->base_ns);
    write_notes(&history, &layout, &profile->gpus[device], writer);
    arrfree(layout.blocks);
    arrfree(layout.segments);
    arrfree(records);
    return history;
}

static void describe(void *context, const struct entry *entry, struct site *site)
{
    call_stacks_describe(context, (uint32_t)entry->frames, site);
}

static bool write_profile(struct profile *profile, struct writer *writer, struct error *error)
{
    struct call_stacks stacks;
    call_stacks_start(&stacks, profile, writer);
    writer_note(
        writer, HISTORY_PROCESS, false,
        "the profiler gives rounded sizes and no streams or segments, so the pool's layout is inferred; %s",
        stacks.has_python ? "each line is where a function starts, and not where it allocates"
                          : "profile with with_stack=True to see the functions");
    bool used[MOST_DEVICES] = {0};
    FOR_EACH (record, profile->records)
        used[record->device] = true;
    struct history *histories = NULL;
    for (int device = 0; device < MOST_DEVICES; device++)
        if (used[device])
            arrput(histories, history_of(profile, device, writer));
    bool ok = histories_write(histories, (struct process){.pid = profile->pid, .rank = profile->rank},
                              &(struct history_source){describe, &stacks}, writer, error);
    struct catalog *catalog = writer_catalog(writer);
    for (struct gpu *gpu = catalog->gpus + 1; gpu < catalog->gpus + arrlen(catalog->gpus); gpu++) {
        const struct profile_gpu *stated = &profile->gpus[gpu->ordinal];
        gpu->name = *stated->name ? catalog_text(catalog, stated->name) : NULL;
        gpu->total_bytes = gpu->total_bytes ? gpu->total_bytes : stated->total_bytes;
    }
    FOR_EACH (history, histories)
        history_free(history);
    arrfree(histories);
    call_stacks_free(&stacks);
    return ok;
}

static bool import(struct input *input, struct writer *writer, struct error *error)
{
    struct profile *profile = HEAP_NEW(struct profile);
    bool ok = profile_read(input, profile, error) && write_profile(profile, writer, error);
    profile_free(profile);
    free(profile);
    return ok;
}

static bool recognises(const uint8_t *start, size_t size)
{
    static const char *const keys[] = {
        "\"traceEvents\":", "\"deviceProperties\":", "\"schemaVersion\":", "\"ph\":", NULL};
    struct text_start preview = decoder_preview(start, size);
    return (*preview.text == '{' || *preview.text == '[') && text_has_any(preview.text, keys);
}

const struct importer profiler_importer = {
    .name = PYTORCH_PROFILE,
    .files = "torch.profiler's Chrome traces",
    .recognises = recognises,
    .import = import,
};
