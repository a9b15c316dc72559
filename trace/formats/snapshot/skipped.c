// PyTorch can be told to leave some actions out of a history, and the snapshot does not say which. An action
// was skipped where the history has none of it, and yet cannot have happened without it.
#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/snapshot/snapshot.h"

#define ADVICE "Make the snapshot with no skip_actions"

struct counts {
    size_t of[EVENT_TYPE_COUNT];
    struct entry last_failure;
};

static struct counts count_entries(const struct history *history)
{
    struct counts counts = {0};
    FOR_EACH (entry, history->entries) {
        counts.of[entry->type]++;
        if (entry->type == EVENT_FAILURE)
            counts.last_failure = *entry;
    }
    return counts;
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->address, ((const struct entry *)b)->address);
}

// Whether any two share a byte, among the entries of this type and the others, which it frees.
static bool collide(const struct history *history, enum event_type type, struct entry *others)
{
    FOR_EACH (entry, history->entries)
        if (entry->type == type)
            arrput(others, *entry);
    ARRAY_SORT(others, by_address);
    bool found = false;
    for (ptrdiff_t i = 1; i < arrlen(others); i++)
        found |= others[i].address < others[i - 1].address + others[i - 1].size;
    arrfree(others);
    return found;
}

// Whether it lies in one of the final segments.
static bool has_room(const struct history *history, const struct entry *entry)
{
    const struct entry *segment = history_segment_at(history, entry->address);
    return segment && entry->address + entry->size <= segment->address + segment->size;
}

// Whether something that an entry of this type made is gone at the end.
static bool vanishes(struct history *history, enum event_type type)
{
    FOR_EACH (entry, history->segments ? history->entries : NULL)
        if (entry->type == type &&
            (type == EVENT_SEGMENT_ALLOCATE ? !has_room(history, entry)
                                            : hmgeti(history->blocks, entry->address) < 0))
            return true;
    return collide(history, type, NULL);
}

static struct entry *final_blocks(const struct history *history)
{
    struct entry *blocks = NULL;
    for (ptrdiff_t i = 0; i < hmlen(history->blocks); i++)
        if (!history->blocks[i].pending)
            arrput(blocks, history->blocks[i].entry);
    return blocks;
}

static struct entry *final_segments(const struct history *history)
{
    struct entry *segments = NULL;
    FOR_EACH (segment, history->segments)
        arrput(segments, *segment);
    return segments;
}

// What was skipped, where that leaves the requests' lives unknown.
static const char *lives_lack(struct history *history, const struct counts *counts)
{
    const size_t *of = counts->of;
    if (!of[EVENT_FREE] && !of[EVENT_COMPLETE] && vanishes(history, EVENT_ALLOCATE))
        return "frees";
    // A pool grows only for a request.
    bool grew = history->segments && (of[EVENT_SEGMENT_ALLOCATE] || of[EVENT_SEGMENT_MAP]);
    if (!of[EVENT_ALLOCATE] &&
        (grew || collide(history, of[EVENT_COMPLETE] ? EVENT_COMPLETE : EVENT_FREE, final_blocks(history))))
        return "allocations";
    return NULL;
}

static const char *segments_lack(struct history *history, const struct counts *counts)
{
    const size_t *of = counts->of;
    if (!of[EVENT_SEGMENT_FREE] && vanishes(history, EVENT_SEGMENT_ALLOCATE))
        return "segment_free";
    if (!of[EVENT_SEGMENT_ALLOCATE] && of[EVENT_SEGMENT_FREE] &&
        collide(history, EVENT_SEGMENT_FREE, final_segments(history)))
        return "segment_alloc";
    bool fixed = !of[EVENT_SEGMENT_ALLOCATE] && !of[EVENT_SEGMENT_FREE] && !of[EVENT_SEGMENT_UNMAP];
    FOR_EACH (entry, fixed && history->segments ? history->entries : NULL)
        if (entry->type == EVENT_ALLOCATE && !has_room(history, entry))
            return "segment_alloc and segment_free";
    return NULL;
}

// Makes each free both asked for and complete, but for the last one of a block that still waits at the end.
static void pair_frees(struct history *history, enum event_type present)
{
    struct entry *paired = NULL;
    struct {
        uint64_t key; // an address
        size_t value;
    } *last = NULL;
    for (size_t i = 0; i < arrlenu(history->entries); i++)
        if (history->entries[i].type == present &&
            hmgets(history->blocks, history->entries[i].address).pending)
            hmput(last, history->entries[i].address, i + 1);
    for (size_t i = 0; i < arrlenu(history->entries); i++) {
        struct entry entry = history->entries[i];
        bool lone = entry.type == present;
        entry.type = lone ? EVENT_FREE : entry.type;
        arrput(paired, entry);
        entry.type = EVENT_COMPLETE;
        if (lone && (present == EVENT_COMPLETE || hmget(last, entry.address) != i + 1))
            arrput(paired, entry);
    }
    hmfree(last);
    arrfree(history->entries);
    history->entries = paired;
}

static void mend_frees(struct history *history, const struct counts *counts, struct writer *writer)
{
    if (counts->of[EVENT_COMPLETE] && !counts->of[EVENT_FREE]) {
        pair_frees(history, EVENT_COMPLETE);
    } else if (!counts->of[EVENT_COMPLETE] && vanishes(history, EVENT_FREE)) {
        pair_frees(history, EVENT_FREE);
        writer_note(
            writer, HISTORY_PROCESS, false,
            "GPU %d's history skips free_completed, so a block that waited for another stream counts as free too soon",
            history->device);
    }
}

static void keep_requests_only(struct history *history)
{
    size_t kept = 0;
    FOR_EACH (entry, history->entries)
        if (!entry_grows(entry) && !entry_releases(entry))
            history->entries[kept++] = *entry;
    arrsetlen(history->entries, kept);
    arrfree(history->segments);
    history->requests_only = true;
}

void history_mend_and_rewind(struct history *history, struct writer *writer)
{
    ARRAY_SORT(history->segments, by_address);
    struct counts counts = count_entries(history);
    const char *skipped = lives_lack(history, &counts);
    if (skipped) {
        char failure[96] = "";
        if (counts.of[EVENT_FAILURE])
            text_append(failure, sizeof failure, ", and the failure of a request for %s cannot be explained",
                        size_text(counts.last_failure.size).text);
        writer_note(
            writer, HISTORY_PROCESS, true,
            "GPU %d's history skips the %s, so its figures are those of the snapshot's moment alone%s. " ADVICE,
            history->device, skipped, failure);
        ARRAY_CLEAR(history->entries);
        history_rewind(history);
        return;
    }
    mend_frees(history, &counts, writer);
    skipped = segments_lack(history, &counts);
    history_rewind(history);
    if (!skipped)
        return;
    keep_requests_only(history);
    writer_note(
        writer, HISTORY_PROCESS, true,
        "GPU %d's history skips %s, so what the pool reserved is not known, and only a replay can tell. " ADVICE,
        history->device, skipped);
    if (counts.of[EVENT_FAILURE] && entry_had_room(&counts.last_failure))
        writer_note(writer, HISTORY_PROCESS, false,
                    "a request failed while GPU %d had room, so the pool has a limit, which may need raising",
                    history->device);
}
