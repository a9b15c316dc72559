#include "lib/containers.h"
#include "trace/formats/history/history.h"
#include "trace/model/pytorch_rules.h"

static uint64_t end_of(const struct entry *entry)
{
    return entry->address + entry->size;
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct entry *)a)->address, ((const struct entry *)b)->address);
}

// The first segment that ends after the address.
static size_t search(const struct history *history, uint64_t address)
{
    size_t low = 0, high = arrlenu(history->segments);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (end_of(&history->segments[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct entry *history_segment_at(const struct history *history, uint64_t address)
{
    size_t at = search(history, address);
    return at < arrlenu(history->segments) && history->segments[at].address <= address
               ? &history->segments[at]
               : NULL;
}

static void inherit_pool(const struct history *history, struct entry *entry)
{
    const struct entry *segment = entry->pool_known ? NULL : history_segment_at(history, entry->address);
    if (segment)
        entry->private_pool = segment->private_pool;
}

static void remove_range(struct history *history, uint64_t start, uint64_t end)
{
    for (size_t at = search(history, start);
         at < arrlenu(history->segments) && history->segments[at].address < end;) {
        struct entry below = history->segments[at], above = below;
        below.size = sub_saturating(start, below.address);
        above.size = sub_saturating(end_of(&above), end);
        above.address = end;
        arrdel(history->segments, at);
        if (above.size)
            arrins(history->segments, at, above);
        if (below.size)
            arrins(history->segments, at, below);
        at += (below.size != 0) + (above.size != 0);
    }
}

static bool continues(const struct entry *below, const struct entry *above)
{
    return below->expandable && above->expandable && below->stream == above->stream &&
           end_of(below) == above->address;
}

// Memory that was unmapped joins the runs beside it, and so learns its pool.
static void put_back(struct history *history, struct entry *released)
{
    remove_range(history, released->address, end_of(released));
    size_t at = search(history, released->address);
    struct entry segment = *released;
    segment.small = segment.expandable ? segment.size % PYTORCH_LARGE_SEGMENT != 0
                                       : segment.size == PYTORCH_SMALL_SEGMENT;
    if (at < arrlenu(history->segments) && continues(&segment, &history->segments[at])) {
        segment = history->segments[at];
        segment.address = released->address;
        segment.size += released->size;
        arrdel(history->segments, at);
    }
    if (at && continues(&history->segments[at - 1], &segment))
        history->segments[at - 1].size += segment.size;
    else
        arrins(history->segments, at, segment);
    inherit_pool(history, released);
}

static void undo(struct history *history, struct entry *entry)
{
    if (entry->type == EVENT_SEGMENT_FREE || entry->type == EVENT_SEGMENT_UNMAP) {
        put_back(history, entry);
        return;
    }
    if (entry->type == EVENT_FAILURE)
        return;
    inherit_pool(history, entry);
    if (entry->type == EVENT_ALLOCATE) {
        (void)hmdel(history->blocks, entry->address);
    } else if (entry->type == EVENT_FREE || entry->type == EVENT_COMPLETE) {
        // A free's frames are not those of the allocation.
        struct live_block block = {
            .key = entry->address, .entry = *entry, .pending = entry->type == EVENT_COMPLETE};
        block.entry.frames = 0;
        block.extent = hmgets(history->blocks, entry->address).extent;
        hmputs(history->blocks, block);
    } else {
        remove_range(history, entry->address, end_of(entry));
    }
}

static int by_key(const void *a, const void *b)
{
    return COMPARE(((const struct live_block *)a)->key, ((const struct live_block *)b)->key);
}

// The last block that starts at or below the address; null if none does.
static struct live_block *block_below(const struct history *history, uint64_t address)
{
    size_t low = 0, high = arrlenu(history->first_blocks);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (history->first_blocks[middle].key <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &history->first_blocks[low - 1] : NULL;
}

// The history gives requested sizes only. A request placed just above a large block shows where its tail
// ends.
static void infer_extents(struct history *history)
{
    FOR_EACH (entry, history->entries) {
        struct live_block *block = block_below(history, entry->address);
        if (!block || block->extent || block->entry.size <= PYTORCH_LARGEST_SMALL)
            continue;
        uint64_t distance = entry->address - block->key;
        if (entry->type == EVENT_COMPLETE && !distance)
            block->extent = block->entry.size;
        else if (entry->type == EVENT_ALLOCATE &&
                 distance - round_up(block->entry.size, PYTORCH_BLOCK_STEP) <= PYTORCH_LARGEST_SMALL)
            block->extent = distance;
    }
}

void history_rewind(struct history *history)
{
    ARRAY_SORT(history->segments, by_address);
    for (size_t i = arrlenu(history->entries); i--;)
        undo(history, &history->entries[i]);
    for (ptrdiff_t i = 0; i < hmlen(history->blocks); i++)
        arrput(history->first_blocks, history->blocks[i]);
    ARRAY_SORT(history->first_blocks, by_key);
    infer_extents(history);
}
