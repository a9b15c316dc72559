// A history has no entry for empty_cache and none for the pool's limit. Both leave marks.
#include "lib/containers.h"
#include "lib/text.h"
#include "trace/formats/history/history.h"
#include "trace/model/pytorch_rules.h"

// The driver cannot hand out quite all that it calls free.
#define DRIVER_MARGIN (32 * MIB)

static uint64_t after(uint64_t reserved, const struct entry *entry)
{
    return entry_grows(entry)      ? reserved + entry->size
           : entry_releases(entry) ? sub_saturating(reserved, entry->size)
                                   : reserved;
}

static uint64_t reserved_at_start(const struct history *history)
{
    uint64_t reserved = 0;
    FOR_EACH (segment, history->segments)
        reserved += segment->size;
    return reserved;
}

static uint64_t segment_for(const struct entry *request)
{
    return pytorch_segment_size(request->size, PYTORCH_LARGE_SEGMENT);
}

// The request, served or failed, that missed the cache at this entry; null if none did.
static const struct entry *miss_at(const struct history *history, size_t at)
{
    size_t end = at;
    while (end < arrlenu(history->entries) && end < at + 64 && entry_grows(&history->entries[end]))
        end++;
    const struct entry *request = end < arrlenu(history->entries) ? &history->entries[end] : NULL;
    return request && (request->type == EVENT_FAILURE || (request->type == EVENT_ALLOCATE && end > at))
               ? request
               : NULL;
}

// A run of entries that release segments.
struct release {
    size_t start, end;
    uint64_t reserved_before;
    enum verdict {
        BY_PROGRAM,
        BY_ALLOCATOR,
        UNCLEAR,
    } verdict;
};

// An allocator that held this segment would not have missed. Oversize blocks follow other rules.
static bool could_serve(const struct entry *segment, const struct entry *request, const char *settings)
{
    bool small = segment->expandable ? segment->size % PYTORCH_LARGE_SEGMENT != 0
                                     : segment->size == PYTORCH_SMALL_SEGMENT;
    return segment->stream == request->stream && segment->private_pool == request->private_pool &&
           segment->size >= request->size && small == (request->size <= PYTORCH_LARGEST_SMALL) &&
           (small || !text_has(settings, "max_split_size_mb"));
}

static enum verdict judge(const struct history *history, const struct release *release, uint64_t peak,
                          const char *settings)
{
    const struct entry *request = miss_at(history, release->end);
    // The allocator never retries during a graph's capture.
    if (!request || request->private_pool || history->entries[release->start].asked)
        return BY_PROGRAM;
    if (request->type == EVENT_FAILURE)
        return BY_ALLOCATOR;
    for (size_t i = release->start; i < release->end; i++)
        if (could_serve(&history->entries[i], request, settings))
            return BY_PROGRAM;
    if (text_has(settings, "garbage_collection_threshold"))
        return BY_ALLOCATOR;
    // The pool got this large at another time, so it had no need to make room.
    return release->reserved_before + segment_for(request) <= peak ? BY_PROGRAM : UNCLEAR;
}

static void infer_releases(struct history *history, const char *settings)
{
    struct release *found = NULL;
    uint64_t reserved = reserved_at_start(history), peak = reserved;
    bool ran_out = false, empties = false;
    for (size_t i = 0; i < arrlenu(history->entries); i++) {
        const struct entry *entry = &history->entries[i];
        if (entry_releases(entry) && arrlen(found) && arrlast(found).end == i)
            arrlast(found).end++;
        else if (entry_releases(entry))
            arrput(found, ((struct release){.start = i, .end = i + 1, .reserved_before = reserved}));
        reserved = after(reserved, entry);
        peak = MAX(peak, reserved);
        ran_out |= entry->type == EVENT_FAILURE;
    }
    FOR_EACH (release, found) {
        release->verdict = judge(history, release, peak, settings);
        empties |= release->verdict == BY_PROGRAM;
    }
    // An unclear one goes with the program's habit, unless memory is known to have been short.
    FOR_EACH (release, found) {
        bool asked = release->verdict == BY_PROGRAM || (release->verdict == UNCLEAR && empties && !ran_out);
        arrput(history->implied,
               ((struct implied){.before = release->end, .type = asked ? EVENT_EMPTY_CACHE : EVENT_RETRY}));
    }
    arrfree(found);
}

// A stretch of the history that one limit explains: it allows every segment taken, and refuses every failure.
struct stretch {
    size_t start;
    uint64_t lowest, highest;
};

static void close_stretch(struct history *history, const struct stretch *stretch)
{
    // The lowest such limit is the safe guess: what fits under it fits under the true one.
    bool limited = stretch->highest != UINT64_MAX;
    if (limited) {
        history->lowest_limit = MAX(stretch->lowest, 1);
        history->highest_limit = stretch->highest;
    }
    if (history->lowest_limit)
        arrput(history->implied,
               ((struct implied){stretch->start, EVENT_LIMIT, limited ? history->lowest_limit : 0}));
}

bool entry_had_room(const struct entry *failure)
{
    return failure->address != UNKNOWN_BYTES && failure->address >= segment_for(failure) + DRIVER_MARGIN;
}

// What a failure on a full GPU shows of it; 0 for nothing.
static uint64_t capacity_at(const struct history *history, const struct entry *failure, uint64_t reserved)
{
    uint64_t free_bytes = failure->address;
    if (free_bytes == UNKNOWN_BYTES) {
        // Only the GPU's stated size can show that a request was too large by itself.
        if (history->stated_capacity && failure->size > history->stated_capacity)
            return 0;
        free_bytes = sub_saturating(failure->size, reserved);
    }
    return reserved + MIN(free_bytes, segment_for(failure) - 1);
}

static void infer_limits(struct history *history)
{
    uint64_t reserved = reserved_at_start(history), peak = reserved;
    struct stretch stretch = {.highest = UINT64_MAX};
    for (size_t i = 0; i < arrlenu(history->entries); i++) {
        const struct entry *entry = &history->entries[i];
        uint64_t lowest = 0, highest = UINT64_MAX;
        if (entry->type == EVENT_FAILURE && entry_had_room(entry)) {
            highest = reserved + segment_for(entry) - 1;
            lowest = reserved;
        } else if (entry->type == EVENT_FAILURE) {
            history->inferred_capacity =
                MAX(history->inferred_capacity, capacity_at(history, entry, reserved));
        } else if (entry_grows(entry)) {
            // The limit is tested with an ordinary segment's size even where pages are mapped.
            const struct entry *request = miss_at(history, i);
            lowest = reserved + (entry->expandable && request ? segment_for(request) : entry->size);
        }
        if (lowest > stretch.highest || highest < stretch.lowest) {
            close_stretch(history, &stretch);
            stretch = (struct stretch){.start = i, .highest = UINT64_MAX};
        }
        stretch.lowest = MAX(stretch.lowest, lowest);
        stretch.highest = MIN(stretch.highest, highest);
        reserved = after(reserved, entry);
        peak = MAX(peak, reserved);
    }
    close_stretch(history, &stretch);
    if (history->inferred_capacity)
        history->inferred_capacity = MAX(history->inferred_capacity, peak);
}

static int by_position(const void *a, const void *b)
{
    const struct implied *one = a, *two = b;
    return one->before != two->before ? COMPARE(one->before, two->before) : COMPARE(one->type, two->type);
}

void history_infer(struct history *history, const char *settings)
{
    infer_releases(history, settings);
    if (!history->requests_only)
        infer_limits(history);
    ARRAY_SORT(history->implied, by_position);
}
